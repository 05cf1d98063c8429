package canary

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Trigger is why a canary runs.
type Trigger string

// The triggers, of which the first that is due names a run.
const (
	Request   Trigger = "request"
	Suspicion Trigger = "suspicion"
	Restart   Trigger = "restart"
	Start     Trigger = "start"
	Recheck   Trigger = "recheck"
	Period    Trigger = "period"
)

// Triggers returns them all.
func Triggers() []Trigger { return []Trigger{Request, Suspicion, Restart, Start, Recheck, Period} }

const (
	// recent is how long a run lengthens the pause before the next, and a pass speaks for a workload.
	recent = 30 * time.Minute
	// justPassed is how old a pod's start may be, at the agent's, to make a run needless.
	justPassed = 2 * time.Minute
	// urgentPause is the longest between runs while something new wants one.
	urgentPause = 20 * time.Second
	// spareSlots keeps the canary from taking the place of a pod that has just been scheduled.
	spareSlots = 3
)

// A want is one reason to run, and when to.
type want struct {
	trigger Trigger
	due     time.Time
}

// consider starts a run if one is due and can tell anything.
func (p *planner) consider() {
	wants := p.wants()
	p.out.Busy = slices.ContainsFunc(wants, func(w want) bool { return w.due.After(p.now) && w.due.Sub(p.now) < 10*time.Second })
	at := slices.IndexFunc(wants, func(w want) bool { return !w.due.After(p.now) })
	if at < 0 {
		return
	}
	trigger := wants[at].trigger
	switch obstacle, passing := p.obstacle(trigger); {
	case obstacle == "":
		p.Memory.run = run{trigger: trigger, began: p.now, own: true}
		p.Memory.lastBegan, p.out.Intent, p.out.Busy = p.now, Intent{Task: Create}, true
	case trigger == Request:
		p.Memory.answered = p.now
		p.tell(trigger, unknown(obstacle), true)
	case !passing || len(p.faults()) > 0 || !p.Pod.Awaited.IsZero():
		// Whatever waits for the canary's word must learn that none is coming.
		p.tell(trigger, unknown(obstacle), false)
	}
}

// obstacle says why no run can be made now. A passing one is part of a node's ordinary life.
func (p *planner) obstacle(trigger Trigger) (why string, passing bool) {
	e := &p.Evidence
	active := 0
	for _, pod := range e.Pods.All {
		if pod.Phase == "Pending" || pod.Phase == "Running" {
			active++
		}
	}
	switch {
	case e.Pods.ReadySince.IsZero():
		return "the node is not Ready", true
	case p.Node.Closed != "" && trigger != Request:
		return p.Node.Closed, true
	case p.Node.Pressure != "":
		return "the kubelet would refuse it, since the node has " + p.Node.Pressure, false
	case p.Node.MostPods-active < spareSlots:
		return fmt.Sprintf("the node is nearly full, with under %d of its %d places for pods free", spareSlots, p.Node.MostPods), false
	case e.Host.Overloaded && trigger != Request:
		return "the node is overloaded, so a slow start would prove nothing", true
	}
	return "", false
}

