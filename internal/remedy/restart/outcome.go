package restart

import (
	"errors"
	"slices"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// rememberCluster keeps what must be known when the API server is not there to ask.
func (p *planner) rememberCluster() {
	if !p.ClusterKnown {
		return
	}
	p.State.Pause = p.Cluster.Pause
	if p.Cluster.Update != p.State.Update.Config {
		p.State.Update.Config, p.State.Update.Boot = p.Cluster.Update, p.Now.Boot
	}
}

// noteResult records in the state what the last command is known to have done.
func (p *planner) noteResult() {
	switch c := p.Last.Command.(type) {
	case *freeSlot:
		if p.Last.Err == nil {
			p.State.clearSlots()
		}
	case *restartUnit:
		p.noteAct(&c.act)
	case *replacePod:
		p.noteAct(&c.act)
	}
}

// noteAct closes an attempt that is known to have failed. After any other error it may still happen, and the verification finds out.
func (p *planner) noteAct(c *act) {
	if !p.State.underWay() {
		return
	}
	switch attempt, err := *p.State.last(), p.Last.Err; {
	case c.stopped != nil:
		*p.State.last() = attempt.close(Withdrawn)
		p.held(attempt.key(), c.stopped)
	case errors.Is(err, systemd.ErrNotSent):
		p.conclude(attempt.close(NotSent), "the restart did not happen: "+err.Error())
	case errors.Is(err, systemd.ErrJobFailed):
		p.conclude(attempt.close(Failed), "the restart failed: "+err.Error())
	}
}

// verify judges the last attempt, which an earlier agent may have made.
func (p *planner) verify() {
	last := p.State.last()
	if last == nil || !last.open() {
		return
	}
	attempt, why := judge(*last, &p.situation)
	if why == "" {
		*last = attempt
		return
	}
	p.conclude(attempt, why)
}

// conclude stores the last attempt's new outcome, and reports it.
func (p *planner) conclude(a Attempt, why string) {
	*p.State.last() = a
	p.askRetry = remedy.Retry{}
	p.events.Reset()
	event := remedy.Event{Step: StepFailed, Action: actionOf(a).name, Reason: a.Reason, Message: "Did not cure " + string(a.Reason) + ": " + why, Warning: a.Outcome != Cured}
	switch a.Outcome {
	case Cured:
		event.Step, event.Took = StepCured, a.PodRan.Since(a.At)
		event.Message = "Cured " + string(a.Reason) + ": " + why
	case Ineffective:
		event.Step = StepIneffective
	case Unproven:
		event.Step = StepUnproven
		event.Message = "Tried " + a.key().String() + " for " + string(a.Reason) + ", but " + why
	}
	if _, keeps := p.keepsSlot(); keeps && a.Outcome != Ineffective {
		event.Message += ". The node keeps its repair slot"
	}
	p.events.Add(p.Now.Time, event)
}

// keepsSlot returns the last restart that may have happened, and whether it
// still holds the fleet's slot. Only a cure, slotHold or the end of a harmless ladder ends that.
func (p *planner) keepsSlot() (_ Attempt, keeps bool) {
	sent := p.State.without(Withdrawn, NotSent)
	if len(sent) == 0 {
		return Attempt{}, false
	}
	last := sent[len(sent)-1]
	return last, last.Slot && last.Outcome != Cured && p.Now.Since(last.At) < p.Policy.SlotHold && !p.endedHarmlessly(last)
}

// endedHarmlessly reports whether steps that did nothing are no reason to keep other nodes from theirs.
// Without a witness's pass they are, since every node may have the fault, and would climb the same ladder in turn.
func (p *planner) endedHarmlessly(last Attempt) bool {
	podIsDown := func(a Attempt) bool {
		return a.Action == catalog.ReplaceSystemPod && a.failed() && !a.Over && a.unit(&p.situation).State != "active"
	}
	ownFault := p.Evidence.Canary.Comparison.Outcome == evidence.OwnFault
	return last.Outcome == Ineffective && (last.Over || ownFault && p.spent() && !slices.ContainsFunc(p.State.Attempts, podIsDown))
}

// giveUpSlot returns a slot that the node has no more use for, and tries until it has.
func (p *planner) giveUpSlot() {
	_, keeps := p.keepsSlot()
	asked, _ := p.Last.Command.(*ask)
	switch now := p.Evidence.Now; {
	case asked != nil && asked.prepare && asked.withSlot():
		p.plan.Command = &dropSlot{p.Fleet}
	case p.State.holdsSlot() && !keeps && p.StateErr == nil && p.freeRetry.Due(now):
		p.freeRetry.Wait(now, askEvery)
		p.plan.Command = &freeSlot{p.Fleet, p.Policy.Slots}
	}
}
