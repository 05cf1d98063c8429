package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	maxEvidence  = 5
	podsInALine  = 3
	causePrefix  = ". The cause is "
	stuckHeading = ". Stuck: "
)

func (p Problem) finding(r ruling, now time.Time) Finding {
	slices.SortFunc(r.victims, func(a, b Victim) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	f := Finding{
		Reason: p.Reason, Condition: p.Condition, Advice: p.Advice, Repair: NoRepair,
		Evidence: []string{}, Pods: []string{}, Victims: slices.Compact(r.victims),
		seen: now, atStart: r.atStart, measured: r.measured,
	}
	for _, evidence := range r.evidence {
		if len(f.Evidence) < maxEvidence && !slices.Contains(f.Evidence, evidence) {
			f.Evidence = append(f.Evidence, evidence)
		}
	}
	for _, victim := range f.Victims {
		f.Pods = append(f.Pods, victim.Name)
	}
	f.Pods = slices.Compact(f.Pods)
	mend := p.Mend
	if p.RestartCures && r.atStart {
		mend = "The kubelet dies of it at every start: upgrade it"
	} else if p.RestartCures {
		f.Repair = RestartKubelet
	}
	f.Message = p.Title
	if r.detail != "" {
		f.Message += ": " + text.Clip(text.Escape(r.detail), 400)
	}
	// These name their pods in the detail.
	if len(f.Pods) > 0 && p.Condition != SystemPodProblem && p.Condition != "" {
		f.Message += stuckHeading + text.Clip(text.List(f.Pods, podsInALine), 400)
	}
	f.Message += ". " + mend + "."
	return f
}

// standing repeats a finding that nothing has refuted. It has no pods to name,
// and is not fresh enough to act on.
func (p Problem) standing(prior Verdict) Finding {
	f := p.finding(ruling{evidence: []string{"seen at " + prior.Seen.UTC().Format(time.RFC3339) + ", with no sign of recovery since"}}, prior.Seen)
	f.Victims, f.atStart, f.measured, f.Standing = prior.Finding.Victims, prior.Finding.atStart, prior.Finding.measured, true
	if before, _, named := strings.Cut(prior.Message, stuckHeading); named {
		f.Message = before + ". " + p.Mend + "."
	} else {
		f.Message = prior.Message
	}
	return f
}

// Explain makes a symptom name its cause, if that is among the others. It
// reports false for a symptom whose cause is under the same condition.
func Explain(f Finding, others []Finding) (_ Finding, keep bool) {
	problem, _ := Lookup(f.Reason)
	causes := slices.DeleteFunc(slices.Clone(others), func(other Finding) bool { return !slices.Contains(problem.causes, other.Reason) })
	if len(causes) == 0 {
		return f, true
	}
	cause := causes[0]
	story, _, _ := strings.Cut(strings.TrimSuffix(f.Message, ". "+problem.Mend+"."), causePrefix)
	f.Cause, f.Advice, f.Repair = cause.Reason, cause.Advice, NoRepair
	f.Message = story + causePrefix + string(cause.Reason) + ": see " + string(cause.Condition) + "."
	return f, !slices.ContainsFunc(causes, func(cause Finding) bool { return cause.Condition == f.Condition })
}

// AtStart reports whether the kubelet dies of the problem at every start.
func (f Finding) AtStart() bool { return f.atStart }
