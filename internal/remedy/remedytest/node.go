// Package remedytest runs the real runner and every remedy against a fake API server and host, on a test's own clock.
package remedytest

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/all"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/handover"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// Hooks tell a test what the remedies do. All must be set.
type Hooks struct {
	Event func(remedy.Event)
	// CreateCanary returns the new pod's UID.
	CreateCanary   func(evidence.Test) (uid string)
	DeleteCanary   func(uid string)
	Taint, Release func(catalog.Reason)
	Move           func(evidence.Pod)
	Restart        func(unit string)
	// Replace is needed only by a test that has system pods.
	Replace func(evidence.Pod)
}

// A Node is one node of a fleet in which every request succeeds, a slot is free, and no restart has a risk.
type Node struct {
	Hooks
	// Options may be changed before StartAgent. Every remedy is on.
	Options all.Options
	Config  config.Config
	// Size is the fleet's, and Chance is remedy.Tick.Chance.
	Size   int
	Chance float64
	// Booted is when the host did.
	Booted time.Time
	// Witnesses gives each other node's result, where an empty one is silence. They come AnswerDelay
	// after the asking. If it is nil, no other node has an agent.
	Witnesses   func(evidence.Question) []evidence.CanaryResult
	AnswerDelay time.Duration
	// FailElsewhere holds the paths that fail on each witness that answers. The rest pass there.
	FailElsewhere evidence.Path
	// FaultsElsewhere holds the tested findings of each witness that answers.
	FaultsElsewhere []catalog.Reason
	// Requests are those of other nodes.
	Requests []evidence.Request

	// Cluster and PodSurvey are what the API server says when it is asked.
	Cluster   remedy.Cluster
	PodSurvey restart.PodSurvey
	// RuntimeHangs is what the host says when it is asked.
	RuntimeHangs bool
	// HoldsSlot means that the node has marked a repair slot, and has not freed it.
	HoldsSlot bool

	// These are on the node's object, and outlive the agent.
	HandOver    engine.Verdict
	Shown       quarantine.Node
	LastRun     evidence.CanaryRun
	Annotations map[string]string

	// Comparison is lost with the agent.
	Comparison evidence.Comparison

	journal  history.Journal
	stored   history.Stored
	now      time.Time
	question evidence.Question
	runner   *remedy.Runner
}

// NewNode returns a node whose config allows every action. Call StartAgent before Step.
func NewNode(stateDir string, hooks Hooks) *Node {
	n := &Node{Hooks: hooks, Config: config.Default(), Size: 2, Annotations: map[string]string{}}
	n.PodSurvey = restart.PodSurvey{Asked: true, ToleratesQuarantine: true}
	n.Config.Repair.Actions = restart.Actions()
	n.Options = all.Options{
		Canary: remedy.On, Quarantine: remedy.On, MovePods: remedy.On, CanaryAPI: api{n}, QuarantineAPI: api{n},
		WitnessAPI: &witnessAPI{api: api{n}},
		Restart:    restart.Options{Mode: remedy.On, StateDir: stateDir, Host: host{n}, Fleet: api{n}, SystemPods: api{n}},
		Config:     func() *config.Config { return &n.Config },
	}
	return n
}

// StartAgent replaces the runner, and with it all that the remedies have not stored.
func (n *Node) StartAgent() {
	n.History()
	n.Comparison, n.journal = evidence.Comparison{}, history.Journal{}
	n.History()
	n.runner = all.NewRunner(output{n}, n.Options)
	n.runner.Now, n.runner.Chance = func() time.Time { return n.now }, func() float64 { return n.Chance }
}

// History writes what the agent has recorded, and reads it back.
func (n *Node) History() []history.Record {
	n.stored = n.journal.Merge(n.stored, n.now)
	return (&history.Reader{Tally: history.NewTally()}).Read("node", n.stored)
}

// Canary is what the agent adds to the evidence before the engine reads it.
func (n *Node) Canary() evidence.Canary {
	facts := evidence.Canary{On: n.Options.Canary == remedy.On, Last: n.LastRun, Requests: n.Requests, Comparison: n.Comparison}
	_ = json.Unmarshal([]byte(n.Annotations[cluster.PathsAnnotation]), &facts.Paths) // There may be none.
	return facts
}

// Step sets the clock to the evidence's time, and runs one tick. After it reports true, the real agent takes another at once.
func (n *Node) Step(ctx context.Context, e evidence.Evidence, d engine.Diagnosis) (acted bool) {
	n.now, n.question = e.Now, d.Canary.Question
	n.journal.Observe(&e, &d, history.Node{UID: "uid", Boot: n.Booted.String()})
	return n.runner.Step(ctx, remedy.Tick{Evidence: e, Diagnosis: d, Pool: n.Config.PoolOf(nil)})
}

type output struct{ n *Node }

func (o output) Status(s remedy.Status) { o.n.HandOver = cmp.Or(s.Verdict, o.n.HandOver) }
func (o output) RemoveOnce(key string)  { delete(o.n.Annotations, key) }

