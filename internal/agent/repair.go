//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/action"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

func (a *Agent) startRepair(ctx context.Context, running *sync.WaitGroup, fleet *fleet.Fleet) {
	runner := a.newRunner(fleet)
	a.startWorker(ctx, running, func(ctx context.Context, t turn) (acted, busy bool) {
		runner.Tell = func(news remedy.Event) { a.tell(news, t.Findings) }
		done := runner.Step(ctx, t.Look)
		a.metrics.RepairStanding(done.Hold, done.SlotSince)
		return done.Intent.Task != 0, done.Busy
	})
}

func (a *Agent) newRunner(fleet action.Fleet) *action.Runner {
	return &action.Runner{Mode: a.Mode, Offline: a.Offline, StateDir: a.StateDir, Host: action.NewHost(a.Host), Fleet: fleet}
}

func (a *Agent) tell(news remedy.Event, findings []engine.Finding) {
	if a.toldByLastAgent(news, findings) {
		return
	}
	a.Log.Info(news.Message, zap.String("step", string(news.Step)))
	a.metrics.Repair(news)
	warning := news.Step != restart.StepCured && news.Step != restart.StepStarted && news.Step != restart.StepDryRun
	a.reporter.Emit(kube.Event{Warning: warning, Reason: string(news.Step), Message: news.Message, Time: news.Time})
	news.Time = news.Time.UTC().Truncate(time.Second)
	if annotation, err := json.Marshal(news); err == nil {
		a.reporter.Annotate(fleet.RepairAnnotation, string(annotation))
	}
}

// toldByLastAgent reports whether the node already shows the news, for a fault that has had no break since.
func (a *Agent) toldByLastAgent(news remedy.Event, findings []engine.Finding) bool {
	node, _ := a.view.Node()
	last, ok := fleet.LastRepair(node)
	if !ok || last.Message != news.Message || !last.Time.Before(a.began) {
		return false
	}
	return slices.ContainsFunc(findings, func(f engine.Finding) bool {
		return f.Reason == news.Reason && !f.Since.Truncate(time.Second).After(last.Time)
	})
}

// previewRepair says what an agent with repair on would do now.
func (a *Agent) previewRepair(ctx context.Context, look restart.Look) *restart.DryRunResult {
	var api action.Fleet = noFleet{}
	if a.view != nil {
		api = fleet.New(a.view, a.RepairClient, a.LeaseNamespace)
	}
	return a.newRunner(api).Preview(ctx, look)
}

// noFleet stands for the API server in a check that was given none.
type noFleet struct{ action.Fleet }

func (noFleet) Read(context.Context) remedy.Cluster {
	return remedy.Cluster{Err: errors.New("pauses and slots are not known without --kubeconfig")}
}
