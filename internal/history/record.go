// Package history keeps one small record of each incident on a node, and adds records up. It does no I/O and reads no clock.
package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// Version is that of the records that this release writes.
const Version = 1

// A Record is one incident: a cause, from when it was found until it cleared. Later releases must read its JSON form.
type Record struct {
	Version int    `json:"version"`
	Node    string `json:"node"`
	NodeUID string `json:"nodeUID,omitempty"`
	// Boot is the node's boot ID when it was last seen.
	Boot string `json:"boot,omitempty"`
	Pool string `json:"pool,omitempty"`
	Zone string `json:"zone,omitempty"`
	// Modes are those of the actions when it was last seen.
	Modes remedy.Modes `json:"modes,omitzero"`

	Reason    catalog.Reason    `json:"reason"`
	Condition catalog.Condition `json:"condition,omitempty"`
	// Symptoms are the other reasons that it has shown as.
	Symptoms []catalog.Reason `json:"symptoms,omitempty"`
	// Basis is the surest that it had.
	Basis  evidence.Basis `json:"basis"`
	Shared bool           `json:"shared,omitempty"`

	// Began is when its first sign came, Found when the agent named it, and Seen when the agent last had it.
	Began   time.Time `json:"began"`
	Found   time.Time `json:"found"`
	Seen    time.Time `json:"seen"`
	Ended   time.Time `json:"ended,omitzero"`
	Outcome Outcome   `json:"outcome"`

	Message  string   `json:"message,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
	// Pods names the first few of PodsHit.
	PodsHit int      `json:"podsHit"`
	Pods    []string `json:"pods,omitempty"`

	Steps []Step `json:"steps,omitempty"`
	// StepsLeftOut counts those for which there was no room.
	StepsLeftOut int `json:"stepsLeftOut,omitempty"`
}

// A Step is a test, an action, a hold or a change of the node, named as its event is.
type Step struct {
	Time time.Time   `json:"time"`
	Step remedy.Step `json:"step"`
	// DryRun means that it was not taken.
	DryRun bool            `json:"dryRun,omitempty"`
	Action catalog.Repair  `json:"action,omitempty"`
	Hold   remedy.HoldCode `json:"hold,omitempty"`
	// Repeats is how often it came again, with no action in between.
	Repeats int    `json:"repeats,omitempty"`
	Message string `json:"message,omitempty"`
}

// The steps that are no remedy's.
const (
	StepCameBack  remedy.Step = "CameBack"
	StepRestarted remedy.Step = "RestartedByOther"
	StepRebooted  remedy.Step = "Rebooted"
)

// An Outcome is how an incident has ended.
type Outcome string

// The outcomes.
const (
	Ongoing Outcome = "ongoing"
	// Cured means that a step of the agent's was verified as the cure, and Repaired that one came just before the end and was not.
	Cured    Outcome = "cured"
	Repaired Outcome = "repaired"
	// Restarted means that someone else restarted the kubelet or the runtime just before the end.
	Restarted Outcome = "restarted"
	Rebooted  Outcome = "rebooted"
	// Recovered means that it ended with no repair, restart or reboot.
	Recovered Outcome = "recovered"
	// Unseen means that it ended while no agent watched.
	Unseen Outcome = "unseen"
	// Deleted means that the node went while it lasted.
	Deleted Outcome = "deleted"
)

// Outcomes returns them all, in the order in which a report gives them.
func Outcomes() []Outcome {
	return []Outcome{Cured, Repaired, Recovered, Restarted, Rebooted, Deleted, Unseen, Ongoing}
}

// Last is when the incident ended, or else when it was last seen.
func (r *Record) Last() time.Time { return cmp.Or(r.Ended, r.Seen) }

// Lasted is for how long it is known to have gone on.
func (r *Record) Lasted() time.Duration { return max(0, r.Last().Sub(r.Began)) }

// ErrNewer means that a later release wrote a record.
var ErrNewer = errors.New("it is of a later format: use a newer nodeagent")

// Decode reads a stored record.
func Decode(stored string) (r Record, _ error) {
	err := json.Unmarshal([]byte(stored), &r)
	switch {
	case r.Version > Version:
		return Record{}, ErrNewer
	case err != nil:
		return Record{}, fmt.Errorf("it is damaged: %w", err)
	case r.Version < 1 || r.Reason == "" || r.Began.IsZero():
		return Record{}, errors.New("it is damaged: it lacks its version, its reason or its time")
	}
	return r, nil
}
