// Package move deletes the stuck pods of a tainted node, so that their controllers make them elsewhere.
package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// SchedulerLag lets the scheduler see the taint, so that no replacement comes back.
	SchedulerLag = 5 * time.Second
	// repairFirst lets a restart start the pods where they are, which also verifies the restart.
	repairFirst = 3 * time.Minute
	// failingWait and silentWait are how long a pod must have waited, with an error
	// and with none, to count as stuck on a node that is known to be sick.
	failingWait = 20 * time.Second
	silentWait  = time.Minute
)

// API is the API server, as far as moves need it.
type API interface {
	quarantine.API
	// Move deletes a pod, and gives it an event with the message. It leaves alone a pod that has changed or gone.
	Move(ctx context.Context, pod evidence.Pod, message string) (moved bool, err error)
}

// A Remedy moves one pod at a time. It must follow its quarantine in one lane, so that no move overlaps a release.
type Remedy struct {
	quarantine *quarantine.Remedy
	api        API
	getPolicy  func() quarantine.Policy
	// installed has the modes of the moves and of the restarts. modes is what the pool and the taint leave of them.
	installed, modes remedy.Modes

	policy quarantine.Policy
	taint  *quarantine.Settled
	// cameBefore holds the UIDs of the pods that were bound before the scheduler knew of the taint seen at taintSeen.
	cameBefore []string
	taintSeen  time.Time
	// tried holds the UIDs of the pods that it has tried to move, the latest last.
	tried []string
	// pretended holds the UIDs of those that a dry run would have deleted during this taint.
	pretended []string
	retry     remedy.Retry
}

// New returns the remedy. It calls policy at each tick.
func New(q *quarantine.Remedy, api API, mode, repair remedy.Mode, policy func() quarantine.Policy) *Remedy {
	return &Remedy{quarantine: q, api: api, installed: remedy.Modes{MovePods: mode, Repair: repair}, getPolicy: policy}
}

// Observe implements remedy.Remedy.
func (r *Remedy) Observe(context.Context, remedy.Tick) (ready bool, _ error) {
	r.policy, r.taint = r.getPolicy(), r.quarantine.Settled()
	return true, nil
}

// Reconcile implements remedy.Remedy.
func (r *Remedy) Reconcile(t remedy.Tick) (plan remedy.Plan) {
	if c, ok := t.Last.Command.(*deletePod); ok {
		plan.Events = r.noteMoved(&t, c)
	}
	if r.taint != nil {
		if r.installed.Quarantine = remedy.On; r.taint.DryRun {
			r.installed.Quarantine = remedy.DryRun
		}
		r.modes = r.installed.AtMost(t.Pool.Limits)
		plan.Command, plan.Again = r.next(&t)
	}
	plan.Events = append(plan.Events, r.quarantine.Events.Take()...)
	return plan
}

// next takes the next step toward deleting one stuck pod.
func (r *Remedy) next(t *remedy.Tick) (_ remedy.Command, again time.Duration) {
	now := t.Evidence.Now
	r.noteArrivals(t.Evidence)
	pod, found := r.nextPod(t)
	repairable := func(f engine.Finding) bool { return f.Repair != catalog.NoRepair && f.Repair != "" }
	ask, asked := t.Last.Command.(*quarantine.Ask)
	switch {
	case !found || r.modes.MovePods == remedy.Off:
		r.clearHold()
		return nil, 0
	// A real move does not wait for a restart that is only a dry run.
	case (r.modes.Repair == remedy.On || r.modes.Repair == r.modes.MovePods) && slices.ContainsFunc(r.taint.Faults, repairable) && now.Sub(r.taint.Since) < repairFirst:
		return nil, 0
	case !r.retry.Due(now) && r.quarantine.Events.Hold != "":
		return nil, 0
	case !r.retry.Due(now) || now.Sub(r.taint.Seen) < SchedulerLag:
		return nil, remedy.Soon
	case !asked || !t.Last.Fresh(now):
		return &quarantine.Ask{API: r.api}, 0
	case ask.Survey.Hold() != nil:
		r.held(t, r.taint.Reason, ask.Survey.Hold())
		return nil, 0
	}
	r.retry.Wait(now, r.interval())
	what := fmt.Sprintf("the pod %s, which %s kept from starting, so that %s makes another elsewhere",
		text.Quote(pod.FullName()), r.taint.Reason, text.Quote(pod.Controller))
	event := remedy.Event{Step: quarantine.StepMoved, Reason: r.taint.Reason, Message: "Deleted " + what}
	if r.modes.MovePods == remedy.DryRun {
		event.Message = "Would delete " + what
		event = event.AsDryRun(quarantine.StepDryRun)
		r.pretended = append(r.pretended, pod.UID)
	}
	return &deletePod{api: r.api, pod: pod, event: event}, 0
}

func (r *Remedy) interval() time.Duration {
	return time.Minute / time.Duration(r.policy.MovesPerMinute)
}

