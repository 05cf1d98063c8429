package handover

import (
	"encoding/json"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// Annotation on a node holds its State.
const Annotation = "nodeagent/hand-over"

// State is the last hand-over. It outlives the agent and a reboot, and later releases must read its JSON form.
type State struct {
	Time   time.Time      `json:"time"`
	Reason catalog.Reason `json:"reason"`
	// Boot is the node's boot ID at that time.
	Boot string `json:"boot"`
	// NotCured means that the test has failed again in a later boot, while the condition was still True.
	NotCured bool `json:"notCured,omitempty"`
}

// Encode gives the annotation's value, which is empty for the zero State.
func (s State) Encode() string {
	if s == (State{}) {
		return ""
	}
	return remedy.Encode(s)
}

// Decode undoes Encode. A damaged value gives the zero State: the condition itself still shows whether the node is handed over.
func Decode(annotation string) (s State) {
	if json.Unmarshal([]byte(annotation), &s) != nil {
		return State{}
	}
	return s
}

// A Policy is the user's limits on a hand-over.
type Policy struct {
	// After is how long the remedies must have been spent, on a tainted node.
	After time.Duration `yaml:"after"`
	// Cooldown follows a hand-over after which the node has rebooted.
	Cooldown time.Duration `yaml:"cooldown"`
}

// DefaultPolicy leaves time for a fault that ends by itself, and for a person who has been paged.
func DefaultPolicy() Policy { return Policy{After: 10 * time.Minute, Cooldown: 24 * time.Hour} }

// The reasons of its events. The condition's own changes have events too.
const (
	StepHandedOver remedy.Step = "HandedOver"
	StepDryRun     remedy.Step = "HandOverDryRun"
	StepHeld       remedy.Step = "HandOverHeld"
	StepNotCured   remedy.Step = "RebootDidNotCure"
)

// The holds that only a hand-over has.
const (
	NoWitness       remedy.HoldCode = "NoWitness"
	RebootedAlready remedy.HoldCode = "RebootedAlready"
)
