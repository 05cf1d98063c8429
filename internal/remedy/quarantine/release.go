package quarantine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// firstRecovery is how long a recovery must last before a first taint is removed. It grows
	// fourfold with each strike, so that a fault which comes and goes does not make the taint flap.
	firstRecovery = 10 * time.Second
	// settling is how long a new agent may need to find again a fault that the last agent had found.
	settling = 2 * time.Minute
	// keepEvery is how often a tainted node checks that it still has its slot.
	keepEvery = 5 * time.Minute
)

// Settled describes a taint that stays, and needs no request of its own now. Only then may pods be moved.
type Settled struct {
	Reason catalog.Reason
	// Since is when the node was tainted, and Seen when this agent first saw that.
	Since, Seen time.Time
	// Faults are the findings that keep the taint on.
	Faults []engine.Finding
	DryRun bool
}

// Settled returns nil unless the last Reconcile found such a taint.
func (r *Remedy) Settled() *Settled { return r.settled }

// Standing is how the taint stood at the last Reconcile.
type Standing struct {
	// Needed means that the node has the taint, and has not been seen to recover. A taint may outlast that, so that it does not flap.
	Needed bool
	Reason catalog.Reason
	// Faults are the findings that keep it on.
	Faults []engine.Finding
	DryRun bool
}

// Standing is for the hand-over.
func (r *Remedy) Standing() Standing {
	recovered := !r.recovered.IsZero() && r.now.Sub(r.recovered) >= firstRecovery
	return Standing{r.mode != remedy.Off && r.node.Tainted && !recovered, r.state.Reason, r.upheldBy, r.state.DryRun}
}

// IsOn reports whether it may taint the node.
func (r *Remedy) IsOn() bool { return r.mode == remedy.On }

func (r *Remedy) whileTainted() {
	state, faults := &r.state, r.upholding()
	r.upheldBy = faults
	recovery := ""
	if len(faults) == 0 {
		recovery = r.recovery()
	}
	if recovery == "" {
		r.recovered = time.Time{}
	}
	// The test that shows the fault will also show its end, so no probation is needed while it fails.
	if len(faults) > 0 && r.Evidence.Canary.Failing() || slices.ContainsFunc(faults, testedNow) {
		r.testFailed = r.now
	}
	untested := r.now.Sub(remedy.Latest(state.Since, r.testFailed))
	probationDue := untested >= remedy.Doubled(r.policy.Probation, state.Strikes-1, r.policy.MaxProbation) && r.now.Sub(r.started) >= settling
	switch {
	case r.lifting.Hold != "":
		r.release()
	case len(faults) == 0 && slices.ContainsFunc(r.faults, func(f engine.Finding) bool { return f.Shared }):
		r.lift(StepLifted, fmt.Sprintf(", since other nodes have %s too", state.Reason))
	case recovery != "":
		r.recovered = cmp.Or(r.recovered, r.now)
		needed := remedy.Doubled(firstRecovery, 2*(state.Strikes-1), r.policy.MaxProbation)
		if r.plan.Again = needed - r.now.Sub(r.recovered); r.plan.Again <= 0 {
			r.lift(StepLifted, fmt.Sprintf(": %s has cleared, and %s", state.Reason, recovery))
		}
	case probationDue:
		const format = " after %s, since only a new pod can show whether %s has ended. It comes back if a test fails again"
		r.lift(StepProbation, fmt.Sprintf(format, text.Age(r.now.Sub(state.Since)), state.Reason))
	default:
		r.lifting = remedy.Event{}
		r.keep(faults)
	}
}

// keep checks the slot of a node that stays tainted, and updates the taint's reason.
func (r *Remedy) keep(faults []engine.Finding) {
	reason := r.state.Reason
	if len(faults) > 0 && !slices.ContainsFunc(faults, func(f engine.Finding) bool { return f.Reason == reason }) {
		reason = faults[0].Reason
	}
	if !r.keepRetry.Due(r.now) && reason == r.state.Reason {
		r.settled = &Settled{reason, r.state.Since, r.taintSeen, faults, r.state.DryRun}
		return
	}
	switch survey, fresh := r.survey(); {
	case !fresh:
	case survey.Err != nil:
		r.backOff(RetryAfter)
	default:
		r.plan.Command = &taint{r.taints(), Command{Keep, reason, r.slots, r.Pool.Groups}}
	}
}

// noteKept gives up a taint that the fleet no longer allows, as when a person has
// deleted its Lease, or no other node is left to take pods.
func (r *Remedy) noteKept(err error) {
	switch hold := refusal(err); {
	case r.node.Tainted && hold != nil:
		r.lifting = remedy.Event{Step: StepLifted, Reason: r.state.Reason, Hold: hold.Code, Message: r.removed(", since " + err.Error())}
	case err != nil:
		r.backOff(RetryAfter)
	default:
		r.askRetry = remedy.Retry{}
		r.keepRetry.Wait(r.now, keepEvery)
	}
}

func (r *Remedy) removed(why string) string {
	return r.say("Removed the taint", "Would remove the taint") + why
}

func (r *Remedy) lift(step remedy.Step, why string) {
	r.lifting = remedy.Event{Step: step, Reason: r.state.Reason, Message: r.removed(why)}
	r.release()
}

// release needs no survey, since neither the cap nor a pause holds it.
func (r *Remedy) release() {
	if r.releaseRetry.Due(r.now) {
		r.plan.Command = &release{r.taints()}
	}
}

// freeSlot ends the claim of a node that has no taint.
func (r *Remedy) freeSlot() {
	if r.noSlot {
		r.state.Claim = 0
	} else if !r.now.Before(r.freeFrom) {
		r.release()
	}
}

func (r *Remedy) noteReleased(err error) {
	// With quarantine off the agent may have lost its rights for good, so it leaves the Lease to 'cleanup'.
	if givesUp := r.mode == remedy.Off && !r.node.Tainted; err == nil || givesUp {
		r.releaseRetry, r.noSlot = remedy.Retry{}, true
		r.releaseRetry.Wait(r.now, time.Second)
		if !r.node.Tainted {
			r.state.Claim = 0
		}
		return
	}
	limit := time.Minute
	if r.mode == remedy.Off {
		limit, err = 10*time.Minute, fmt.Errorf("run 'nodeagent cleanup --only-quarantine': %w", err)
	}
	r.releaseRetry.BackOff(r.now, RetryAfter, limit, 0)
	if r.node.Tainted {
		r.Events.Once(r.now, Failure(err).Event(StepHeld, "Cannot remove the taint", r.state.Reason))
	}
}

// watchProbation ends a probation that the node has passed, or in which no test has failed for a long time.
func (r *Remedy) watchProbation() {
	if len(r.upholding()) > 0 {
		return
	}
	if recovery := r.recovery(); recovery != "" {
		r.state.Phase, r.state.Since = Open, r.now
		message := fmt.Sprintf("The probation %s over: %s has cleared, and %s", r.say("is", "would be"), r.state.Reason, recovery)
		r.tell(remedy.Event{Step: StepLifted, Reason: r.state.Reason, Message: message})
	} else if r.now.Sub(r.state.Since) > r.policy.MaxProbation {
		r.state.Phase = Open
	}
}