// noteArrivals notes the pods that were bound before the scheduler knew of the taint. It does not
// go by their times of creation, which come from the API server's clock and not the node's.
func (r *Remedy) noteArrivals(e evidence.Evidence) {
	if !r.taint.Seen.Equal(r.taintSeen) {
		r.taintSeen, r.cameBefore, r.pretended, r.retry.Failures = r.taint.Seen, nil, nil, 0
	}
	if e.Pods.Known && (r.cameBefore == nil || e.Now.Sub(r.taintSeen) <= SchedulerLag) {
		r.cameBefore = []string{}
		for _, pod := range e.Pods.All {
			r.cameBefore = append(r.cameBefore, pod.UID)
		}
	}
}

// nextPod takes the pods in turn, so that one which may not be deleted holds up no other.
func (r *Remedy) nextPod(t *remedy.Tick) (next evidence.Pod, found bool) {
	for _, f := range r.taint.Faults {
		for _, pod := range stuckBy(t, f) {
			// If a pod came in spite of the taint, its replacement would come too.
			cameAnyway := !slices.Contains(r.cameBefore, pod.UID)
			wouldBeGone := r.modes.MovePods == remedy.DryRun && slices.Contains(r.pretended, pod.UID)
			if !f.AllowsAction() || !pod.Movable() || !t.Evidence.Cgroups.NoContainer[pod.UID] || cameAnyway || wouldBeGone {
				continue
			}
			if !found || slices.Index(r.tried, pod.UID) < slices.Index(r.tried, next.UID) {
				next, found = pod, true
			}
		}
	}
	return next, found
}

// stuckBy returns the workloads' pods that a fault holds up. A pod that is stuck for its own spec is not among the waiters.
func stuckBy(t *remedy.Tick, f engine.Finding) (pods []evidence.Pod) {
	if f.HitsRunning() {
		return nil
	}
	stages := cmp.Or(quarantine.StageOf(f), quarantine.CanaryStages)
	// The kubelet pulls one image at a time, so the first in line may be what hangs, and would do the same to the next node.
	firstPull := slices.IndexFunc(t.Waiters, func(w engine.Waiter) bool { return w.Stage == evidence.StageImage && !w.Failing })
	for i, w := range t.Waiters {
		victim := slices.ContainsFunc(f.Victims, func(v engine.Victim) bool { return v.UID == w.UID })
		waited := t.Evidence.Now.Sub(w.Since)
		overdue := waited >= silentWait || w.Failing && waited >= failingWait
		// If another pod passed the stage while this one waited, this one was stuck before the node was sick.
		anotherPassed := t.Passed[w.Stage].After(w.Since)
		stuck := victim || overdue && !anotherPassed && w.Stage.In(stages)
		at := slices.IndexFunc(t.Evidence.Pods.All, func(pod evidence.Pod) bool { return pod.UID == w.UID })
		if stuck && at >= 0 && !w.Canary && w.Stage != evidence.StageStop && i != firstPull {
			pods = append(pods, t.Evidence.Pods.All[at])
		}
	}
	return pods
}

func (r *Remedy) noteMoved(t *remedy.Tick, c *deletePod) []remedy.Event {
	r.tried = slices.DeleteFunc(r.tried, func(uid string) bool {
		return uid == c.pod.UID || !slices.ContainsFunc(t.Evidence.Pods.All, func(pod evidence.Pod) bool { return pod.UID == uid })
	})
	r.tried = append(r.tried, c.pod.UID)
	switch {
	case r.taint == nil: // The quarantine's own hold, if it has one, matters more.
	case t.Last.Err != nil:
		r.held(t, c.event.Reason, quarantine.Failure(t.Last.Err))
	default:
		r.clearHold()
		r.retry.Failures = 0
	}
	if !c.moved {
		return nil
	}
	c.event.Time = t.Evidence.Now
	return []remedy.Event{c.event}
}

// held backs off by a fixed limit, whatever the fleet's size, since the cap bounds the nodes that move pods.
func (r *Remedy) held(t *remedy.Tick, reason catalog.Reason, hold *remedy.Hold) {
	first, limit := quarantine.RetryAfter, 4*quarantine.RetryAfter
	if hold.Code == quarantine.RequestFailed {
		first, limit = max(first, r.interval()), time.Minute
	}
	r.quarantine.Events.Once(t.Evidence.Now, hold.Event(quarantine.StepHeld, "Not moving pods", reason))
	r.retry.BackOff(t.Evidence.Now, first, limit, t.Chance/2)
}

// clearHold does not reset the events, so a hold that returns gives no second event.
func (r *Remedy) clearHold() {
	events := &r.quarantine.Events
	if events.Hold = ""; events.Last.Step == quarantine.StepHeld {
		events.Last = remedy.Event{}
	}
}

type deletePod struct {
	api   API
	pod   evidence.Pod
	event remedy.Event
	moved bool
}

func (c *deletePod) Do(ctx context.Context, _ func(remedy.Plan)) (err error) {
	if c.moved = c.event.Would != ""; !c.moved {
		c.moved, err = c.api.Move(ctx, c.pod, c.event.Message)
	}
	return err
}
