//go:build linux

package agent

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/canarypod"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/systempod"
	"github.com/nodeagent/nodeagent/internal/kube/taint"
	"github.com/nodeagent/nodeagent/internal/kube/witness"
	"github.com/nodeagent/nodeagent/internal/metrics"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/all"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/remedy/restart/host"
)

// startRemedies connects the remedies to the API server and the host, and runs them until ctx ends.
func (a *Agent) startRemedies(ctx context.Context, running *sync.WaitGroup) *remedy.Runner {
	out := output{a, a.reporter, a.metrics.NewRemedies(a.Canary, a.Quarantine)}
	if a.view == nil {
		return remedy.NewRunner(out)
	}
	repairs := fleet.New(a.view, a.RepairClient, a.LeaseNamespace)
	if a.Mode != remedy.Off {
		running.Go(func() { repairs.Run(ctx) })
	}
	if a.Canary == remedy.On {
		a.inbox = witness.NewInbox(a.RepairClient, a.LeaseNamespace, a.nudge)
		running.Go(func() { a.inbox.Run(ctx) })
	}
	runner := all.NewRunner(out, all.Options{
		Canary: a.Canary, Quarantine: a.Quarantine, MovePods: a.MovePods, Restart: a.restartOptions(repairs), Config: a.inForce.Load,
		CanaryAPI:     a.canaryAPI(),
		WitnessAPI:    witness.NewAsker(a.RepairClient, a.LeaseNamespace, a.view.Node),
		QuarantineAPI: taint.NewQuarantine(a.view, a.RepairClient, a.LeaseNamespace),
	})
	running.Go(func() { runner.Run(ctx, a.nudge) })
	return runner
}

func (a *Agent) canaryAPI() canarypod.API {
	return canarypod.API{View: a.view, Client: a.RepairClient, Namespace: a.LeaseNamespace}
}

func (a *Agent) restartOptions(api restart.Fleet) restart.Options {
	return restart.Options{
		Mode: a.Mode, Offline: a.Offline, StateDir: a.StateDir, Host: host.New(a.Host), Fleet: api,
		SystemPods: systempod.API{Client: a.RepairClient, Node: func() (*corev1.Node, error) { return a.view.Node() }},
	}
}

// output is the agent's remedy.Output.
type output struct {
	agent *Agent
	reporter
	*metrics.Remedies
}

func (o output) Status(s remedy.Status) {
	if o.Remedies.Status(s); s.Verdict.Condition == "" {
		return
	}
	if before := o.agent.handOver.Swap(&s.Verdict); before == nil || *before != s.Verdict {
		o.agent.nudge()
	}
}

func (o output) Event(e remedy.Event) {
	if e.Comparison != nil {
		if o.agent.comparison.Store(e.Comparison); e.Message == "" {
			return
		}
	}
	switch log := o.agent.Log; {
	case e.Step == "":
		log.Warn(e.Message)
	case e.Run.Result != "":
		if !e.Interim {
			o.agent.lastCanary.Store(&e.Run)
		}
		log.Info(e.Message, zap.String("canary", string(e.Run.Result)), zap.String("trigger", e.Run.Trigger))
	default:
		log.Info(e.Message, zap.String("step", string(e.Step)))
	}
	if e.Step != "" {
		o.agent.historian.change(func(journal *history.Journal) { journal.Note(e) })
	}
	if o.Count(e); !e.LogOnly {
		o.Emit(kube.Event{Warning: e.Warning, Reason: string(e.Step), Message: e.Message, Time: e.Time})
	}
}

// canaryEvidence gives this agent's last run, or else the one that the node shows, and what passes between it and other nodes.
func (a *Agent) canaryEvidence() evidence.Canary {
	facts := evidence.Canary{On: a.Canary == remedy.On, Requests: a.requests()}
	if comparison := a.comparison.Load(); comparison != nil {
		facts.Comparison = *comparison
	}
	node := a.node()
	facts.Paths = cluster.Paths(node)
	if last := a.lastCanary.Load(); last != nil {
		facts.Last = *last
	} else {
		facts.Last, _ = cluster.LastCanary(node)
	}
	return facts
}

// requests are those that name this node as a witness. A watch that fails is logged once, and changes no condition.
func (a *Agent) requests() []evidence.Request {
	if a.inbox == nil {
		return nil
	}
	requests, err := a.inbox.Requests()
	if err != nil && !a.deaf {
		a.Log.Warn("this node cannot be a witness: " + err.Error())
	}
	a.deaf = err != nil
	return requests
}

// previewRepair says what an agent with repair on would do now.
func (a *Agent) previewRepair(ctx context.Context, t remedy.Tick) *restart.DryRunResult {
	var api restart.Fleet = noFleet{}
	if a.view != nil {
		api = fleet.New(a.view, a.RepairClient, a.LeaseNamespace)
	}
	return restart.Preview(ctx, a.restartOptions(api), a.Config.Repair, t)
}

// noFleet stands for the API server in a check that was given none.
type noFleet struct{ restart.Fleet }

func (noFleet) Read(context.Context) remedy.Cluster {
	return remedy.Cluster{Err: errors.New("pauses and slots are not known without --kubeconfig")}
}
