package quarantine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// A fleet is a model of some nodes and their API server. It carries out plans,
// and fails the test on one that breaks a promise.
type fleet struct {
	t      interface{ Fatalf(string, ...any) }
	now    time.Time
	policy Policy
	nodes  []*node
	places map[int]*node
	// size is what the DaemonSet says.
	size           int
	pause          string
	down           bool
	mode, moves    remedy.Mode
	repair         remedy.Mode
	chance         float64
	requests, most int
}

// A mishap befalls a node's next write.
type mishap string

const (
	killedWithPlace   mishap = "the agent dies with a place, and no taint"
	killedWithTaint   mishap = "the agent dies just after it taints"
	killedUntainted   mishap = "the agent dies with the taint off, and the place kept"
	patchLate         mishap = "the patch times out, and lands later"
	killedAsPatchLate mishap = "the agent dies, and its patch lands later"
)

type node struct {
	*fleet
	name string
	// These are what the API server has. version counts changes of the taint.
	taint      catalog.Reason
	annotation string
	version    int
	late       *latePatch

	sick    bool
	finding *engine.Finding
	canary  evidence.Canary
	unknown bool
	passed  time.Time
	pods    []evidence.Pod
	excused []string
	// started names the pods that have a container, though their statuses do not show it.
	started  []string
	mishap   mishap
	dead     bool
	unmoving string
	// frozen means that a webhook undoes every change of the taint.
	frozen bool

	latest Plan
	result Result
	news   []remedy.Event
	moved  []string
	// These are when it last got the taint, and when a pod was last moved.
	taintedAt, movedAt time.Time
}

type latePatch struct {
	at      time.Time
	version int
	reason  catalog.Reason
}

var errDown = errors.New("the API server is down")

func noon() time.Time { return time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC) }

func newFleet(t interface{ Fatalf(string, ...any) }, nodes int) *fleet {
	f := &fleet{t: t, now: noon(), policy: DefaultPolicy(), places: map[int]*node{}, size: nodes, mode: remedy.On, moves: remedy.On}
	for i := range nodes {
		f.nodes = append(f.nodes, &node{fleet: f, name: fmt.Sprint("n", i)})
	}
	return f
}

func (f *fleet) run(d time.Duration) {
	for end := f.now.Add(d); f.now.Before(end); {
		f.now = f.now.Add(2 * time.Second)
		for _, n := range f.nodes {
			n.tick()
		}
	}
}

func (f *fleet) tainted() (count int) {
	for _, n := range f.nodes {
		if n.taint == "" {
			continue
		}
		if count++; n.place() < 0 {
			f.t.Fatalf("%s has a taint and no place", n.name)
		}
	}
	return count
}

func (n *node) place() int {
	for number, holder := range n.places {
		if holder == n {
			return number
		}
	}
	return -1
}

func (n *node) fallIll(reason catalog.Reason, basis evidence.Basis) {
	problem, _ := catalog.Lookup(reason)
	n.sick = true
	n.finding = &engine.Finding{Reason: reason, Condition: problem.Condition, Basis: basis, Since: n.now, Repair: problem.Repair}
	if reason == catalog.DelegationMismatch {
		n.finding.Stage = evidence.StageCgroup
	}
}

// hostMeasured is false for an absent cgroup, which is measured only while a pod waits for one.
func (n *node) hostMeasured() bool {
	return n.finding != nil && n.finding.Basis == evidence.OnMeasurement && n.finding.Stage == 0
}

// addPod binds a pod, which starts at once on a node that is well.
func (n *node) addPod(name string, movable bool) {
	pod := evidence.Pod{Namespace: "shop", Name: name, UID: name, Created: n.now, Controller: "ReplicaSet/web"}
	if movable {
		pod.MovableAt = "1"
	}
	n.pods = append(n.pods, pod)
}

func (n *node) newAgent() { n.latest, n.result, n.dead = Plan{}, Result{}, false }

