// Package canary decides when the agent runs its own pod, and when a run has ended.
// The engine judges what the pod shows, as it does for any pod.
package canary

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// Name is the canary's name in a remedy.Status.
const Name = "canary"

// The reasons of the canary's events.
const (
	StepPassed       remedy.Step = "CanaryPassed"
	StepFailed       remedy.Step = "CanaryFailed"
	StepInconclusive remedy.Step = "CanaryInconclusive"
)

// A Policy is the user's limits on the canary.
type Policy struct {
	// Period is the longest that the node may go with no pod starting. Zero is no limit.
	Period time.Duration `yaml:"period,omitempty"`
	// Timeout is how long a run that is stuck goes on trying.
	Timeout time.Duration `yaml:"timeout"`
	// FleetRate is how many runs a second a whole fleet makes, at most, when all of it restarts.
	FleetRate int `yaml:"fleetRate"`
}

// DefaultPolicy is safe to leave on across a fleet.
func DefaultPolicy() Policy { return Policy{Timeout: 2 * time.Minute, FleetRate: 10} }

// Node is what the node's object says about running a pod there.
type Node struct {
	// Asked means that a person has asked for a run.
	Asked bool
	// Closed says why the node is being emptied, and Pressure why the kubelet would refuse the pod.
	Closed, Pressure string
	MostPods         int
}

// API is the API server, as far as the canary needs it.
type API interface {
	// CanaryNode reads from the watch.
	CanaryNode() Node
	FleetSize(context.Context) (int, error)
	Create(context.Context, evidence.Test) (uid string, err error)
	// Delete with force does not wait for the kubelet.
	Delete(ctx context.Context, uid string, force bool) error
}

// A Remedy runs one node's canaries. Its memory may be lost at any step: the
// pod has a fixed name, so the next agent finds it and carries on.
type Remedy struct {
	api       API
	getPolicy func() Policy

	// These are the input and the output of one Reconcile.
	remedy.Tick
	now    time.Time
	policy Policy
	node   Node
	plan   remedy.Plan

	started time.Time
	// turn, from 0 to 1, spreads the runs when a whole fleet wants one.
	turn float64
	// fleetSize is zero if it is not known.
	fleetSize int
	sizeRetry remedy.Retry
	run       run
	// lastBegan is when the last run began. That run tested whatever had happened by then.
	lastBegan time.Time
	// ends holds when recent runs ended.
	ends                  []time.Time
	faultSince, faultSeen time.Time
	// lastResult is the last run's, which need not be a verdict.
	lastResult evidence.CanaryResult
	// rated is how many runs the rate then covered. retried counts the runs in a row that have passed only on a later try.
	rated, retried int
	// inconclusive holds when the last run of each test that could not tell began, and witnessed when the last for another node did.
	inconclusive, witnessed map[evidence.Test]time.Time
	answers                 []evidence.Answer
	budget                  budget
	// forced counts the canaries that have been deleted by force since one last stopped.
	forced int
	// blamed holds, for each workload, when an event last said that its pods were stuck by their own fault.
	blamed map[string]time.Time
	// answered is when the request that the node still shows had its run.
	answered time.Time
	// last is the last verdict, and sameSince is when the verdicts last changed.
	last      evidence.CanaryRun
	sameSince time.Time
	paths     pathMemory
}

// New returns the remedy. It calls policy at each tick.
func New(api API, policy func() Policy) *Remedy {
	return &Remedy{
		api: api, getPolicy: policy, blamed: map[string]time.Time{},
		inconclusive: map[evidence.Test]time.Time{}, witnessed: map[evidence.Test]time.Time{},
	}
}

// Observe implements remedy.Remedy.
func (r *Remedy) Observe(context.Context, remedy.Tick) (ready bool, _ error) {
	r.policy, r.node = r.getPolicy(), r.api.CanaryNode()
	return true, nil
}

// Reconcile implements remedy.Remedy.
func (r *Remedy) Reconcile(t remedy.Tick) remedy.Plan {
	r.Tick, r.now, r.plan = t, t.Evidence.Now, remedy.Plan{}
	r.remember()
	r.noteResult()
	r.answerFromFindings()
	switch pod := r.pod(); {
	case !r.Evidence.Pods.Known, len(r.plan.Events) > 0:
	case pod != nil || r.run.uid != "":
		r.follow(pod)
	case r.sizeRetry.Due(r.now):
		r.plan.Command = &readSize{api: r.api}
	default:
		r.startIfDue()
	}
	r.rememberPaths()
	r.plan.Status = remedy.Status{Remedy: Name, Result: cmp.Or(r.last.Result, r.Evidence.Canary.Last.Result)}
	return r.plan
}

