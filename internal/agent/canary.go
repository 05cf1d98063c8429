//go:build linux

package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/action"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/canarypod"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
)

func (a *Agent) startCanary(ctx context.Context, running *sync.WaitGroup) {
	runner := action.NewCanaryRunner(canarypod.API{View: a.view, Client: a.RepairClient, Namespace: a.LeaseNamespace})
	counts := a.metrics.NewCanary()
	a.startWorker(ctx, running, func(ctx context.Context, t turn) (acted, busy bool) {
		node, _ := a.view.Node()
		done := runner.Step(ctx, canary.Situation{Look: t.Look, Policy: t.config.Canary, Pod: t.canary, Node: canarypod.Node(node)})
		if err := runner.Err(); err != nil && done.Intent.Task != canary.Create && ctx.Err() == nil {
			a.Log.Warn("cannot remove the canary, and will try again", zap.Error(err))
		}
		if done.News != nil {
			a.tellOfCanary(*done.News)
			if done.News.Ended {
				counts.Ended(done.News.CanaryRun)
			}
		}
		counts.Last(a.canaryEvidence().Last.Result)
		return done.Intent.Task != 0 || done.News != nil, done.Busy
	})
}

func (a *Agent) tellOfCanary(news canary.News) {
	run := news.CanaryRun
	a.lastCanary.Store(new(run))
	a.Log.Info(run.Message, zap.String("canary", string(run.Result)), zap.String("trigger", run.Trigger))
	if news.Notable {
		reason := map[evidence.CanaryResult]string{evidence.CanaryPassed: "CanaryPassed", evidence.CanaryFailed: "CanaryFailed"}[run.Result]
		a.reporter.Emit(kube.Event{
			Warning: run.Result != evidence.CanaryPassed, Reason: cmp.Or(reason, "CanaryInconclusive"), Message: run.Message, Time: run.Time,
		})
	}
	run.Time = run.Time.UTC().Truncate(time.Second)
	if annotation, err := json.Marshal(run); err == nil {
		a.reporter.Annotate(cluster.CanaryAnnotation, string(annotation))
	}
	// This comes last, so that whoever waits for the request to go finds its answer.
	if news.Ended && run.Trigger == string(canary.Request) {
		a.reporter.RemoveOnce(cluster.RunCanaryAnnotation)
	}
}

// canaryEvidence gives this agent's last run, or else the one that the node shows.
func (a *Agent) canaryEvidence() evidence.Canary {
	facts := evidence.Canary{On: a.Canary == remedy.On}
	if last := a.lastCanary.Load(); last != nil {
		facts.Last = *last
	} else if a.view != nil {
		node, _ := a.view.Node()
		facts.Last, _ = cluster.LastCanary(node)
	}
	return facts
}
