package history

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/handover"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

const (
	mostSteps = 24
	// justBefore is the longest that a finding takes to clear after its cure. An earlier restart is not what ended it.
	justBefore = 10 * time.Minute
)

// A Remedy is a kind of action, as the totals name it. The steps of a ladder go by their actions' names.
type Remedy string

// The remedies that are no step of a ladder.
const (
	Taint    Remedy = "taint"
	Move     Remedy = "move"
	HandOver Remedy = "hand-over"
)

// Remedy returns the action that the step takes, or in a dry run would. It is empty for any other step.
func (s Step) Remedy() Remedy {
	switch s.Step {
	case quarantine.StepTainted:
		return Taint
	case quarantine.StepMoved:
		return Move
	case restart.StepStarted:
		return Remedy(s.Action)
	case handover.StepHandedOver:
		return HandOver
	}
	return ""
}

// Holds returns those that had the last word: the action that each held did not come after it.
func (r *Record) Holds() (holds []remedy.HoldCode) {
	heldBy := map[remedy.Step]remedy.Step{
		quarantine.StepTainted: quarantine.StepHeld, quarantine.StepMoved: quarantine.StepHeld,
		restart.StepStarted: restart.StepHeld, handover.StepHandedOver: handover.StepHeld,
	}
	settled := map[remedy.Step]bool{}
	for _, s := range slices.Backward(r.Steps) {
		if s.Hold != "" && !settled[s.Step] && !slices.Contains(holds, s.Hold) {
			holds = slices.Insert(holds, 0, s.Hold)
		}
		settled[s.Step], settled[heldBy[s.Step]] = settled[s.Step] || s.Hold != "", true
	}
	return holds
}

func (s Step) isTest() bool { return isTest(s.Step) }

// routine steps come again and again while nothing changes.
func (s Step) routine() bool { return s.isTest() || s.Hold != "" || s.Step == quarantine.StepMoved }

// add reports false if the step only repeats one. When there are too many, the first and the last stay.
func (r *Record) add(s Step) (news bool) {
	for i := len(r.Steps) - 1; i >= 0 && s.routine() && r.Steps[i].routine(); i-- {
		if old := &r.Steps[i]; old.Step == s.Step && old.Hold == s.Hold && old.Action == s.Action && old.DryRun == s.DryRun {
			old.Repeats++
			return false
		}
	}
	r.Steps = append(r.Steps, s)
	r.trimSteps()
	r.judge()
	return true
}

// trimSteps drops what tells least: tests and holds, and then any other step from the middle.
func (r *Record) trimSteps() {
	const keptAtEachEnd = 4
	for len(r.Steps) > mostSteps {
		middle := r.Steps[keptAtEachEnd : len(r.Steps)-keptAtEachEnd]
		at := slices.IndexFunc(middle, func(s Step) bool { return s.isTest() || s.Hold != "" })
		if at < 0 {
			at = slices.IndexFunc(middle, func(s Step) bool { return s.Remedy() == "" })
		}
		if at < 0 {
			at = len(middle) / 2
		}
		r.Steps = slices.Delete(r.Steps, keptAtEachEnd+at, keptAtEachEnd+at+1)
		r.StepsLeftOut++
	}
}

// judge sets the outcome from the steps. A cure is verified only after its fault has cleared, so a later step can change it.
func (r *Record) judge() {
	switch {
	case r.Ended.IsZero():
		r.Outcome = Ongoing
		return
	case r.Outcome == Unseen, r.Outcome == Deleted:
		return
	}
	r.Outcome = Recovered
	for _, s := range r.Steps {
		before := !s.Time.After(r.Ended)
		switch just := before && r.Ended.Sub(s.Time) <= justBefore; {
		case s.DryRun:
		case s.Step == restart.StepCured:
			r.Outcome = Cured
		case s.Step == StepCameBack, before && (s.Step == restart.StepIneffective || s.Step == restart.StepFailed):
			r.Outcome = Recovered
		case just && s.Step == restart.StepStarted:
			r.Outcome = Repaired
		case just && s.Step == StepRestarted:
			r.Outcome = Restarted
		case just && s.Step == StepRebooted:
			r.Outcome = Rebooted
		}
	}
}
