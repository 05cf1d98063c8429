//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/diagnose"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/observe"
	"github.com/nodeagent/nodeagent/internal/repair"
)

func (a *Agent) newRepairer(fleet repair.Fleet) *repair.Repairer {
	return &repair.Repairer{
		Mode: a.Mode, Offline: a.Offline, StateDir: a.StateDir, Host: observe.NewHost(a.Host), Fleet: fleet, Tell: a.tell,
		Look: func() repair.Look {
			e, d := a.lookAndReport()
			return repair.Look{Evidence: e, Findings: d.Findings}
		},
	}
}

// repair has a goroutine of its own, so that the node is still watched while a
// restart is awaited.
func (a *Agent) repair(ctx context.Context, fleet repair.Fleet, looks <-chan repair.Look) {
	repairer := a.newRepairer(fleet)
	for {
		select {
		case <-ctx.Done():
			return
		case look := <-looks:
			a.mu.Lock()
			policy := a.Config.Repair
			a.mu.Unlock()
			repairer.Step(ctx, policy, look)
			a.metrics.RepairStanding(repairer.Standing(policy))
		}
	}
}

func (a *Agent) tell(news repair.News) {
	// A hold that the last agent told of is no news.
	node, _ := a.view.Node()
	if last, ok := kube.LastRepair(node); ok && last.Message == news.Message && last.Time.Before(a.began) && a.stillTheSameFault(last) {
		return
	}
	a.Log.Info(news.Message, zap.String("step", string(news.Step)))
	a.metrics.Repair(news)
	warning := news.Step != repair.StepCured && news.Step != repair.StepStarted && news.Step != repair.StepDryRun
	a.reporter.Emit(kube.Event{Warning: warning, Reason: string(news.Step), Message: news.Message, Time: news.Time})
	news.Time = news.Time.UTC().Truncate(time.Second)
	if annotation, err := json.Marshal(news); err == nil {
		a.reporter.Annotate(kube.RepairAnnotation, string(annotation))
	}
}

// stillTheSameFault reports whether the node has shown the fault without a
// break since the news.
func (a *Agent) stillTheSameFault(news repair.News) bool {
	shown, _ := a.view.Verdicts()
	return slices.ContainsFunc(shown, func(v diagnose.Verdict) bool { return v.Reason == news.Reason && !v.Seen.After(news.Time) })
}
