package canary

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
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
	// recent is how long a run counts toward the pause before the next, and how long a workload stays blamed.
	recent = 30 * time.Minute
	// justPassed spares a new agent its first run, if a pod has started within this time.
	justPassed = 2 * time.Minute
	// urgentPause limits the pause between runs while something new calls for one.
	urgentPause  = 20 * time.Second
	longestPause = 1280 * time.Second
	// spareSlots keeps the canary from displacing a pod that has just been scheduled.
	spareSlots = 3
)

// A want is one reason to run, and when to.
type want struct {
	trigger Trigger
	due     time.Time
}

// startIfDue starts a run if one is due and can tell anything.
func (r *Remedy) startIfDue() {
	wants := r.wants()
	for _, w := range wants {
		if wait := w.due.Sub(r.now); wait > 0 {
			r.plan.Again = min(wait, cmp.Or(r.plan.Again, wait))
		}
	}
	at := slices.IndexFunc(wants, func(w want) bool { return !w.due.After(r.now) })
	if at < 0 {
		return
	}
	trigger := wants[at].trigger
	switch obstacle, routine := r.obstacle(trigger); {
	case obstacle == "":
		r.run = run{trigger: trigger, began: r.now, own: true}
		r.lastBegan, r.plan.Command = r.now, &createPod{api: r.api}
	case trigger == Request:
		r.report(trigger, unknown(obstacle), true)
	case !routine || len(r.faults()) > 0 || !r.Canary.Awaited.IsZero():
		// Whatever waits for the canary's result must learn that none is coming.
		r.report(trigger, unknown(obstacle), false)
	}
}

// obstacle says why no run can be made now. A routine obstacle is part of a node's ordinary life.
func (r *Remedy) obstacle(trigger Trigger) (why string, routine bool) {
	e := &r.Evidence
	active := 0
	for _, pod := range e.Pods.All {
		if pod.Phase == "Pending" || pod.Phase == "Running" {
			active++
		}
	}
	switch {
	case e.Pods.ReadySince.IsZero():
		return "the node is not Ready", true
	case r.node.Closed != "" && trigger != Request:
		return r.node.Closed, true
	case r.node.Pressure != "":
		return "the kubelet would refuse it, since the node has " + r.node.Pressure, false
	case r.node.MostPods-active < spareSlots:
		return fmt.Sprintf("the node is nearly full, with under %d of its %d pod slots free", spareSlots, r.node.MostPods), false
	case e.Host.Overloaded && trigger != Request:
		return "the node is overloaded, so a slow start would prove nothing", true
	}
	return "", false
}

func (r *Remedy) wants() (wants []want) {
	e := &r.Evidence
	if r.node.Asked && r.answered.IsZero() {
		wants = append(wants, want{Request, r.now})
	}
	if e.Kubelet.State != "active" && e.Kubelet.State != "" {
		return wants
	}
	spread, pause := r.spread(), r.pause()
	add := func(trigger Trigger, at time.Time, within, pause time.Duration) {
		due := at.Add(time.Duration(r.turn * float64(within)))
		if len(r.ends) > 0 {
			due = remedy.Latest(due, r.ends[len(r.ends)-1].Add(pause))
		}
		wants = append(wants, want{trigger, due})
	}
	if since, found := r.suspectedAt(); found {
		add(Suspicion, since, min(spread, time.Minute), min(pause, urgentPause))
	}
	restarted := remedy.Latest(e.Kubelet.Started, e.Runtime.Started, e.Systemd.BusRestarted)
	if restarted.After(r.started) && r.untested(restarted) {
		const settle = 3 * time.Second
		add(Restart, restarted.Add(settle), spread, min(pause, urgentPause))
	}
	if since := remedy.Latest(r.started.Add(-justPassed), restarted); !restarted.After(r.started) && r.untested(since) {
		add(Start, r.started, spread, 0)
	}
	// A fault that a whole fleet shares, and that nobody fixes, is tried less often after a while.
	faultPause := min(pause, time.Minute)
	if r.ago(r.faultSince) > recent/2 {
		faultPause = max(faultPause, spread)
	}
	switch last := r.last.Result; {
	case last == evidence.CanaryFailed:
		add(Recheck, r.started, min(spread, time.Minute), faultPause)
	case !r.faultSeen.IsZero() && r.untested(r.faultSeen):
		add(Recheck, r.faultSince, min(spread, time.Minute), r.standingPause(faultPause))
	case last == evidence.CanaryUnknown:
		add(Recheck, r.started, spread, max(4*pause, 4*spread, min(r.ago(r.sameSince)/2, recent)))
	}
	if period := r.policy.Period; period > 0 {
		add(Period, remedy.Latest(r.podsPassed(), r.lastBegan, r.started).Add(period), period/5, 0)
	}
	return wants
}

// standingPause is longer for a fault that the last run did not meet, such as one of pulls.
func (r *Remedy) standingPause(faultPause time.Duration) time.Duration {
	if r.lastBegan.After(r.faultSince) {
		return max(r.pause(), r.spread())
	}
	return min(faultPause, urgentPause)
}

// spread is the time over which a whole fleet's runs must be spread.
func (r *Remedy) spread() time.Duration {
	if r.fleetSize == 0 {
		return time.Minute
	}
	return time.Duration(r.fleetSize) * time.Second / time.Duration(r.policy.FleetRate)
}

// pause doubles with each recent run.
func (r *Remedy) pause() time.Duration {
	return remedy.Doubled(5*time.Second, len(r.ends), longestPause)
}

// podsPassed is a time since which pods have passed every stage that a canary would.
func (r *Remedy) podsPassed() time.Time {
	return slices.MinFunc([]time.Time{
		r.Passed[evidence.StageAdmission], r.Passed[evidence.StageCgroup], r.Passed[evidence.StageSandbox], r.Passed[evidence.StageContainer],
	}, time.Time.Compare)
}

// untested reports whether neither a run nor a user's pod has tried the node since then.
func (r *Remedy) untested(then time.Time) bool {
	passedBefore := r.last.Result == evidence.CanaryPassed && r.last.Time.After(then) && r.lastBegan.IsZero()
	return !r.podsPassed().After(then) && !r.lastBegan.After(then) && !passedBefore
}

// faults returns the findings that keep new pods from starting.
func (r *Remedy) faults() []engine.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f engine.Finding) bool { return !catalog.StopsNewPods(f.Condition) })
}

// suspects returns the waiting pods for which a run could show whether the node is at fault.
func (r *Remedy) suspects() []engine.Waiter {
	return slices.DeleteFunc(slices.Concat(r.Waiters, r.Canary.Doubtful), func(w engine.Waiter) bool { return !w.LikeCanary })
}

// suspectedAt returns when a pod has waited long enough to be worth a run. A workload that
// a pass has blamed gets no other run, unless a second workload is stuck too or a finding waits for one.
func (r *Remedy) suspectedAt() (at time.Time, found bool) {
	at, found = r.Canary.Awaited, !r.Canary.Awaited.IsZero()
	open := slices.DeleteFunc(r.suspects(), func(w engine.Waiter) bool { return !r.untested(w.Since) })
	several := slices.ContainsFunc(open, func(w engine.Waiter) bool { return w.Owner != open[0].Owner })
	for _, w := range open {
		if _, blamed := r.blamed[w.Owner]; blamed && !several {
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
