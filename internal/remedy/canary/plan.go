package canary

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// Node is what the node's object says of whether a pod should be tried on it.
type Node struct {
	// Asked means that a person has asked for a run.
	Asked bool
	// Closed says why the node is being emptied, and Pressure why the kubelet would refuse the pod.
	Closed, Pressure string
	MostPods         int
}

// A Situation is all that a plan rests on.
type Situation struct {
	restart.Look
	Policy Policy
	// Pod is what the engine makes of the canary.
	Pod  engine.CanaryState
	Node Node
	// FleetSize is zero if it is not known.
	FleetSize int
	// Place, from 0 to 1, is this node's turn when a whole fleet wants a run.
	Place  float64
	Memory Memory
	// Last is what came of the last plan's intent.
	Last Result
}

// A Task is a kind of intent.
type Task int

// The tasks.
const (
	Create Task = iota + 1
	Delete
	// ForceDelete does not wait for the kubelet.
	ForceDelete
)

// An Intent is one request. The zero Intent asks for nothing.
type Intent struct {
	Task Task
	UID  string
}

// A Result is what came of an intent. After Create, its UID is the new pod's.
type Result struct {
	Intent
	Err error
}

// News is a run's result.
type News struct {
	evidence.CanaryRun
	// Ended is false for a run that has failed and goes on trying, and where none was made.
	Ended bool
	// Notable means that a person would want an event.
	Notable bool
}

// A Plan is what to do now.
type Plan struct {
	Memory Memory
	Intent Intent
	News   *News
	// Busy means that a run is under way, or is due soon.
	Busy bool
}

// Memory is what one plan hands to the next. It may be lost at any step: the
// pod has a fixed name, so the next agent finds it and carries on.
type Memory struct {
	started time.Time
	run     run
	// lastBegan is when the last run began. It answered whatever had happened by then.
	lastBegan time.Time
	// ends holds when recent runs ended.
	ends                  []time.Time
	faultSince, faultSeen time.Time
	// acquitted holds when a pass last put the wait of a workload's pods down to themselves.
	acquitted map[string]time.Time
	// answered is when the request that the node still shows had its run.
	answered time.Time
	// told is the last result, and sameSince when the results were last different.
	told      evidence.CanaryRun
	sameSince time.Time
}

type planner struct {
	Situation
	now time.Time
	out Plan
}

// Next returns the plan for a situation.
func Next(s Situation) Plan {
	p := &planner{Situation: s, now: s.Evidence.Now}
	p.Memory.ends, p.Memory.acquitted = slices.Clone(s.Memory.ends), maps.Clone(s.Memory.acquitted)
	p.remember()
	p.noteResult()
	switch {
	case !p.Evidence.Pods.Known, p.out.News != nil:
	case p.pod() != nil || p.Memory.run.uid != "":
		p.follow(p.pod())
	default:
		p.consider()
	}
	p.out.Memory = p.Memory
	return p.out
}

func (p *planner) ago(then time.Time) time.Duration { return p.now.Sub(then) }

func (p *planner) pod() *evidence.Pod {
	at := slices.IndexFunc(p.Evidence.Pods.All, func(pod evidence.Pod) bool { return pod.Canary })
	if at < 0 {
		return nil
	}
	return &p.Evidence.Pods.All[at]
}

func (p *planner) remember() {
	m := &p.Memory
	if m.started.IsZero() {
		m.started, m.sameSince, m.told = p.now, p.now, p.Evidence.Canary.Last
	}
	// A person may ask again before any look has seen the last request removed.
	if !p.Node.Asked || p.ago(m.answered) > watchLag {
		m.answered = time.Time{}
	}
	m.ends = slices.DeleteFunc(m.ends, func(end time.Time) bool { return p.ago(end) > recent })
	maps.DeleteFunc(m.acquitted, func(_ string, at time.Time) bool { return p.ago(at) > recent })
	if faults := p.faults(); len(faults) > 0 {
		m.faultSince, m.faultSeen = faults[0].Since, p.now
	}
}

// tell gives a result, unless it only repeats why no run can be made.
func (p *planner) tell(trigger Trigger, run evidence.CanaryRun, ended bool) {
	told := p.Memory.told
	run.Trigger, run.Time = string(trigger), p.now
	changed := run.Result != told.Result || run.Stage != told.Stage
	if run.Result == evidence.CanaryUnknown {
		changed = changed || run.Message != told.Message
	}
	wanted := ended && (trigger == Request || trigger == Suspicion && run.Result == evidence.CanaryPassed)
	if !ended && !changed {
		return
	}
	// The first pass on a healthy node is no news, and a fleet that restarts would send thousands.
	routine := run.Result == evidence.CanaryPassed && told.Result == ""
	p.Memory.told = run
	if run.Result != told.Result {
		p.Memory.sameSince = p.now
	}
	p.out.News = &News{CanaryRun: run, Ended: ended, Notable: wanted || changed && !routine}
}
