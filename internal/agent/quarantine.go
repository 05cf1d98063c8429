//go:build linux

package agent

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/action"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/taint"
	"github.com/nodeagent/nodeagent/internal/metrics"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// startQuarantine runs in every mode, since an agent with quarantine off still
// removes a taint that an earlier one has left.
func (a *Agent) startQuarantine(ctx context.Context, running *sync.WaitGroup) {
	if a.view == nil {
		return
	}
	var shown *metrics.Quarantine
	if a.Quarantine != remedy.Off {
		shown = a.metrics.NewQuarantine()
	}
	api := taint.NewQuarantine(a.view, a.RepairClient, a.LeaseNamespace)
	runner := &action.QuarantineRunner{Mode: a.Quarantine, MovePods: a.MovePods, Repair: a.Mode, Now: time.Now, API: api}
	runner.Publish = func(p quarantine.Plan) {
		a.reporter.Annotate(quarantine.Annotation, p.State.Encode())
		for _, news := range p.News {
			a.Log.Info(news.Message, zap.String("step", string(news.Step)))
			warning := news.Step == quarantine.StepTainted || news.Step == quarantine.StepHeld && news.Hold != quarantine.AwaitingCanary
			a.reporter.Emit(kube.Event{Warning: warning, Reason: string(news.Step), Message: news.Message, Time: news.Time})
		}
		if shown != nil {
			shown.Record(p)
		}
	}
	a.startWorker(ctx, running, func(ctx context.Context, t turn) (acted, busy bool) {
		if a.Quarantine == remedy.On {
			if err := api.Sweep(ctx); err != nil {
				a.Log.Warn("cannot look for a place in quarantine that an earlier agent left", zap.Error(err))
			}
		}
		done := runner.Step(ctx, t.Look, t.config.Quarantine)
		return done.Command.Task != 0, done.Busy
	})
}
