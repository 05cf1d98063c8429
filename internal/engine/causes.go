package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

// catchUp is the kubelet's time to try again at the pods that a fault held up. Most of its tries are 10 to 15 s apart.
const catchUp = 30 * time.Second

// deferBacklog makes a suspicion of each new finding about pods whose cause has only just cleared.
// One that was shown beside its cause stays, and leads to no action meanwhile.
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
		backlog := causeCleared && len(f.Victims) > 0 && !f.result.Measured
		f.result.Brief, f.Backlog = f.result.Brief || backlog, causeCleared
		if backlog && !foundLately(f.Reason) {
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

// explainSymptoms returns the findings with each symptom naming its cause. It hides a symptom whose cause is under the same condition.
func explainSymptoms(findings []Finding, state State) (kept, hidden []Finding) {
	for confirmCause(findings, state) {
		// A cause that has been confirmed may in turn confirm its own cause.
	}
	for _, finding := range findings {
		if explained, keep := explain(finding, findings); keep {
			kept = append(kept, explained)
		} else {
			// A symptom that was never shown must not outlive its cause.
			delete(state.standing, key{reason: finding.Reason})
			hidden = append(hidden, finding)
		}
	}
	return kept, hidden
}

// confirmCause gives one cause the basis of its symptom, where that is surer, and reports whether it found one.
// So a stuck canary confirms a fault of the runtime that only the log shows.
func confirmCause(findings []Finding, state State) bool {
	for _, symptom := range findings {
		problem, _ := catalog.Describe(symptom.Reason)
		for i, cause := range findings {
			if symptom.Standing || symptom.Brief() || cause.Standing || cause.Basis >= symptom.Basis || !slices.Contains(problem.Causes, cause.Reason) {
				continue
			}
			declared, _ := catalog.Describe(cause.Reason)
			cause.result.Basis, cause.result.Brief = symptom.Basis, false
			cause.result.Shared, cause.result.Unanswered = symptom.Shared, symptom.result.Unanswered
			findings[i] = newFinding(declared, cause.result)
			state.keep(cause.Reason, cause.result)
			return true
		}
	}
	return false
}

// explain makes a symptom name its cause, if that is among the others. It
// reports false for a symptom whose cause is under the same condition. An untested cause explains no tested symptom.
func explain(f Finding, others []Finding) (_ Finding, keep bool) {
	if f.result.sign.Kind == catalog.InSavedFiles {
		return f, !slices.ContainsFunc(others, func(other Finding) bool { return accountsFor(other, f) })
	}
	problem, _ := catalog.Describe(f.Reason)
	causes := slices.DeleteFunc(slices.Clone(others), func(other Finding) bool {
		return other.Reason == f.Reason || !slices.Contains(problem.Causes, other.Reason) || f.Basis.Tested() && !other.Basis.Tested()
	})
	if len(causes) == 0 {
		return f, true
	}
	cause, _ := catalog.Describe(causes[0].Reason)
	f.nameCause(cause, causes[0].Advice)
	return f, !slices.ContainsFunc(causes, func(other Finding) bool { return other.Condition == f.Condition })
}

// nameCause makes the finding point to its cause, in place of a fix of its own.
func (f *Finding) nameCause(cause *catalog.Problem, advice string) {
	f.Cause, f.Advice, f.Repair = cause.Reason, advice, catalog.NoRepair
	f.Message = f.summary + ". The cause is " + string(cause.Reason) + ": see " + string(cmp.Or(cause.Condition, "its event")) + "." + f.Basis.Caveat()
}
