package quarantine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/move"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// A fleet is a model of some nodes and their API server. It carries out commands,
// and fails the test on one that breaks a promise.
type fleet struct {
	t      interface{ Fatalf(string, ...any) }
	now    time.Time
	policy quarantine.Policy
	nodes  []*node
	slots  map[int]*node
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
	killedWithSlot    mishap = "the agent dies with a slot, and no taint"
	killedWithTaint   mishap = "the agent dies just after it taints"
	killedUntainted   mishap = "the agent dies with the taint off, and the slot kept"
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

	runner *remedy.Runner
	// tick is the last that the agent took, and written what it wants in its annotation.
	tick    remedy.Tick
	written string
	events  []remedy.Event
	moved   []string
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
	f := &fleet{t: t, now: noon(), policy: quarantine.DefaultPolicy(), slots: map[int]*node{}, size: nodes, mode: remedy.On, moves: remedy.On}
	for i := range nodes {
		f.nodes = append(f.nodes, &node{fleet: f, name: fmt.Sprint("n", i)})
	}
	return f
}

func (f *fleet) run(d time.Duration) {
	for end := f.now.Add(d); f.now.Before(end); {
		f.now = f.now.Add(2 * time.Second)
		for _, n := range f.nodes {
			n.step()
		}
	}
}

func (f *fleet) tainted() (count int) {
	for _, n := range f.nodes {
		if n.taint == "" {
			continue
		}
		if count++; n.slot() < 0 {
			f.t.Fatalf("%s has a taint and no slot", n.name)
		}
	}
	return count
}