func (r *Remedy) ago(then time.Time) time.Duration { return r.now.Sub(then) }

func (r *Remedy) pod() *evidence.Pod {
	at := slices.IndexFunc(r.Evidence.Pods.All, func(pod evidence.Pod) bool { return pod.Canary })
	if at < 0 {
		return nil
	}
	return &r.Evidence.Pods.All[at]
}

func (r *Remedy) remember() {
	if r.started.IsZero() {
		r.started, r.sameSince, r.last, r.turn = r.now, r.now, r.Evidence.Canary.Last, r.Chance
	}
	// A person may ask again before any tick has shown that the last request was removed.
	if !r.node.Asked || r.ago(r.answered) > watchLag {
		r.answered = time.Time{}
	}
	r.ends = slices.DeleteFunc(r.ends, func(end time.Time) bool { return r.ago(end) > recent })
	maps.DeleteFunc(r.blamed, func(_ string, at time.Time) bool { return r.ago(at) > recent })
	r.budget.forgetOld(r.now)
	if r.Canary.Owed&evidence.StageStop == 0 {
		r.forced = 0
	}
	if faults := r.faults(); len(faults) > 0 {
		r.faultSince, r.faultSeen = faults[0].Since, r.now
	}
}

func (r *Remedy) noteResult() {
	switch c := r.Last.Command.(type) {
	case *readSize:
		r.fleetSize = c.size
		// The size is zero after an error, and while the DaemonSet is new.
		if r.sizeRetry.Wait(r.now, 6*time.Hour); c.size == 0 {
			r.sizeRetry.Wait(r.now, 10*time.Minute)
		}
	case *createPod:
		r.run.uid = c.uid
		if r.Last.Err != nil {
			// If the pod was made all the same, a later tick finds it and takes it over.
			r.conclude(unknown(r.Last.Err.Error()))
			r.run = run{}
		}
	case *deletePod:
		if c.force {
			r.forced++
		}
		if r.Last.Err != nil {
			r.plan.Events = append(r.plan.Events, remedy.Problem(fmt.Errorf("cannot remove the canary, and will try again: %w", r.Last.Err)))
		}
	}
}

func stepOf(result evidence.CanaryResult) remedy.Step {
	return cmp.Or(map[evidence.CanaryResult]remedy.Step{evidence.CanaryPassed: StepPassed, evidence.CanaryFailed: StepFailed}[result], StepInconclusive)
}

// count gives the log and the metrics a run that is no verdict.
func (r *Remedy) count(run evidence.CanaryRun) {
	run.Trigger, run.Time = string(r.run.trigger), r.now
	r.plan.Events = append(r.plan.Events, remedy.Event{
		Step: stepOf(run.Result), Message: run.Message, Time: r.now, Run: run, RunEnded: true, Interim: true, LogOnly: true,
	})
}

func (r *Remedy) annotate(key, value string) {
	if r.plan.Annotations == nil {
		r.plan.Annotations = map[string]string{}
	}
	r.plan.Annotations[key] = value
}

// report gives a verdict, unless it only repeats why no run can be made. One that blames pods always gets an event.
func (r *Remedy) report(trigger Trigger, run evidence.CanaryRun, ended, blames bool) {
	run.Trigger, run.Time = string(trigger), r.now
	passed := run.Result == evidence.CanaryPassed
	changed := run.Result != r.last.Result || run.Stage != r.last.Stage || run.Result == evidence.CanaryUnknown && run.Message != r.last.Message
	if !ended && !changed {
		return
	}
	awaited := ended && trigger == Request || blames
	// The first pass on a healthy node gets no event, since a fleet that restarts would send thousands.
	routine := passed && r.last.Result == ""
	if run.Result != r.last.Result {
		r.sameSince = r.now
	}
	r.last = run
	r.plan.Events = append(r.plan.Events, remedy.Event{
		Step: stepOf(run.Result), Message: run.Message, Time: r.now, Run: run, RunEnded: ended,
		Warning: !passed, LogOnly: !awaited && (!changed || routine),
	})
	run.Time = remedy.Stamp(run.Time)
	r.annotate(cluster.CanaryAnnotation, remedy.Encode(run))
	if ended && trigger == Request {
		r.answered, r.plan.Answered, r.paths.asked = r.now, cluster.RunCanaryAnnotation, passed && r.Evidence.Network.Testable
	}
}
