//go:build linux

package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// A Checkup is one judgement of the node, for a person.
type Checkup struct {
	evidence.Evidence
	engine.Diagnosis
	// Repair is nil where nothing calls for one.
	Repair *restart.DryRunResult
}

// Check judges the node, and writes nothing. While something is suspected it
// judges again, for up to patience, and passes the suspected problems to waiting.
func (a *Agent) Check(ctx context.Context, patience time.Duration, waiting func([]*catalog.Problem)) Checkup {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workers.Go(func() { a.sources.run(ctx) })
	a.awaitSources(ctx)
	// A person wants to know of a source that is away now, and not after a grace.
	a.Config.Diagnosis.UnknownGrace = 0
	var c Checkup
	for {
		c.Evidence, c.Diagnosis = a.diagnose()
		c.Suspicions = slices.DeleteFunc(c.Suspicions, func(p *catalog.Problem) bool {
			return slices.ContainsFunc(c.Findings, func(f engine.Finding) bool { return f.Condition == p.Condition })
		})
		if len(c.Suspicions) == 0 || time.Since(a.began) >= patience || ctx.Err() != nil {
			break
		}
		waiting(c.Suspicions)
		reach.Pause(ctx, time.Second)
	}
	for i := range c.Verdicts {
		doubt(&c.Verdicts[i], c.Suspicions)
	}
	c.Repair = a.previewRepair(ctx, remedy.Tick{Evidence: c.Evidence, Diagnosis: c.Diagnosis})
	return c
}

// doubt keeps a condition from reading healthy while one of its problems is suspected.
func doubt(v *engine.Verdict, suspicions []*catalog.Problem) {
	at := slices.IndexFunc(suspicions, func(p *catalog.Problem) bool { return p.Condition == v.Condition })
	if at >= 0 && (v.Status == engine.False || v.Reason == evidence.NotYetConfirmed) {
		v.Status, v.Reason = engine.Unknown, evidence.NotYetConfirmed
		v.Message = string(suspicions[at].Reason) + " is suspected, but has not lasted long enough to be sure. Check again, or raise --wait"
	}
}
