package restart

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// testPasses reports whether the test that convicted the node passes again. The engine clears the finding only then.
func (a *Attempt) testPasses(s *situation, podGotPast bool) bool {
	if !a.Trial {
		return podGotPast
	}
	problem, _ := catalog.Lookup(a.Reason)
	return !s.stands(a.Reason) && s.Evidence.Pods.Known && (podGotPast || !problem.StopsCanary())
}

// canaryFailedAt reports whether the canary's last run has shown the fault since then.
// A canary that fails at once is soon replaced, so that its finding is seen only for moments.
func (s *situation) canaryFailedAt(f engine.Finding, then time.Time) bool {
	return f.Basis == evidence.OnCanary && !f.HitsRunning() && f.Seen.After(then) && s.Evidence.Canary.FailedSince(then)
}

// failedSince reports whether the fault's own test has failed since then. Workloads
// stay stuck for as long as their back-off lasts, so of the pods only the canary counts.
func (s *situation) failedSince(f engine.Finding, then time.Time) bool {
	byTest := f.Basis == evidence.OnMeasurement || f.Basis == evidence.OnCanary && (f.HitsRunning() || f.StopsCanary())
	return !f.Standing && byTest && f.Seen.After(then) || s.canaryFailedAt(f, then)
}

// noEffect says why a trial has not helped, once that is clear.
func (a *Attempt) noEffect(s *situation, harmless bool) string {
	at := slices.IndexFunc(s.Findings, func(f engine.Finding) bool { return f.Reason == a.Reason })
	switch {
	case !a.Trial || a.Outcome != Started || at < 0:
	case a.Up == nil && a.Action == catalog.ReplaceSystemPod:
		return a.Pod.stuck(s, s.Now.Since(a.At))
	case a.Up != nil && harmless && s.failedSince(s.Findings[at], s.Evidence.Now.Add(s.Policy.StepGrace-s.Now.Since(*a.Up))):
		return "the test still fails " + text.Age(s.Now.Since(a.At)) + " after " + a.key().String() + ". No running pod suffered"
	}
	return ""
}