func (o output) Annotate(key, value string) {
	if o.n.Annotations[key] = value; key == quarantine.Annotation {
		o.n.Shown.Stored = quarantine.Decode(value)
	}
}

func (o output) Event(e remedy.Event) {
	if !e.Interim {
		o.n.LastRun = cmp.Or(e.Run, o.n.LastRun)
	}
	if e.Comparison != nil {
		if o.n.Comparison = *e.Comparison; e.Message == "" {
			return
		}
	}
	if e.Step != "" {
		o.n.journal.Note(e)
	}
	o.n.Event(e)
}

type api struct{ n *Node }

func (a api) FleetSize(context.Context) (int, error) { return a.n.Size, nil }
func (a api) Node() (quarantine.Node, bool)          { return a.n.Shown, true }
func (a api) Sweep(context.Context) error            { return nil }
func (a api) Cached() (remedy.Cluster, bool)         { return a.n.Cluster, true }
func (a api) Read(context.Context) remedy.Cluster    { return a.n.Cluster }
func (a api) Peek(context.Context, int, bool) error  { return nil }
func (a api) Take(context.Context, int, bool) error  { return nil }
func (a api) Drop(context.Context) error             { return nil }

func (a api) TakeDry(context.Context, int, bool, time.Duration) error { return nil }
func (a api) DryRun() quarantine.Taints                               { return drySlots{} }

// drySlots always have room.
type drySlots struct{}

func (drySlots) Taint(context.Context, quarantine.Command) error { return nil }
func (drySlots) Release(context.Context) error                   { return nil }
func (drySlots) Sweep(context.Context) error                     { return nil }

func (a api) Survey(context.Context) quarantine.Survey {
	return quarantine.Survey{Cluster: a.n.Cluster, Size: a.n.Size}
}

func (a api) Mark(context.Context, time.Duration, catalog.Reason) error {
	a.n.HoldsSlot = true
	return nil
}

func (a api) Free(context.Context, int) error {
	a.n.HoldsSlot = false
	return nil
}

func (a api) HandOver() handover.Node {
	return handover.Node{Shown: a.n.HandOver, Stored: handover.Decode(a.n.Annotations[handover.Annotation]), Boot: a.n.Booted.String()}
}

func (a api) SurveyPod(context.Context, evidence.Pod, restart.DaemonSet, bool) restart.PodSurvey {
	return a.n.PodSurvey
}

func (a api) DeletePod(_ context.Context, pod evidence.Pod) error {
	a.n.Replace(pod)
	return nil
}

func (a api) Create(_ context.Context, test evidence.Test) (string, error) {
	return a.n.CreateCanary(test), nil
}

func (a api) CanaryNode() canary.Node {
	_, asked := a.n.Annotations[cluster.RunCanaryAnnotation]
	return canary.Node{Asked: asked, MostPods: 250}
}

func (a api) LastEvent() (e remedy.Event) {
	_ = json.Unmarshal([]byte(a.n.Annotations[restart.Annotation]), &e) // There may be none.
	return e
}

func (a api) Delete(_ context.Context, uid string, _ bool) error {
	a.n.DeleteCanary(uid)
	return nil
}

func (a api) Taint(_ context.Context, c quarantine.Command) error {
	shown := &a.n.Shown
	if !shown.Tainted && c.Task == quarantine.Taint {
		shown.Tainted = true
		a.n.Taint(c.Reason)
	}
	shown.TaintedFor = c.Reason
	return nil
}

func (a api) Release(context.Context) error {
	shown := &a.n.Shown
	if shown.Tainted {
		a.n.Release(shown.TaintedFor)
	}
	shown.Tainted, shown.TaintedFor = false, ""
	return nil
}

func (a api) Move(_ context.Context, pod evidence.Pod, _ string) (bool, error) {
	a.n.Move(pod)
	return true, nil
}

type host struct{ n *Node }

func (h host) Risks(context.Context, restart.Unit) restart.Risks             { return restart.Risks{} }
func (h host) RuntimeHangs(context.Context, restart.Unit, restart.Unit) bool { return h.n.RuntimeHangs }
func (h host) BusyPods() []string                                            { return nil }
func (h host) RecentLog(context.Context, restart.Unit) []string              { return nil }
func (h host) LoggedStacks(context.Context, restart.Unit, time.Time) string  { return "" }
func (h host) Quit(ctx context.Context, unit string) error                   { return h.Restart(ctx, unit) }

func (h host) DumpStacks(context.Context, restart.Unit) (stacks, whyNone string) {
	return "goroutine 1", ""
}

func (h host) Now() restart.Moment {
	return restart.Moment{Time: h.n.now, Boot: h.n.Booted.String(), Uptime: h.n.now.Sub(h.n.Booted)}
}

func (h host) Restart(_ context.Context, unit string) error {
	h.n.Restart(unit)
	return nil
}
