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
	Since  time.Time      `json:"since,omitzero"`
	Reason catalog.Reason `json:"reason,omitempty"`
	Proof  Proof          `json:"proof,omitempty"`
	// Strikes counts the taints that have followed each other closely.
	Strikes int `json:"strikes,omitempty"`
	// Claim is above zero while the node may hold a place. It is on the node before
	// a place is taken, so that the next agent knows to free it.
	Claim int `json:"claim,omitempty"`
	// Last is the latest news, other than of a pod.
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

// A Proof is what would show that the fault has ended, once its findings have cleared.
type Proof string

// The proofs, weakest first.
const (
	ByMeasurement Proof = "measurement"
	// ByContainer is for a fault at the last stage, where a waiting pod already has its sandbox.
	ByContainer Proof = "container"
	ByPod       Proof = "pod"
)

// Encode gives the annotation's value, which is empty for the zero State.
func (s State) Encode() string {
	if s == (State{}) {
		return ""
	}
	s.Since, s.Last.Time = s.Since.UTC().Truncate(time.Second), s.Last.Time.UTC().Truncate(time.Second)
	encoded, _ := json.Marshal(s) // Only a year past 9999 could fail.
	return string(encoded)
}

// Decode undoes Encode. A damaged value gives the zero State: the taint itself
// says what matters most.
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
	NotSeenNow       remedy.HoldCode = "NotSeenNow"
	Paused           remedy.HoldCode = "Paused"
	NodeLeaving      remedy.HoldCode = "NodeLeaving"
	FleetSizeUnknown remedy.HoldCode = "FleetSizeUnknown"
	OnlyNode         remedy.HoldCode = "OnlyNode"
	CapReached       remedy.HoldCode = "CapReached"
	RequestFailed    remedy.HoldCode = "RequestFailed"
)

type hold struct {
	code remedy.HoldCode
	why  string
}
