// Package engine is the one way to a verdict: state, evidence and a time in, and state
// and findings out. It does no I/O and reads no clock.
package engine

import (
	"cmp"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Diagnosis is all that follows from one tick.
type Diagnosis struct {
	Verdicts []Verdict
	// Findings include those that give only an event.
	Findings []Finding
	// Hidden are the symptoms that were left out for their causes.
	Hidden []Finding
	// Notices are about a workload, and are no problem of the cluster's.
	Notices []Finding
	// Suspicions are the problems that a few more ticks will confirm or dismiss.
	Suspicions []*catalog.Problem
	Waiters    []Waiter
	Canary     CanaryState
	// Passed is when a pod, the canary included, last got past each stage that all pods pass alike.
	Passed map[evidence.Stage]time.Time
}

// Step judges the node at e.Now. The first state is the zero one, or one from Restore.
// Given an e.Object it judges that. For that and for saved files it gives no verdicts, since there is no condition to write.
func Step(before State, e evidence.Evidence, s Settings) (State, Diagnosis) {
	switch {
	case e.Object.Node != nil:
		return judgeListedNode(before, &e, &s)
	case e.Object.Workload != nil, e.Object.Operator != nil:
		return before, judgeObject(&e, &s)
	}
	after, d := judge(before, &e, &s)
	deferBacklog(before, &after, &d, e.Now)
	d.Findings, d.Hidden = explainSymptoms(d.Findings, after)
	d.Findings = append(d.Findings, judgeRules(before, &after, &e, &s)...)
	if e.Saved == nil {
		d.Verdicts = verdicts(before, &after, d.Findings, &e, &s)
	}
	return after, d
}

// judge looks for every problem, and keeps each earlier finding that has not recovered.
func judge(before State, e *evidence.Evidence, s *Settings) (State, Diagnosis) {
	n := newNode(e, s, before)
	after := State{progress: n.progress, cleared: before.cleared, standing: map[key]result{}, suspected: map[catalog.Reason]time.Time{}}
	d := Diagnosis{Waiters: n.waiters(), Canary: n.canaryState(), Passed: n.progress.passed}
	for _, search := range n.searchAll(before) {
		r, problem := search.result, search.problem
		if r.Outcome >= suspected {
			after.suspected[problem.Reason] = search.suspectedSince
		}
		if r.Outcome == suspected || r.Brief {
			d.Suspicions = append(d.Suspicions, problem)
		}
		d.Canary.Awaited = d.Canary.Awaited || search.awaitsCanary
		switch {
		case r.Outcome == present:
			d.Findings = append(d.Findings, newFinding(problem, r))
		case search.standing:
			r = *search.previous
			r.Basis, r.Brief = search.previousBasis(), false
			search.addTests(&r)
			search.addLadder(&r)
			d.Findings = append(d.Findings, search.standingFinding(r))
		default:
			continue
		}
		switch { // An earlier agent's canary may have failed there.
		case r.Basis != evidence.OnCanary:
		case problem.HitsRunning:
			d.Canary.Paths.Owed |= cmp.Or(r.Paths, problem.Paths())
		case r.Stage > evidence.StageCgroup:
			d.Canary.Owed |= r.Stage
		}
		after.keep(problem.Reason, r)
	}
	return after, d
}