// look plays the kubelet, the canary and the engine.
func (n *node) look() restart.Look {
	var waiters []engine.Waiter
	for i := range n.pods {
		switch pod := &n.pods[i]; {
		case !pod.Started.IsZero() || slices.Contains(n.excused, pod.Name):
		case n.sick:
			waiter := engine.Waiter{Victim: engine.VictimOf(pod), Stage: stageOf(*n.finding), Since: pod.Created, Failing: true}
			waiters = append(waiters, waiter)
		default:
			pod.Started, pod.MovableAt, n.passed, n.finding = n.now, "", n.now, nil
		}
	}
	n.runCanary()
	look := restart.Look{
		Evidence: evidence.Evidence{Now: n.now, Canary: n.canary, Pods: evidence.Pods{Known: true, All: n.pods}},
		Waiters:  waiters, Passed: map[evidence.Stage]time.Time{evidence.StageSandbox: n.passed, evidence.StageContainer: n.passed},
	}
	look.Evidence.Cgroups.NoContainer = map[string]bool{}
	for _, pod := range n.pods {
		look.Evidence.Cgroups.NoContainer[pod.UID] = !slices.Contains(n.started, pod.Name)
	}
	if f := n.finding; n.hostMeasured() && !n.sick {
		n.finding = nil
	} else if f != nil {
		if f.Standing = len(waiters) == 0 && !n.hostMeasured() && f.Seen.After(f.Since); !f.Standing {
			f.Seen = n.now
		}
		look.Findings = []engine.Finding{*f}
	}
	return look
}

func (n *node) runCanary() {
	f, last := n.finding, n.canary.Last
	due := (f != nil || last.Result == evidence.CanaryFailed) && n.now.Sub(last.Time) >= time.Minute
	if !n.canary.CanTell() || !due || f != nil && n.now.Sub(f.Since) < 45*time.Second {
		return
	}
	covered := f != nil && f.Reason != catalog.ImageStoreDamaged && f.Reason != catalog.ImagePullsStuck
	if n.sick && covered {
		n.canary.Last = evidence.CanaryRun{Result: evidence.CanaryFailed, Time: n.now}
		f.Basis, f.Seen = max(f.Basis, evidence.OnCanary), n.now
		return
	}
	if n.canary.Last, n.passed = (evidence.CanaryRun{Result: evidence.CanaryPassed, Time: n.now}), n.now; covered {
		n.finding = nil
	}
}

func (n *node) setTaint(reason catalog.Reason) {
	if n.frozen {
		return
	}
	if n.taint == "" && reason != "" {
		n.taintedAt = n.now
	}
	n.taint = reason
	n.version++
	count := n.tainted()
	if n.most = max(n.most, count); count > n.policy.MaxNodes.Cap(n.size) || count == len(n.nodes) {
		n.t.Fatalf("%d of %d nodes are tainted, with maxNodes %q", count, len(n.nodes), n.policy.MaxNodes)
	}
}

func (n *node) tick() {
	if late := n.late; late != nil && !n.now.Before(late.at) {
		if n.late = nil; late.version == n.version {
			n.setTaint(late.reason)
		}
	}
	// An intent brings the next look forward.
	for again, looks := true, 0; again && !n.dead; looks++ {
		if looks > 8 {
			n.t.Fatalf("%s does not rest: %+v", n.name, n.latest)
		}
		s := Situation{
			Look: n.look(), Policy: n.policy, Mode: n.mode, MovePods: n.moves, Repair: n.repair, Chance: n.chance,
			Node:  Node{Tainted: n.taint != "", TaintedFor: n.taint, Stored: Decode(n.annotation)},
			State: n.latest.State, Memory: n.latest.Memory, Last: n.result,
		}
		if n.unknown {
			s.Unknown = []catalog.Condition{catalog.KubeletSyncProblem, catalog.PodCgroupProblem}
		}
		n.latest = Next(s)
		n.news = append(n.news, n.latest.News...)
		n.result = Result{Command: n.latest.Command, Ended: n.now}
		n.check(s)
		n.do(&n.result)
		again = n.latest.Command.Task != 0
	}
	// The annotation lags, and is lost with its agent.
	if !n.dead && !n.down {
		n.annotation = n.latest.State.Encode()
	}
}

