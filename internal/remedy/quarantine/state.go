package quarantine

import (
	"encoding/json"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const (
	// Annotation on a node holds its State.
	Annotation = "nodeagent/quarantine"
)

// State outlives the agent. Later releases must read its JSON form.
type State struct {
	Phase Phase `json:"phase,omitempty"`
	// Since is when the phase began.
	Since        time.Time      `json:"since,omitzero"`
	Reason       catalog.Reason `json:"reason,omitempty"`
	Verification Verification   `json:"proof,omitempty"`
	// Strikes counts the taints that have followed each other closely.
	Strikes int `json:"strikes,omitempty"`
	// Claim is above zero while the node may hold a slot. It is on the node before
	// a slot is taken, so that the next agent knows to free it.
	Claim int `json:"claim,omitempty"`
	// DryRun means that all of this is what a real run would have, and that the node has no taint for it.
	DryRun bool `json:"dryRun,omitempty"`
	// Last is the latest event, other than a pod's move.
	Last remedy.Event `json:"last,omitzero"`
}

// A Phase is where a node is in its quarantine.
type Phase string

// The phases. Only the second has the taint.
const (
	Open        Phase = ""
	Tainted     Phase = "tainted"
	OnProbation Phase = "probation"
)

// A Verification is what must show that the fault has ended, once its findings have cleared.
type Verification string

// The verifications, weakest first.
const (
	ByMeasurement Verification = "measurement"
	// ByContainer is for a fault at the last stage, where a waiting pod already has its sandbox.
	ByContainer Verification = "container"
	ByPod       Verification = "pod"
)

// Encode gives the annotation's value, which is empty for the zero State.
func (s State) Encode() string {
	if s == (State{DryRun: s.DryRun}) {
		return ""
	}
	s.Since, s.Last.Time = remedy.Stamp(s.Since), remedy.Stamp(s.Last.Time)
	return remedy.Encode(s)
}

// Decode undoes Encode. A damaged value gives the zero State: the taint itself
// still shows whether the node is in quarantine, and why.
func Decode(annotation string) (s State) {
	if annotation == "" || json.Unmarshal([]byte(annotation), &s) != nil {
		return State{}
	}
	s.Claim, s.Strikes = max(s.Claim, 0), max(s.Strikes, 0)
	return s
}

// The steps. Each is the reason of an event.
const (
	StepHeld      remedy.Step = "QuarantineHeld"
	StepDryRun    remedy.Step = "QuarantineDryRun"
	StepTainted   remedy.Step = "Quarantined"
	StepMoved     remedy.Step = "PodMoved"
	StepProbation remedy.Step = "QuarantineProbation"
	StepLifted    remedy.Step = "QuarantineLifted"
)

// Steps returns them all.
func Steps() []remedy.Step {
	return []remedy.Step{StepHeld, StepDryRun, StepTainted, StepMoved, StepProbation, StepLifted}
}

// The holds.
const (
	LogOnly          remedy.HoldCode = "LogOnly"
	AwaitingCanary   remedy.HoldCode = "AwaitingCanary"
	AwaitingWitness  remedy.HoldCode = "AwaitingWitness"
	SharedFault      remedy.HoldCode = "SharedFault"
	NotSeenNow       remedy.HoldCode = "NotSeenNow"
	FleetSizeUnknown remedy.HoldCode = "FleetSizeUnknown"
	OnlyNode         remedy.HoldCode = "OnlyNode"
	CapReached       remedy.HoldCode = "CapReached"
	RequestFailed    remedy.HoldCode = "RequestFailed"
)
