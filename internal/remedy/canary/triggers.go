package canary

import (
	"cmp"
	"fmt"
	"slices"
	"time"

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
	Witness   Trigger = "witness"
	Restart   Trigger = "restart"
	Start     Trigger = "start"
	Recheck   Trigger = "recheck"
	Period    Trigger = "period"
)

// Triggers returns them all.
func Triggers() []Trigger {
	return []Trigger{Request, Suspicion, Witness, Restart, Start, Recheck, Period}
}

const (
	// recent is how long a run counts toward the pause before the next, and how long a workload is not blamed again.
	recent = 30 * time.Minute
	// justPassed spares a new agent its first run, if a pod has started within this time.
	justPassed = 2 * time.Minute
	// urgentPause limits the pause between runs while something new calls for one.
	urgentPause = 20 * time.Second
	// eagerPause follows a failed run while a fault is young.
	eagerPause   = 10 * time.Second
	longestPause = 1280 * time.Second
	// spareSlots keeps the canary from displacing a pod that has just been scheduled.
	spareSlots = 3
)

// A want is one reason to run, and when to.
type want struct {
	trigger Trigger
	test    evidence.Test
	due     time.Time
}

// startIfDue starts a run if one is due and can tell anything.
func (r *Remedy) startIfDue() {
	wants := append(r.wants(), r.pathWants()...)
	for _, w := range wants {
		if wait := w.due.Sub(r.now); wait > 0 {
			r.plan.Again = min(wait, cmp.Or(r.plan.Again, wait))
		}
	}
	at := slices.IndexFunc(wants, func(w want) bool { return !w.due.After(r.now) })
	if at < 0 {
		return
	}
	w := wants[at]
	obstacle, routine := r.obstacle(w.trigger)
	switch {
	case obstacle == "":
		r.start(w)
		return
	case w.test.Paths() != 0:
		r.paths.asked = false
	case w.trigger == Request:
		r.report(w.trigger, unknown(obstacle), true, false)
	case w.trigger == Witness:
	case !routine || len(r.faults()) > 0 || r.Canary.Awaited:
		// Whatever waits for the canary's result must learn that none is coming.
		r.report(w.trigger, unknown(obstacle), false, false)
	}
	for _, test := range r.unanswered() {
		r.answer(test, evidence.CanaryUnknown, 0)
	}
}

func (r *Remedy) start(w want) {
	r.run = run{trigger: w.trigger, test: w.test, began: r.now, own: true}
	for _, s := range r.suspects() {
		if s.Test == w.test && !s.Due.After(r.now) && !slices.Contains(r.run.suspected, s.Namespace) {
			r.run.suspected = append(r.run.suspected, s.Namespace)
		}
	}
	for _, s := range r.Canary.Paths.Suspects {
		if w.test.Paths() != 0 && !s.Due.After(r.now) && !slices.Contains(r.run.suspected, s.Budget) {
			r.run.suspected = append(r.run.suspected, s.Budget)
		}
	}
	if w.trigger == Witness {
		r.witnessed[w.test] = r.now
	}
	// A witness whose own endpoint is in doubt serves both ends with one run.
	if w.test == evidence.PathTest && evidence.PathEndpoint.In(r.Canary.Paths.Owed) {
		r.run.test = evidence.EndpointTest
	}
	r.lastBegan, r.plan.Command = r.now, &createPod{api: r.api, test: r.run.test}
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
	}
	return "", false
}