// check holds an intent to the promises that need no API server.
func (n *node) check(s Situation) {
	intent := n.latest.Command
	switch intent.Task {
	case Taint:
		f := s.Findings[0]
		if n.mode != remedy.On || n.pause != "" || f.Basis < evidence.OnCanary || intent.Reason != f.Reason {
			n.t.Fatalf("%s is tainted in mode %s, with the pause %q, for %+v", n.name, n.mode, n.pause, f)
		}
	case Move:
		waits := slices.ContainsFunc(s.Waiters, func(w engine.Waiter) bool { return w.UID == intent.Pod.UID })
		allowed := n.mode == remedy.On && n.moves == remedy.On && n.pause == "" && n.taint != "" && s.Findings[0].Basis >= evidence.OnCanary
		tooSoon := n.now.Sub(n.taintedAt) < schedulerLag || n.now.Sub(n.movedAt) < schedulerLag
		if !allowed || !waits || !intent.Pod.Movable() || tooSoon {
			n.t.Fatalf("%s moves %+v: allowed %t, waiting %t, too soon %t", n.name, intent.Pod, allowed, waits, tooSoon)
		}
	case Release:
		measuredSick := n.sick && n.hostMeasured()
		if n.taint != "" && n.mode == remedy.On && measuredSick && n.place() >= 0 && n.place() < n.size-1 {
			n.t.Fatalf("%s is released while it measures sick", n.name)
		}
	}
}

func (n *node) befalls(m mishap) bool {
	if n.mishap != m {
		return false
	}
	n.mishap, n.dead = "", m != patchLate
	return true
}

func (n *node) do(r *Result) {
	if r.Task != 0 && n.down {
		r.Err, r.Survey.Err = errDown, errDown
		n.requests++
		return
	}
	switch r.Task {
	case Ask:
		n.requests += 3
		r.Survey = Survey{Cluster: remedy.Cluster{Pause: n.pause}, Size: n.size}
	case Taint, Keep:
		n.doTaint(r)
	case Release:
		n.requests++
		if n.taint != "" {
			n.setTaint("")
		}
		// The Leases are read only once the taint is off.
		if n.taint == "" && !n.befalls(killedUntainted) {
			n.requests += MaxSlots
			delete(n.places, n.place())
		}
	case Move:
		if n.movedAt = n.now; r.Pod.Name == n.unmoving {
			r.Err = errors.New("a webhook denies it")
			return
		}
		n.pods = slices.DeleteFunc(slices.Clone(n.pods), func(pod evidence.Pod) bool { return pod.UID == r.Pod.UID })
		n.moved, r.Moved = append(n.moved, r.Pod.Name), true
	}
}

func (n *node) doTaint(r *Result) {
	n.requests += 2 * r.Cap
	for number := 0; number < r.Cap && n.place() < 0; number++ {
		if n.places[number] == nil {
			n.places[number] = n
		}
	}
	switch number := n.place(); {
	case number < 0:
		r.Err = &FullError{Cap: r.Cap, Holders: []string{"others"}}
	case number >= n.size-1 && n.size > 0:
		r.Err = ErrLastNode
	case r.Task == Keep && (n.taint == "" || n.taint == r.Reason), n.befalls(killedWithPlace):
	case n.befalls(patchLate), n.befalls(killedAsPatchLate):
		n.late, r.Err = &latePatch{n.now.Add(10 * time.Second), n.version, r.Reason}, errors.New("timed out")
	default:
		n.setTaint(r.Reason)
		n.befalls(killedWithTaint)
	}
}

// story gives the steps that were told, with each hold's code in place of its step.
func (n *node) story() (steps []string) {
	for _, news := range n.news {
		if news.Step == StepHeld {
			steps = append(steps, string(news.Hold))
		} else {
			steps = append(steps, string(news.Step))
		}
	}
	return steps
}