func (p *planner) wants() (wants []want) {
	e, m := &p.Evidence, &p.Memory
	if p.Node.Asked && m.answered.IsZero() {
		wants = append(wants, want{Request, p.now})
	}
	if e.Kubelet.State != "active" && e.Kubelet.State != "" {
		return wants
	}
	spread, pause := p.spread(), p.pause()
	add := func(trigger Trigger, at time.Time, within, pause time.Duration) {
		due := at.Add(time.Duration(p.Place * float64(within)))
		if len(m.ends) > 0 {
			due = latest(due, m.ends[len(m.ends)-1].Add(pause))
		}
		wants = append(wants, want{trigger, due})
	}
	if since, found := p.suspectedAt(); found {
		add(Suspicion, since, min(spread, time.Minute), min(pause, urgentPause))
	}
	restarted := latest(e.Kubelet.Started, e.Runtime.Started, e.Systemd.BusRestarted)
	if restarted.After(m.started) && p.unanswered(restarted) {
		const settle = 3 * time.Second
		add(Restart, restarted.Add(settle), spread, min(pause, urgentPause))
	}
	if since := latest(m.started.Add(-justPassed), restarted); !restarted.After(m.started) && p.unanswered(since) {
		add(Start, m.started, spread, 0)
	}
	// A fault that a whole fleet shares, and that nobody mends, is tried less often after a while.
	faultPause := min(pause, time.Minute)
	if p.ago(m.faultSince) > recent/2 {
		faultPause = max(faultPause, spread)
	}
	switch last := m.told.Result; {
	case last == evidence.CanaryFailed:
		add(Recheck, m.started, min(spread, time.Minute), faultPause)
	case !m.faultSeen.IsZero() && p.unanswered(m.faultSeen):
		add(Recheck, m.faultSince, min(spread, time.Minute), p.standingPause(faultPause))
	case last == evidence.CanaryUnknown:
		add(Recheck, m.started, spread, max(4*pause, 4*spread, min(p.ago(m.sameSince)/2, recent)))
	}
	if period := p.Policy.Period; period > 0 {
		add(Period, latest(p.proved(), m.lastBegan, m.started).Add(period), period/5, 0)
	}
	return wants
}

// standingPause is longer for a fault that the last run did not meet, such as one of pulls.
func (p *planner) standingPause(faultPause time.Duration) time.Duration {
	if p.Memory.lastBegan.After(p.Memory.faultSince) {
		return max(p.pause(), p.spread())
	}
	return min(faultPause, urgentPause)
}

// spread is the time over which a whole fleet's runs must be spread.
func (p *planner) spread() time.Duration {
	if p.FleetSize == 0 {
		return time.Minute
	}
	return time.Duration(p.FleetSize) * time.Second / time.Duration(p.Policy.FleetRate)
}

// pause doubles with each recent run.
func (p *planner) pause() time.Duration { return 5 * time.Second << min(len(p.Memory.ends), 8) }

// proved is a time since which pods have passed every stage that a canary would.
func (p *planner) proved() time.Time {
	return slices.MinFunc([]time.Time{
		p.Passed[evidence.StageAdmission], p.Passed[evidence.StageCgroup], p.Passed[evidence.StageSandbox], p.Passed[evidence.StageContainer],
	}, time.Time.Compare)
}

// unanswered reports whether neither a run nor a user's pod has tried the node since then.
func (p *planner) unanswered(then time.Time) bool {
	passedBefore := p.Memory.told.Result == evidence.CanaryPassed && p.Memory.told.Time.After(then) && p.Memory.lastBegan.IsZero()
	return !p.proved().After(then) && !p.Memory.lastBegan.After(then) && !passedBefore
}

// faults returns the findings that keep new pods from starting.
func (p *planner) faults() []engine.Finding {
	return slices.DeleteFunc(slices.Clone(p.Findings), func(f engine.Finding) bool { return !catalog.StopsNewPods(f.Condition) })
}

// suspects returns the waiting pods of which a run could say whether the fault is the node's.
func (p *planner) suspects() []engine.Waiter {
	return slices.DeleteFunc(slices.Concat(p.Waiters, p.Pod.Doubtful), func(w engine.Waiter) bool { return !w.LikeCanary })
}

// suspectedAt returns when a pod has waited long enough to be worth a run. A
// workload that a pass has answered for gets no other, unless a second joins it, or a finding waits for one.
func (p *planner) suspectedAt() (at time.Time, found bool) {
	at, found = p.Pod.Awaited, !p.Pod.Awaited.IsZero()
	open := slices.DeleteFunc(p.suspects(), func(w engine.Waiter) bool { return !p.unanswered(w.Since) })
	several := slices.ContainsFunc(open, func(w engine.Waiter) bool { return w.Owner != open[0].Owner })
	for _, w := range open {
		if _, acquitted := p.Memory.acquitted[w.Owner]; acquitted && !several {
			continue
		}
		patience := 30 * time.Second
		if w.Failing || w.Stage == evidence.StageAdmission {
			patience = 10 * time.Second
		}
		if due := w.Since.Add(patience); !found || due.Before(at) {
			at, found = due, true
		}
	}
	return at, found
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
