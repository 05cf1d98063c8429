package restart

import (
	"context"
	"slices"

	"github.com/nodeagent/nodeagent/internal/remedy"
)

// climbDry decides as a real run would whose steps cure nothing. Its attempts are
// only in memory, where they count with the stored ones against the node's limits.
func (p *planner) climbDry(underWay bool) Progress {
	stored := p.State.Attempts
	p.judgePretended()
	p.State.Attempts = slices.Concat(stored, p.pretended)
	defer func() { p.State.Attempts = stored }()
	if len(p.pretended) > 0 && p.State.underWay() {
		underWay, p.plan.Again = true, remedy.Soon
	}
	progress := p.climb(underWay)
	progress.DryRun = true
	return progress
}

// judgePretended gives each step the time that a real one would get.
func (p *planner) judgePretended() {
	for i := range p.pretended {
		switch a := &p.pretended[i]; {
		case !p.stands(a.Reason) && a.open():
			*a = a.close(Cured)
		case !p.stands(a.Reason):
			a.Over = a.failed()
		case !a.open() || p.Now.Since(a.At) < p.Policy.StepGrace:
		case a.Trial:
			*a = a.close(Ineffective)
		default:
			*a = a.close(Failed)
		}
	}
}

// pretend reports the step that a real run would take now.
func (p *planner) pretend(c *candidate) {
	verb, _ := c.verb()
	message := "Would " + verb + c.describe() + ". " + p.whyDry()
	if slices.ContainsFunc(p.pretended, func(a Attempt) bool { return a.Reason == c.finding.Reason && a.failed() && !a.Over }) {
		message = "If that had not cured it, would " + verb + c.describe()
	}
	attempt := newAttempt(c)
	p.pretended = append(p.pretended[max(0, len(p.pretended)+1-mostAttempts):], attempt.close(Started))
	p.State.Attempts = append(p.State.Attempts, attempt)
	p.events.Reset()
	p.askRetry = remedy.Retry{}
	p.once(c.event(StepStarted, message).AsDryRun(StepDryRun))
}

func (p *planner) whyDry() string {
	switch {
	case p.Pool.Guessed:
		return "The node's labels cannot be read, and a pool allows only a dry run"
	case p.Mode == remedy.On:
		return "The pool " + p.Pool.Name + " allows only a dry run"
	}
	return "Set --repair=on to allow it"
}

// takeDrySlot stands where a real run prepares its step. The slot ends by itself, about when a cure would free a real one.
func (c *candidate) takeDrySlot(ctx context.Context) Survey {
	survey := c.survey
	if c.withSlot() {
		survey.SlotErr = c.Fleet.TakeDry(ctx, c.Policy.Slots, survey.Cluster.ControlPlane, c.Policy.StepGrace+c.Policy.Settle)
	}
	return survey
}
