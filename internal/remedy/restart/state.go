package restart

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

// A Moment is a time that stays comparable across a step of the clock, and
// across a reboot.
type Moment struct {
	Time   time.Time     `json:"time"`
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptimeNanos"`
}

// Since is how long before m the other moment was.
func (m Moment) Since(then Moment) time.Duration {
	if m.Boot == then.Boot && m.Boot != "" {
		return m.Uptime - then.Uptime
	}
	return max(m.Time.Sub(then.Time), m.Uptime)
}

// rebootedSince is false if either boot's ID is not known.
func (m Moment) rebootedSince(then Moment) bool {
	return m.Boot != then.Boot && m.Boot != "" && then.Boot != ""
}

// An Outcome is how an attempt stands.
type Outcome string

// The outcomes.
const (
	// Started and Unproven are open: they can still become another.
	Started  Outcome = "started"
	Unproven Outcome = "unproven"

	Cured  Outcome = "cured"
	Failed Outcome = "failed"
	Harmed Outcome = "harmed"
	// Relapsed means that the new kubelet has the same fault, and harmed nothing.
	Relapsed Outcome = "relapsed"
	// Ineffective means that a trial did nothing, and harmed nothing.
	Ineffective Outcome = "ineffective"
	// NotSent means that systemd refused, or did nothing. It counts against the
	// node's limits, so that a refusal is not met again and again, but keeps no slot.
	NotSent Outcome = "notSent"
	// Withdrawn means that systemd was never asked. It counts for nothing.
	Withdrawn Outcome = "withdrawn"
)

// An Attempt is one step of a ladder. It is on disk before the step is taken.
type Attempt struct {
	At      Moment         `json:"at"`
	Action  catalog.Repair `json:"action,omitempty"`
	Reason  catalog.Reason `json:"reason"`
	Outcome Outcome        `json:"outcome"`
	// Plugin is the resource of the device plugin that the kubelet was waiting for.
	Plugin string      `json:"plugin,omitempty"`
	Pod    ReplacedPod `json:"pod,omitzero"`
	// Trial means that the action is not known to cure the fault, so that it is tried only once while that lasts.
	Trial bool `json:"trial,omitempty"`
	// Follows means that it came after an Ineffective one, and counts as a part of that.
	Follows bool `json:"follows,omitempty"`
	// Over means that it failed, and that its fault has since ended.
	Over bool `json:"over,omitempty"`
	// Slot is true until the fleet's slot has been freed.
	Slot bool `json:"slot,omitempty"`
	// PodRan is when a pod first got past the fault, or the test passed.
	PodRan *Moment `json:"proof,omitempty"`

	// These are kept only while the outcome is open.
	Stuck []StuckPod `json:"stuck,omitempty"`
	// Up is when what a trial restarted was first seen to be back.
	Up *Moment `json:"up,omitempty"`
	// Running holds pods that must not suffer, and Cgroups all pod cgroups.
	Running []RunningPod `json:"running,omitempty"`
	Cgroups []string     `json:"cgroups,omitempty"`
	// Problems are those that the node had already.
	Problems []catalog.Reason `json:"problems,omitempty"`
	WasReady bool             `json:"wasReady,omitempty"`
}

// A StuckPod is one that the restart is for.
type StuckPod struct {
	UID    string `json:"uid"`
	Name   string `json:"name"`
	Static bool   `json:"static,omitempty"`
}

// A RunningPod is one that ran before the restart. Its Name is empty if only
// its cgroup was known.
type RunningPod struct {
	UID      string `json:"uid"`
	Name     string `json:"name,omitempty"`
	Restarts int    `json:"restarts,omitempty"`
	// Starting means that it was still at its init containers, and may wait long for the next.
	Starting bool `json:"starting,omitempty"`
}

func (a *Attempt) open() bool { return a.Outcome == Started || a.Outcome == Unproven }

func (a *Attempt) failed() bool { return !a.open() && a.Outcome != Cured && a.Outcome != Withdrawn }

func (a *Attempt) close(outcome Outcome) Attempt {
	closed := *a
	closed.Outcome, closed.Stuck, closed.Up, closed.Running, closed.Cgroups, closed.Problems, closed.WasReady = outcome, nil, nil, nil, nil, nil, false
	return closed
}

// State is what a node remembers of its repairs.
type State struct {
	Version  int       `json:"version"`
	Attempts []Attempt `json:"attempts"`
	// Pause is the last one seen, for when the API server cannot be asked.
	Pause string `json:"pause,omitempty"`
	// Update is the boot in which an update of the node was first seen.
	Update struct {
		Config string `json:"config"`
		Boot   string `json:"boot"`
	} `json:"update,omitzero"`
}

// last returns the newest attempt, or nil.
func (s *State) last() *Attempt {
	if len(s.Attempts) == 0 {
		return nil
	}
	return &s.Attempts[len(s.Attempts)-1]
}

func (s *State) underWay() bool { return s.last() != nil && s.last().Outcome == Started }

// tried reports whether the step has had its turn since its fault began.
func (s *State) tried(step stepKey) bool {
	return slices.ContainsFunc(s.Attempts, func(a Attempt) bool { return a.key() == step && (a.open() || a.failed() && !a.Over) })
}

// without returns a copy of the attempts that have none of these outcomes.
func (s *State) without(outcomes ...Outcome) []Attempt {
	return slices.DeleteFunc(slices.Clone(s.Attempts), func(a Attempt) bool { return slices.Contains(outcomes, a.Outcome) })
}

// mostAttempts is how many a node remembers.
const mostAttempts = 100

// begin adds an attempt. It takes over any slot that the node still has.
func (s *State) begin(attempt Attempt, withSlot bool) {
	attempt.Slot = withSlot || s.holdsSlot()
	if last := s.last(); last != nil && last.open() {
		*last = last.close(Failed)
	}
	s.Attempts = append(s.without(Withdrawn), attempt)
	s.Attempts = s.Attempts[max(0, len(s.Attempts)-mostAttempts):]
}

func (s *State) holdsSlot() bool {
	return slices.ContainsFunc(s.Attempts, func(a Attempt) bool { return a.Slot })
}

func (s *State) clearSlots() {
	for i := range s.Attempts {
		s.Attempts[i].Slot = false
	}
}
