package quarantine

import (
	"encoding/json"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

const (
	// TaintKey is under a prefix that cluster-autoscaler strips from its template
	// for new nodes (utils/taints/taints.go). The taint's value is the reason.
	TaintKey = "status-taint.cluster-autoscaler.kubernetes.io/nodeagent"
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
	Last News `json:"last,omitzero"`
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

// A Step is one part of a quarantine's story.
type Step string

// The steps. Each is the reason of an event.
const (
	StepHeld      Step = "QuarantineHeld"
	StepDryRun    Step = "QuarantineDryRun"
	StepTainted   Step = "Quarantined"
	StepMoved     Step = "PodMoved"
	StepProbation Step = "QuarantineProbation"
	StepLifted    Step = "QuarantineLifted"
)

// Steps returns them all.
func Steps() []Step {
	return []Step{StepHeld, StepDryRun, StepTainted, StepMoved, StepProbation, StepLifted}
}

// A HoldCode names what stands in the way of a taint, a move or a release.
type HoldCode string

// The holds.
const (
	LogOnly          HoldCode = "LogOnly"
	AwaitingCanary   HoldCode = "AwaitingCanary"
	NotSeenNow       HoldCode = "NotSeenNow"
	Paused           HoldCode = "Paused"
	NodeLeaving      HoldCode = "NodeLeaving"
	FleetSizeUnknown HoldCode = "FleetSizeUnknown"
	OnlyNode         HoldCode = "OnlyNode"
	CapReached       HoldCode = "CapReached"
	RequestFailed    HoldCode = "RequestFailed"
)

type hold struct {
	code HoldCode
	why  string
}

// News is a step that a quarantine has taken.
type News struct {
	Step    Step           `json:"step"`
	Reason  catalog.Reason `json:"reason"`
	Hold    HoldCode       `json:"hold,omitempty"`
	Message string         `json:"message"`
	Time    time.Time      `json:"time"`
}
