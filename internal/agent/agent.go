//go:build linux

// Package agent is the loop that joins the sources, the engine, the reports and
// the remedies.
package agent

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/internal/kube/report"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/kube/witness"
	"github.com/nodeagent/nodeagent/internal/metrics"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/internal/source/network"
)

const (
	tick = 10 * time.Second
	// quickTick is for while something is suspected.
	quickTick = 2 * time.Second
	// settleLimit bounds the wait for the sources' first answers.
	settleLimit = 15 * time.Second
)

// Options are what the command line gives an agent.
type Options struct {
	Host     source.Options
	NodeName string
	// Client may be nil for a check. RepairClient takes the leases.
	Client, RepairClient *kube.Client
	ConfigPath           string
	Config               config.Config

	// Mode is that of repair.
	Mode, Canary, Quarantine, MovePods, History remedy.Mode
	Offline                                     bool
	StateDir                                    string
	LeaseNamespace                              string

	Version string
	Log     *zap.Logger
}

// An Agent watches one node.
type Agent struct {
	Options
	metrics  *metrics.Metrics
	sources  *sources
	view     *watch.View
	reporter reporter
	// historian is nil unless the agent runs with the history on.
	historian *historian
	wake      chan struct{}
	began     time.Time
	// rest waits between ticks.
	rest func(ctx context.Context, wake <-chan struct{}, least, period time.Duration)

	// lastTick is the time since began of the last tick, and zero before it.
	lastTick   atomic.Int64
	standby    atomic.Bool
	lastCanary atomic.Pointer[evidence.CanaryRun]
	comparison atomic.Pointer[evidence.Comparison]
	// handOver is nil until the remedy has decided, so that a new agent leaves the condition as it is.
	handOver atomic.Pointer[engine.Verdict]
	// inForce is a copy of Config, for the remedies.
	inForce atomic.Pointer[config.Config]

	// Only the loop uses what follows, and Config.
	state     engine.State
	inherited bool
	verdicts  []engine.Verdict
	notices   notices
	// shownModes and shownPool are what the log and the metrics last gave.
	shownModes remedy.Modes
	shownPool  string
	selfTest   selfTest
	// refusal is why the config was last refused.
	refusal string
	// inbox is nil unless the agent runs with the canary on. deaf means that its failure has been logged.
	inbox *witness.Inbox
	deaf  bool
}

// A reporter shows the agent's conclusions on the node. It never holds up its caller.
type reporter interface {
	Run(context.Context)
	Publish([]engine.Verdict, []evidence.Record, time.Time)
	Emit(kube.Event)
	Annotate(key, value string)
	RemoveOnce(key string)
	// Err says why the node does not show the latest verdicts, if it does not.
	Err() error
}

// New returns an Agent that has yet to run.
func New(options Options) *Agent {
	a := &Agent{Options: options, wake: make(chan struct{}, 1), began: time.Now(), rest: source.Rest}
	a.metrics = metrics.New(options.Version, options.Mode)
	if a.Client != nil {
		a.view = watch.NewView(a.Client, a.nudge)
		a.reporter = report.New(a.Client, a.view, a.Log)
	}
	var canaries network.API
	if a.view != nil && a.Canary == remedy.On {
		canaries = a.canaryAPI()
	}
	a.sources = newSources(a.Host, a.Config.Diagnosis, a.view, canaries, a.metrics, a.nudge)
	return a
}

// nudge brings the next tick forward.
func (a *Agent) nudge() { source.Signal(a.wake) }

// Run watches, reports and repairs until ctx ends. It first waits for any other
// agent on the node to end.
func (a *Agent) Run(ctx context.Context) {
	release, locked := a.lock(ctx)
	if !locked {
		return
	}
	defer release()
	a.metrics.Activate()
	a.reload() // The config may have changed while this agent stood by.
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { a.sources.run(ctx) })
	workers.Go(func() { a.reporter.Run(ctx) })
	if a.History == remedy.On && a.view != nil {
		store := records.Store{Client: a.RepairClient, Namespace: a.LeaseNamespace}
		a.historian = &historian{store: store, log: a.Log, report: a.metrics.History, wake: make(chan struct{}, 1)}
		workers.Go(func() { a.historian.run(ctx) })
		workers.Go(func() { a.historian.sweep(ctx) })
	}
	remedies := a.startRemedies(ctx, &workers)
	a.awaitSources(ctx)
	for reloaded := time.Now(); ctx.Err() == nil; {
		began := time.Now()
		if began.Sub(reloaded) >= tick/2 {
			a.reload()
			reloaded = began
		}
		e, d := a.diagnose()
		a.report(e, d)
		a.inForce.Store(new(a.Config))
		node := a.node()
		if !a.inherited {
			node = nil // It has come only since the tick.
		}
		t := remedy.Tick{Evidence: e, Diagnosis: d, Pool: a.pool(node)}
		a.observe(&t, node)
		remedies.Offer(t)
		a.answerSelfTest(ctx, &workers, &t, node)
		pause := tick
		if len(d.Suspicions) > 0 {
			pause = quickTick
		}
		// However often it is woken, the loop rests nine tenths of the time.
		least := min(max(9*time.Since(began), 20*time.Millisecond), time.Second)
		a.rest(ctx, a.wake, least, pause)
	}
}

// awaitSources keeps a restart of the agent from passing through Unknown.
func (a *Agent) awaitSources(ctx context.Context) {
	for limit := time.After(settleLimit); !a.sources.ready(); {
		select {
		case <-ctx.Done():
			return
		case <-limit:
			return
		case <-a.wake:
		}
	}
}

// diagnose reads the sources, and judges the node.
func (a *Agent) diagnose() (evidence.Evidence, engine.Diagnosis) {
	e := a.sources.read()
	e.Canary = a.canaryEvidence()
	a.record(e)
	if a.view != nil && !a.inherited {
		a.inherit(e.Now)
	}
	var d engine.Diagnosis
	a.state, d = engine.Step(a.state, e, a.Config.Diagnosis)
	return e, d
}

// inherit takes over what the last agent left on the node, once that can be read.
func (a *Agent) inherit(now time.Time) {
	node, _ := a.view.Node()
	if node == nil {
		return
	}
	healthy := map[catalog.Condition]time.Time{}
	for _, c := range cluster.AgentConditions(node) {
		if c.Status == corev1.ConditionFalse {
			healthy[catalog.Condition(c.Type)] = c.LastTransitionTime.Time
		}
	}
	a.state, a.inherited = a.state.Restore(cluster.Records(node), healthy, now), true
}