func (n *node) slot() int {
	for number, holder := range n.slots {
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

func (n *node) newAgent() { n.runner, n.dead = nil, false }

// observe plays the kubelet, the canary and the engine.
func (n *node) observe() remedy.Tick {
	var waiters []engine.Waiter
	for i := range n.pods {
		switch pod := &n.pods[i]; {
		case !pod.Started.IsZero() || slices.Contains(n.excused, pod.Name):
		case n.sick:
			waiter := engine.Waiter{Victim: engine.VictimOf(pod), Stage: quarantine.StageOf(*n.finding), Since: pod.Created, Failing: true}
			waiters = append(waiters, waiter)
		default:
			pod.Started, pod.MovableAt, n.passed, n.finding = n.now, "", n.now, nil
		}
	}
	n.runCanary()
	tick := remedy.Tick{
		Evidence: evidence.Evidence{Now: n.now, Canary: n.canary, Pods: evidence.Pods{Known: true, All: n.pods}},
	}
	tick.Waiters, tick.Passed = waiters, map[evidence.Stage]time.Time{evidence.StageSandbox: n.passed, evidence.StageContainer: n.passed}
	tick.Evidence.Cgroups.NoContainer = map[string]bool{}
	for _, pod := range n.pods {
		tick.Evidence.Cgroups.NoContainer[pod.UID] = !slices.Contains(n.started, pod.Name)
	}
	if f := n.finding; n.hostMeasured() && !n.sick {
		n.finding = nil
	} else if f != nil {
		if f.Standing = len(waiters) == 0 && !n.hostMeasured() && f.Seen.After(f.Since); !f.Standing {
			f.Seen = n.now
		}
		tick.Findings = []engine.Finding{*f}
	}
	return tick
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

func (n *node) startAgent() {
	policy := func() quarantine.Policy { return n.policy }
	n.runner = remedy.NewRunner(n)
	n.runner.Now, n.runner.Chance = func() time.Time { return n.now }, func() float64 { return n.chance }
	q := quarantine.New(n.mode, n, policy)
	n.runner.Add(q, move.New(q, n, n.moves, n.repair, policy))
}

func (n *node) step() {
	if late := n.late; late != nil && !n.now.Before(late.at) {
		if n.late = nil; late.version == n.version {
			n.setTaint(late.reason)
		}
	}
	if n.runner == nil {
		n.startAgent()
	}
	// A command brings the next tick forward.
	for again, ticks := true, 0; again && !n.dead; ticks++ {
		if ticks > 8 {
			n.t.Fatalf("%s does not rest: %s", n.name, n.written)
		}
		n.tick = n.observe()
		again = n.runner.Step(context.Background(), n.tick)
	}
	// The annotation lags, and is lost with its agent.
	if !n.dead && !n.down {
		n.annotation = n.written
	}
}

func (n *node) Event(e remedy.Event)        { n.events = append(n.events, e) }
func (n *node) Annotate(_, value string)    { n.written = value }
func (n *node) RemoveOnce(string)           {}
func (n *node) Status(remedy.Status)        {}
func (n *node) Sweep(context.Context) error { return nil }

func (n *node) DryRun() quarantine.Taints { return drySlots{n} }

// drySlots always have room.
type drySlots struct{ *node }

func (d drySlots) Taint(context.Context, quarantine.Command) error { return d.request(1) }
func (d drySlots) Release(context.Context) error                   { return d.request(1) }

func (n *node) Node() (quarantine.Node, bool) {
	shown := quarantine.Node{Tainted: n.taint != "", TaintedFor: n.taint, Stored: quarantine.Decode(n.annotation)}
	if n.unknown {
		shown.Unknown = []catalog.Condition{catalog.KubeletSyncProblem, catalog.PodCgroupProblem}
	}
	return shown, true
}

// request counts so many requests, or fails at the first.
func (n *node) request(count int) error {
	if n.down {
		n.requests++
		return errDown
	}
	n.requests += count
	return nil
}

func (n *node) Survey(context.Context) quarantine.Survey {
	if err := n.request(3); err != nil {
		return quarantine.Survey{Cluster: remedy.Cluster{Err: err}}
	}
	return quarantine.Survey{Cluster: remedy.Cluster{Pause: n.pause}, Size: n.size}
}

func (n *node) Taint(_ context.Context, c quarantine.Command) error {
	if c.Task == quarantine.Taint {
		if f := n.tick.Findings[0]; n.mode != remedy.On || n.pause != "" || f.Basis < evidence.OnCanary || c.Reason != f.Reason {
			n.t.Fatalf("%s is tainted in mode %s, with the pause %q, for %+v", n.name, n.mode, n.pause, f)
		}
	}
	if err := n.request(2 * c.Cap); err != nil {
		return err
	}
	for number := 0; number < c.Cap && n.slot() < 0; number++ {
		if n.slots[number] == nil {
			n.slots[number] = n
		}
	}
	switch number := n.slot(); {
	case number < 0:
		return &quarantine.FullError{Cap: c.Cap, Holders: []string{"others"}}
	case number >= n.size-1 && n.size > 0:
		return quarantine.ErrLastNode
	case c.Task == quarantine.Keep && (n.taint == "" || n.taint == c.Reason), n.befalls(killedWithSlot):
	case n.befalls(patchLate), n.befalls(killedAsPatchLate):
		n.late = &latePatch{n.now.Add(10 * time.Second), n.version, c.Reason}
		return errors.New("timed out")
	default:
		n.setTaint(c.Reason)
		n.befalls(killedWithTaint)
	}
	return nil
}

func (n *node) Release(context.Context) error {
	if n.taint != "" && n.mode == remedy.On && n.sick && n.hostMeasured() && n.slot() >= 0 && n.slot() < n.size-1 {
		n.t.Fatalf("%s is released while it measures sick", n.name)
	}
	if err := n.request(1); err != nil {
		return err
	}
	if n.taint != "" {
		n.setTaint("")
	}
	// The Leases are read only once the taint is off.
	if n.taint == "" && !n.befalls(killedUntainted) {
		n.requests += quarantine.MaxSlots
		delete(n.slots, n.slot())
	}
	return nil
}

func (n *node) Move(_ context.Context, pod evidence.Pod, _ string) (bool, error) {
	waits := slices.ContainsFunc(n.tick.Waiters, func(w engine.Waiter) bool { return w.UID == pod.UID })
	allowed := n.mode == remedy.On && n.moves == remedy.On && n.pause == "" && n.taint != "" && n.tick.Findings[0].Basis >= evidence.OnCanary
	tooSoon := n.now.Sub(n.taintedAt) < move.SchedulerLag || n.now.Sub(n.movedAt) < move.SchedulerLag
	if !allowed || !waits || !pod.Movable() || tooSoon {
		n.t.Fatalf("%s moves %+v: allowed %t, waiting %t, too soon %t", n.name, pod, allowed, waits, tooSoon)
	}
	if err := n.request(0); err != nil {
		return false, err
	}
	if n.movedAt = n.now; pod.Name == n.unmoving {
		return false, errors.New("a webhook denies it")
	}
	n.pods = slices.DeleteFunc(slices.Clone(n.pods), func(other evidence.Pod) bool { return other.UID == pod.UID })
	n.moved = append(n.moved, pod.Name)
	return true, nil
}

func (n *node) befalls(m mishap) bool {
	if n.mishap != m {
		return false
	}
	n.mishap, n.dead = "", m != patchLate
	return true
}

// steps gives the steps that were reported, with each hold's code in slot of its step.
func (n *node) steps() (steps []string) {
	for _, event := range n.events {
		if event.Step == quarantine.StepHeld {
			steps = append(steps, string(event.Hold))
		} else {
			steps = append(steps, string(event.Step))
		}
	}
	return steps
}
