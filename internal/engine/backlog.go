package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

// catchUp is the kubelet's time to try again at the pods that a fault held up. Most of its tries are 10 to 15 s apart.
const catchUp = 30 * time.Second

// deferBacklog makes a suspicion of each new finding about pods whose cause has only just cleared.
func deferBacklog(before State, after *State, d *Diagnosis, now time.Time) {
	after.found = map[catalog.Reason]time.Time{}
	maps.Copy(after.found, before.found)
	maps.DeleteFunc(after.found, func(_ catalog.Reason, at time.Time) bool { return now.Sub(at) >= catchUp })
	foundLately := func(reason catalog.Reason) bool { return !after.found[reason].IsZero() }
	foundNow := func(reason catalog.Reason) bool {
		return slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Reason == reason })
	}
	var kept []Finding
	for _, f := range d.Findings {
		problem, _ := catalog.Describe(f.Reason)
		causeCleared := slices.ContainsFunc(problem.Causes, foundLately) && !slices.ContainsFunc(problem.Causes, foundNow)
		if causeCleared && !foundLately(f.Reason) && len(f.Victims) > 0 && !f.result.Measured {
			delete(after.standing, key{reason: f.Reason})
			d.Suspicions = append(d.Suspicions, problem)
			continue
		}
		kept = append(kept, f)
	}
	for _, f := range kept {
		after.found[f.Reason] = now
	}
	d.Findings = kept
}
