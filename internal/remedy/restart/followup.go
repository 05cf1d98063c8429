package restart

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy"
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

// noteResult puts what the last intent is known to have done into the state.
func (p *planner) noteResult() {
	if p.Last.Task == FreeSlot && p.Last.Err == nil {
		p.State.clearSlots()
	}
	if p.Last.Task != Restart || !p.State.underWay() {
		return
	}
	switch attempt := *p.State.last(); {
	case p.Last.Hold != nil:
		*p.State.last() = attempt.close(Withdrawn)
		p.held(actionOf(attempt), attempt.Reason, p.Last.Hold)
	case p.Last.NotSent:
		p.conclude(attempt.close(NotSent), "the restart did not happen: "+p.Last.Err.Error())
	case p.Last.Err != nil:
		p.conclude(attempt.close(Failed), "the restart failed: "+p.Last.Err.Error())
	}
}

// verify judges the last attempt, which an earlier agent may have made.
func (p *planner) verify() {
	last := p.State.last()
	if last == nil || !last.open() {
		return
	}
	attempt, story := judge(*last, &p.Situation)
	if story == "" {
		*last = attempt
		return
	}
	p.conclude(attempt, story)
}

// conclude stores the last attempt's new outcome, and tells of it.
func (p *planner) conclude(a Attempt, story string) {
	*p.State.last() = a
	p.Memory.told, p.Memory.nextAsk = remedy.Event{}, time.Time{}
	news := remedy.Event{Step: StepFailed, Action: actionOf(a).name, Reason: a.Reason, Message: "Did not cure " + string(a.Reason) + ": " + story}
	switch a.Outcome {
	case Cured:
		news.Step, news.Took = StepCured, a.Proof.Since(a.At)
		news.Message = "Cured " + string(a.Reason) + ": " + story
	case Unproven:
		news.Step = StepUnproven
		news.Message = "Restarted the " + actionOf(a).noun + " for " + string(a.Reason) + ", but " + story
	}
	if _, keeps := p.keepsSlot(); keeps {
		news.Message += ". The node keeps its repair slot"
	}
	p.tell(news)
}

// keepsSlot returns the last restart that may have happened, and whether it
// still binds the fleet's slot. Only a cure or slotHold ends that.
func (p *planner) keepsSlot() (_ Attempt, keeps bool) {
	sent := p.State.without(Withdrawn, NotSent)
	if len(sent) == 0 {
		return Attempt{}, false
	}
	last := sent[len(sent)-1]
	return last, last.Slot && last.Outcome != Cured && p.Now.Since(last.At) < p.Policy.SlotHold
}

// giveUpSlot returns a slot that the node has no more use for, and tries until it has.
func (p *planner) giveUpSlot() {
	_, keeps := p.keepsSlot()
	holds := slices.ContainsFunc(p.State.Attempts, func(a Attempt) bool { return a.Slot })
	switch now := p.Evidence.Now; {
	case p.Last.Task == Prepare && p.Last.WithSlot:
		p.out.Intent = Intent{Task: DropSlot}
	case holds && !keeps && p.StateErr == nil && !now.Before(p.Memory.nextFree):
		p.Memory.nextFree = now.Add(askEvery)
		p.out.Intent = Intent{Task: FreeSlot}
	}
}
