package quarantine

import (
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// chooseMode sets the mode of this tick. A dry run takes every step of a real one, with a taint that is only in its state,
// and slots of its own. Between the two, the quarantine is off until it has given up its taint and its slot.
func (r *Remedy) chooseMode() {
	if r.node.Tainted && r.state.DryRun {
		r.state, r.pretended, r.lifting = State{}, "", remedy.Event{} // A person has added a real taint.
	}
	r.mode = r.installed.AtMost(r.Pool.Limits.Quarantine)
	switch dry := r.mode == remedy.DryRun; {
	case dry == r.state.DryRun:
	case r.node.Tainted || r.state.Claim > 0 || r.state.Phase == Tainted:
		r.mode = remedy.Off
	default:
		r.state, r.Events, r.askRetry = State{DryRun: dry}, remedy.Events{}, remedy.Retry{}
	}
	if !r.state.DryRun {
		return
	}
	switch c := r.Last.Command.(type) {
	case *taint:
		if r.Last.Err == nil {
			r.pretended = c.Reason
		}
	case *release:
		r.pretended = ""
	}
	r.node.Tainted, r.node.TaintedFor = r.pretended != "", r.pretended
}

// taints returns the requests that go with the state.
func (r *Remedy) taints() Taints {
	if r.state.DryRun {
		return r.api.DryRun()
	}
	return r.api
}

// say chooses the words for a step that was taken, or for one that would have been.
func (r *Remedy) say(did, would string) string {
	if r.state.DryRun {
		return would
	}
	return did
}

func (r *Remedy) whyDry() string {
	if r.installed == remedy.On {
		return "The pool " + r.Pool.Name + " allows only a dry run"
	}
	return "Set --quarantine=on to allow it"
}

// tell sends the event of a step.
func (r *Remedy) tell(e remedy.Event) {
	if r.state.DryRun {
		e = e.AsDryRun(StepDryRun)
	}
	r.Events.Add(r.now, e)
}
