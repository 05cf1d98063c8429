package quarantine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// firstCalm is how long a recovery must last before a first taint goes. It
	// grows fourfold with each strike, so a fault that comes and goes does not take the taint with it.
	firstCalm = 10 * time.Second
	// settling is how long a new agent may need to see again a fault that the last one had proved.
	settling = 2 * time.Minute
	// keepEvery is how often a tainted node checks that it still has its place.
	keepEvery = 5 * time.Minute
)

func (p *planner) whileTainted() {
	memory, reason := &p.Memory, p.State.Reason
	p.noteArrivals()
	faults := p.upholding()
	proof := ""
	if len(faults) == 0 {
		proof = p.recovery()
	}
	if proof == "" {
		memory.recovered = time.Time{}
	}
	if p.provedSick(faults) {
		memory.provedSick = p.now
	}
	unproved := p.now.Sub(later(p.State.Since, memory.provedSick))
	probationDue := unproved >= doubled(p.Policy.Probation, p.State.Strikes, p.Policy.MaxProbation) && p.now.Sub(memory.started) >= settling
	switch {
	case memory.lifting.Hold != "":
		p.release()
	case proof != "":
		memory.recovered = cmp.Or(memory.recovered, p.now)
		calm := doubled(firstCalm, 2*p.State.Strikes-1, p.Policy.MaxProbation)
		if p.out.Busy = calm <= firstCalm; p.now.Sub(memory.recovered) >= calm {
			p.lift(StepLifted, fmt.Sprintf("Removed the taint: %s has cleared, and %s", reason, proof))
		}
	case probationDue:
		const format = "Removed the taint after %s, since only a new pod can show whether %s has ended. It comes back if a test fails again"
		p.lift(StepProbation, fmt.Sprintf(format, text.Age(p.now.Sub(p.State.Since)), reason))
	default:
		memory.lifting = remedy.Event{}
		p.keepOrMove(faults)
	}
}

// provedSick reports whether something other than a workload's pod shows the
// fault, and so will show its end.
func (p *planner) provedSick(faults []engine.Finding) bool {
	canaryFails := len(faults) > 0 && p.canaryFailedSince(time.Time{})
	return canaryFails || slices.ContainsFunc(faults, measuredNow)
}

// keepOrMove does what is due on a node that stays tainted.
func (p *planner) keepOrMove(faults []engine.Finding) {
	memory, reason := &p.Memory, p.State.Reason
	if len(faults) > 0 && !slices.ContainsFunc(faults, func(f engine.Finding) bool { return f.Reason == reason }) {
		reason = faults[0].Reason
	}
	if p.now.Before(memory.nextKeep) && reason == p.State.Reason {
		p.move(faults)
		return
	}
	switch {
	case !p.surveyed():
	case p.Last.Survey.Err != nil:
		p.backOff(retryAfter)
	default:
		p.out.Command = Command{Task: Keep, Reason: reason, Cap: memory.places}
	}
}

// noteKept gives up a taint that the fleet no longer allows, as when a person has
// deleted its Lease, or no other node is left to take pods.
func (p *planner) noteKept(refused *hold) {
	memory := &p.Memory
	switch {
	case p.Tainted && refused != nil:
		memory.lifting = remedy.Event{Step: StepLifted, Reason: p.State.Reason, Hold: refused.code, Message: "Removed the taint, since " + p.Last.Err.Error()}
	case p.Last.Err != nil:
		p.backOff(retryAfter)
	default:
		memory.nextKeep = p.now.Add(keepEvery)
	}
}

func (p *planner) lift(step remedy.Step, message string) {
	p.Memory.lifting = remedy.Event{Step: step, Reason: p.State.Reason, Message: message}
	p.release()
}

// release asks for no survey: neither the cap nor a pause holds it.
func (p *planner) release() {
	if !p.now.Before(p.Memory.nextRelease) {
		p.out.Command = Command{Task: Release}
	}
}

// freePlace ends the claim of a node that has no taint.
func (p *planner) freePlace() {
	if p.Memory.placeless {
		p.State.Claim = 0
	} else if !p.now.Before(p.Memory.freeFrom) {
		p.release()
	}
}

func (p *planner) noteReleased() {
	memory, err := &p.Memory, p.Last.Err
	// With the feature off the agent may have lost its rights for good, and the Lease is left to 'cleanup'.
	if givesUp := p.Mode != remedy.On && !p.Tainted; err == nil || givesUp {
		memory.failures, memory.nextRelease, memory.placeless = 0, p.now.Add(time.Second), true
		if !p.Tainted {
			p.State.Claim = 0
		}
		return
	}
	most, why := time.Minute, err.Error()
	if p.Mode != remedy.On {
		most, why = 10*time.Minute, "run 'nodeagent cleanup --only-quarantine': "+why
	}
	memory.failures++
	memory.nextRelease = p.now.Add(doubled(retryAfter, memory.failures, most))
	if p.Tainted {
		p.held("Cannot remove the taint", p.State.Reason, &hold{RequestFailed, why})
	}
}

// watchProbation ends a probation that the node has passed, or that nothing has failed for long.
func (p *planner) watchProbation() {
	if len(p.upholding()) > 0 {
		return
	}
	if proof := p.recovery(); proof != "" {
		p.State.Phase, p.State.Since = Open, p.now
		message := fmt.Sprintf("The probation is over: %s has cleared, and %s", p.State.Reason, proof)
		p.tell(remedy.Event{Step: StepLifted, Reason: p.State.Reason, Message: message})
	} else if p.now.Sub(p.State.Since) > p.Policy.MaxProbation {
		p.State.Phase = Open
	}
}
