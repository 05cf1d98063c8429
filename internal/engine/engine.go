// Package engine is the one way to a verdict: state, evidence and a time in, and state
// and findings out. It does no I/O and reads no clock.
package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/detect"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Diagnosis is all that follows from one look.
type Diagnosis struct {
	Verdicts []Verdict
	// Findings include those that give only an event.
	Findings []Finding
	// Suspicions are the problems that a few more looks will prove or dismiss.
	Suspicions []*catalog.Problem
	Waiters    []detect.Waiter
	Canary     detect.CanaryState
	// Passed is when a pod, the canary included, last got past each stage that all pods pass alike.
	Passed map[evidence.Stage]time.Time
}

// Step judges the node at e.Now. The first state is the zero one, or one from Restore.
func Step(before State, e evidence.Evidence, s Settings) (State, Diagnosis) {
	after, d := judge(before, &e, &s)
	deferBacklog(before, &after, &d, e.Now)
	all := d.Findings
	bearOutCauses(all, after)
	d.Findings = nil
	for _, finding := range all {
		if explained, keep := explain(finding, all); keep {
			d.Findings = append(d.Findings, explained)
			continue
		}
		// A symptom that was never shown must not outlive its cause.
		delete(after.standing, key{reason: finding.Reason})
	}
	d.Findings = append(d.Findings, judgeRules(before, &after, &e, &s)...)
	d.Verdicts = verdicts(before, &after, d.Findings, &e, &s)
	return after, d
}

// judge runs each problem's detector, and then its rule for clearing.
func judge(before State, e *evidence.Evidence, s *Settings) (State, Diagnosis) {
	n := &detect.Node{
		Evidence: e, Thresholds: &s.Thresholds, System: s.System, Found: map[catalog.Reason]bool{},
		Excuses: catalog.Excuses(e.Usable(evidence.HostSource)), UnknownCauses: catalog.UnknownCauses(),
	}
	n.StagePods(before.progress, catalog.Matcher())
	after := State{progress: n.Progress, cleared: before.cleared, standing: map[key]detect.Result{}, suspected: map[catalog.Reason]time.Time{}}
	d := Diagnosis{Waiters: n.Waiters(), Passed: n.Progress.Passed}
	for _, problem := range catalog.Detectable() {
		if slices.Contains(s.Disabled, problem.Reason) {
			n.Found[problem.Reason] = true
			continue
		}
		n.Reason, n.Previous, n.Cleared = problem.Reason, nil, before.cleared[problem.Condition]
		n.SuspectedSince = cmp.Or(before.suspected[problem.Reason], e.Now)
		if previous, stands := before.standing[key{reason: problem.Reason}]; stands {
			n.Previous = new(previous)
		}
		run := problem.Detect.Run
		if problem.StopsCanary() {
			run = problem.Detect.RunUnderCanary
		}
		result := run(n)
		if result.Outcome >= detect.Suspected {
			after.suspected[problem.Reason] = n.SuspectedSince
		}
		if result.Outcome == detect.Suspected {
			d.Suspicions = append(d.Suspicions, problem)
		}
		var finding Finding
		switch {
		case result.Outcome == detect.Present:
			result = withHistory(result, n)
			finding = newFinding(problem, result)
			n.CanaryExplained = n.CanaryExplained || finding.StopsCanary()
			if result.Brief {
				d.Suspicions = append(d.Suspicions, problem)
			}
		case n.Previous != nil && stands(problem, result.Outcome, n):
			n.Previous.Basis, n.Previous.Brief = n.PreviousBasis(), false
			result = *n.Previous
			finding = standingFinding(problem, n)
		default:
			continue
		}
		result.Series = nil
		after.standing[key{reason: problem.Reason}] = result
		n.Found[problem.Reason] = true
		d.Findings = append(d.Findings, finding)
	}
	d.Canary = n.CanaryState()
	return after, d
}

// bearOutCauses gives a cause the basis of its symptom, where that is surer. A
// runtime that only the log says is stuck is borne out by a canary that is.
func bearOutCauses(findings []Finding, state State) {
	for _, symptom := range slices.Backward(findings) {
		problem, _ := catalog.Describe(symptom.Reason)
		basis := symptom.Basis
		for i, cause := range findings {
			if symptom.Standing || symptom.Brief() || cause.Standing || cause.Basis >= basis || !slices.Contains(problem.Causes, cause.Reason) {
				continue
			}
			declared, _ := catalog.Describe(cause.Reason)
			cause.result.Basis, cause.result.Brief = basis, false
			findings[i] = newFinding(declared, cause.result)
			cause.result.Series = nil
			state.standing[key{reason: cause.Reason}] = cause.result
		}
	}
}

// withHistory dates a result, and joins it to the finding that it continues.
func withHistory(r detect.Result, n *detect.Node) detect.Result {
	r.Since = cmp.Or(r.Since, n.SuspectedSince)
	r.Seen = cmp.Or(r.Seen, n.Now)
	r.Basis, r.Brief = n.BasisOf(r)
	if n.Previous != nil {
		r.Since = n.Previous.Since
		// The lines of a measured fault go on for a retry after it is mended.
		r.Measured = r.Measured || n.Previous.Measured
	}
	return r
}

// stands reports whether a finding that no detector sees now has yet to recover.
func stands(problem *catalog.Problem, outcome detect.Outcome, n *detect.Node) bool {
	if outcome != detect.Absent {
		return true
	}
	if unreadable(n.Evidence, problem.Detect.Needs) != nil {
		// A measurement that can no longer be made leaves its condition Unknown.
		return !n.Previous.Measured
	}
	return !problem.Clear.Recovered(n)
}

// unreadable says why the first of the sources that has failed cannot be read.
func unreadable(e *evidence.Evidence, sources []evidence.Source) *evidence.Unreadable {
	for _, source := range sources {
		if _, why := e.Status(source); why != nil {
			return why
		}
	}
	return nil
}