func (r *Remedy) wants() (wants []want) {
	e, owed := &r.Evidence, evidence.StartTest
	if r.Canary.Owed.In(evidence.StageImage) && r.inconclusive[evidence.PullTest].Before(r.lastBegan) {
		owed = evidence.PullTest
	}
	if r.node.Asked && r.answered.IsZero() {
		wants = append(wants, want{Request, owed, r.afterFailure()})
	}
	if e.Kubelet.State != "active" && e.Kubelet.State != "" {
		return wants
	}
	spread, pause := r.spread(), r.pause()
	turn := func(within time.Duration) time.Duration { return time.Duration(r.turn * float64(within)) }
	add := func(trigger Trigger, at time.Time, within, pause time.Duration) {
		wants = append(wants, want{trigger, owed, remedy.Latest(at.Add(turn(within)), r.lastEnd().Add(pause))})
	}
	if r.Canary.Owed&^evidence.StageStop == 0 || r.last.Result == evidence.CanaryUnknown {
		for _, s := range r.suspects() {
			wants = append(wants, want{Suspicion, s.Test, remedy.Latest(s.Due.Add(turn(min(spread, time.Minute))), r.budget.next(s.Namespace), r.afterFailure())})
		}
	}
	for _, test := range r.unanswered() {
		wants = append(wants, want{Witness, test, r.witnessed[test].Add(witnessPause)})
	}
	restarted := remedy.Latest(e.Kubelet.Started, e.Runtime.Started, e.Systemd.BusRestarted)
	if restarted.After(r.started) && r.untested(restarted) {
		const settle = 3 * time.Second
		add(Restart, restarted.Add(settle), spread, min(pause, urgentPause))
	}
	if since := remedy.Latest(r.started.Add(-justPassed), restarted); !restarted.After(r.started) && r.untested(since) {
		add(Start, r.started, spread, 0)
	}
	switch last := r.last.Result; {
	case last == evidence.CanaryUnknown && r.lastResult != evidence.CanaryPassed:
		add(Recheck, r.started, spread, max(4*pause, 4*spread, min(r.ago(r.sameSince)/2, recent)))
	case r.Canary.Owed != 0 || last == evidence.CanaryFailed || last == evidence.CanaryUnknown:
		wants = append(wants, want{Recheck, owed, remedy.Latest(r.started.Add(turn(min(spread, time.Minute))), r.afterFailure())})
	case r.last.Time.Before(r.faultSeen) && r.untested(r.faultSeen):
		add(Recheck, r.faultSince, min(spread, time.Minute), r.standingPause())
	}
	if period := r.policy.Period; period > 0 {
		add(Period, remedy.Latest(r.podsPassed(), r.lastBegan, r.started).Add(period), period/5, 0)
	}
	return wants
}

func (r *Remedy) lastEnd() time.Time {
	if len(r.ends) == 0 {
		return time.Time{}
	}
	return r.ends[len(r.ends)-1]
}

// eager reports whether a fault is young, and either this node's own or in a fleet that could bear all its nodes running canaries at once.
func (r *Remedy) eager() bool {
	own := r.Evidence.Canary.Comparison.Outcome == evidence.OwnFault
	return r.ago(r.faultSince) < recent/2 && (own || r.spread() <= eagerPause)
}

// afterFailure is when the next run may follow one that did not pass. One that passed is followed at once, since few in a row are needed,
// unless canaries keep passing only on a later try.
func (r *Remedy) afterFailure() time.Time {
	pause := min(r.pause(), time.Minute)
	switch {
	case r.lastResult == evidence.CanaryPassed && r.retried < 2, r.lastResult == "":
		return time.Time{}
	case r.eager() && r.rated < engine.RatedRuns && r.lastResult == evidence.CanaryFailed:
		pause = 0
	case r.eager():
		pause = eagerPause
	case r.ago(r.faultSince) > recent/2 || slices.ContainsFunc(r.faults(), func(f engine.Finding) bool { return f.Shared }):
		// A fault that a whole fleet shares, or that nobody fixes, is tried less often.
		pause = max(pause, r.spread())
	}
	return r.lastEnd().Add(pause)
}

// standingPause is longer for a fault that the last run did not meet, such as a lost layer.
func (r *Remedy) standingPause() time.Duration {
	if r.lastBegan.After(r.faultSince) {
		return max(r.pause(), r.spread())
	}
	return min(r.pause(), urgentPause)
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
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f engine.Finding) bool { return !f.HoldsUpStarts() })
}

// suspects returns the pods that still call for a run. One that has had a run which could not tell gets no other.
func (r *Remedy) suspects() []engine.Suspect {
	return slices.DeleteFunc(slices.Clone(r.Canary.Suspects), func(s engine.Suspect) bool { return s.Cleared || r.inconclusive[s.Test].After(s.Since) })
}
