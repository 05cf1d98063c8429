package witness

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A vote is what one witness has said to a question.
type vote int

const (
	pending vote = iota
	passed
	failed
	// abstained is for a witness that could not run the test, or that failed it at another stage.
	abstained
)

func (r Round) voteOf(w Witness, q evidence.Question) vote {
	at := slices.IndexFunc(w.Answers, func(a evidence.Answer) bool { return a.Test == q.Test && !a.Time.Before(r.Since) })
	switch {
	case at < 0:
		return pending
	case q.Reason != "" && (slices.Contains(w.Answers[at].Faults, q.Reason) || w.Answers[at].Result == evidence.CanaryFailed):
		return failed
	case q.Path.In(w.Answers[at].Passed):
		return passed
	case q.Path.In(w.Answers[at].Failed):
		return failed
	case q.Path != 0:
	case w.Answers[at].Result == evidence.CanaryPassed:
		return passed
	case w.Answers[at].Result == evidence.CanaryFailed && w.Answers[at].Stage == q.Stage.String():
		return failed
	}
	return abstained
}

// voters names the witnesses that have one of those votes.
func (r Round) voters(q evidence.Question, votes ...vote) (names []string) {
	for _, w := range r.Witnesses {
		if slices.Contains(votes, r.voteOf(w, q)) {
			names = append(names, w.Name)
		}
	}
	return names
}

// outcomeIf gives the outcome if every pending witness votes as assumed.
// A tie is a shared fault, so that one witness that lies cannot have another node blamed.
func (r Round) outcomeIf(q evidence.Question, assumed vote) evidence.ComparisonOutcome {
	all, zone := map[vote]int{}, map[vote]int{}
	for _, w := range r.Witnesses {
		v := r.voteOf(w, q)
		if v == pending {
			v = assumed
		}
		if all[v]++; w.SameZone {
			zone[v]++
		}
	}
	shared := func(votes map[vote]int) bool { return votes[failed] > 0 && votes[failed] >= votes[passed] }
	switch {
	case shared(all) || shared(zone):
		return evidence.SharedFault
	case all[passed] > 0:
		return evidence.OwnFault
	}
	return evidence.NoAnswer
}

// settled gives the outcome once the pending witnesses cannot change it, and is empty until then.
func (r Round) settled(q evidence.Question) evidence.ComparisonOutcome {
	for _, path := range append(q.Test.Paths().Each(), q.Path) {
		one := q
		one.Path = path
		if outcome := r.outcomeIf(one, abstained); outcome != r.outcomeIf(one, passed) || outcome != r.outcomeIf(one, failed) {
			return ""
		}
	}
	return r.outcomeIf(q, abstained)
}

// pathsWith returns the paths of the question's test that have that outcome. One asking thus serves for all that fail.
func (r Round) pathsWith(q evidence.Question, outcome evidence.ComparisonOutcome) (paths evidence.Path) {
	for _, q.Path = range q.Test.Paths().Each() {
		if r.outcomeIf(q, abstained) == outcome {
			paths |= q.Path
		}
	}
	return paths
}
