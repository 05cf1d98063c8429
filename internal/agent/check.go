//go:build linux

package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/diagnose"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/repair"
)

// A Checkup is one judgement of the node, for a person.
type Checkup struct {
	diagnose.Evidence
	diagnose.Diagnosis
	// Repair is nil where nothing calls for one.
	Repair *repair.Prospect
}

// Check judges the node, and writes nothing. While something is suspected it
// looks again, for up to patience, and tells waiting what for.
func (a *Agent) Check(ctx context.Context, patience time.Duration, waiting func([]diagnose.Problem)) Checkup {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.startSources(ctx, &workers)
	a.awaitSources(ctx)
	var c Checkup
	for {
		a.mu.Lock()
		// Only a problem is worth remembering: there is no grace for a blind source here.
		a.verdicts = slices.DeleteFunc(a.verdicts, func(v diagnose.Verdict) bool { return v.Status != diagnose.True })
		a.Config.Diagnosis.UnknownGrace = 0
		c.Evidence, c.Diagnosis = a.lookLocked()
		a.mu.Unlock()
		c.Suspicions = slices.DeleteFunc(c.Suspicions, func(p diagnose.Problem) bool {
			return slices.ContainsFunc(c.Findings, func(f diagnose.Finding) bool { return f.Condition == p.Condition })
		})
		if len(c.Suspicions) == 0 || time.Since(a.began) >= patience || ctx.Err() != nil {
			break
		}
		waiting(c.Suspicions)
		sleep(ctx, time.Second)
	}
	for _, suspicion := range slices.Backward(c.Suspicions) {
		for i, verdict := range c.Verdicts {
			if verdict.Condition == suspicion.Condition && (verdict.Status == diagnose.False || verdict.Reason == diagnose.NotYetConfirmed) {
				c.Verdicts[i] = diagnose.Verdict{
					Condition: verdict.Condition, Status: diagnose.Unknown, Reason: diagnose.NotYetConfirmed,
					Message: string(suspicion.Reason) + " is suspected, but has not lasted long enough to be sure. Check again, or raise --wait",
				}
			}
		}
	}
	var fleet repair.Fleet = noFleet{}
	if a.view != nil {
		fleet = kube.NewFleet(a.view, a.RepairClient, a.LeaseNamespace)
	}
	c.Repair = a.newRepairer(fleet).Prospect(ctx, a.Config.Repair, repair.Look{Evidence: c.Evidence, Findings: c.Findings}, a.faultAge)
	return c
}

// faultAge is for how long the node's conditions have shown a reason.
func (a *Agent) faultAge(reason diagnose.Reason) time.Duration {
	if a.view != nil {
		shown, _ := a.view.Verdicts()
		if at := slices.IndexFunc(shown, func(v diagnose.Verdict) bool { return v.Reason == reason }); at >= 0 {
			return time.Since(shown[at].Seen)
		}
	}
	return 0
}

// noFleet stands for the API server in a check that was given none.
type noFleet struct{ repair.Fleet }

func (noFleet) Read(context.Context) repair.Cluster {
	return repair.Cluster{Err: errors.New("pauses and slots are not known without --kubeconfig")}
}
