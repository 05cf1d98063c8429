package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A search looks for one problem in one tick. It changes nothing in the node, so the order of searches does not matter.
type search struct {
	*node
	problem *catalog.Problem
	// previous is the problem's last finding, if that still stands.
	previous *result
	// cleared is when an earlier agent set the problem's condition False, or zero.
	cleared time.Time
	// suspectedSince is when the problem was first suspected, or now.
	suspectedSince time.Time

	result result
	// standing means that no sign shows the problem now, and that nothing shows its recovery.
	standing bool
	// awaitsCanary means that the finding is held back until a canary has run.
	awaitsCanary bool
	// stopsCanary means that the canary is its victim, even if the finding is held back for the witnesses.
	stopsCanary bool
}

// searchAll runs the search for each problem that is not disabled, and returns those that may have found something.
// The fallbacks run last, on what the others have left.
func (n *node) searchAll(before State) []search {
	problems := catalog.Detectable()
	if n.Saved != nil {
		problems = catalog.DetectableInSavedFiles()
	}
	var searches []search
	s := new(search)
	for _, problem := range problems {
		if slices.Contains(n.Disabled, problem.Reason) {
			continue
		}
		*s = search{node: n, problem: problem, cleared: before.cleared[problem.Condition], suspectedSince: cmp.Or(before.suspected[problem.Reason], n.Now)}
		if previous, stands := before.standing[key{reason: problem.Reason}]; stands {
			s.previous = new(previous)
		}
		if !problem.Fallback {
			s.run()
		}
		// Most searches find nothing, and keeping them all would be most of a tick's garbage.
		if problem.Fallback || s.result.Outcome != absent || s.standing {
			searches = append(searches, *s)
		}
	}
	n.noteExplained(searches)
	for i := range searches {
		if searches[i].problem.Fallback {
			searches[i].run()
		}
	}
	return searches
}

// noteExplained records what the fallbacks must leave alone: the canary's failure, and errors that something accounts for.
func (n *node) noteExplained(searches []search) {
	found := slices.Clone(n.Disabled)
	for i := range searches {
		s := &searches[i]
		if s.result.Outcome == present || s.standing {
			found = append(found, s.problem.Reason)
		}
		n.canaryExplained = n.canaryExplained || s.stopsCanary
	}
	for _, line := range n.nodeErrors {
		if slices.Contains(found, line.Reason) || n.echoesAPod(line) || n.overloaded() && mayBeLoad(line) {
			n.progress.explained[line.Reason] = n.Now
		}
	}
}

func (s *search) run() {
	r := s.anySign()
	if r.Outcome == present {
		r.Basis, r.Brief = s.basisOf(r)
		s.addTests(&r)
		s.addLadder(&r)
		s.stopsCanary, s.awaitsCanary = hasCanary(r.Victims), s.shouldAwaitCanary(r)
		if s.awaitsCanary || s.shouldAwaitWitnesses(r) {
			r = result{Outcome: suspected}
		}
	}
	switch {
	case r.Outcome != present:
		s.standing = s.previous != nil && (r.Outcome != absent || !s.recovered())
	case s.previous != nil:
		// The lines of a measured fault go on for one retry after it is fixed.
		r.Since, r.Measured = s.previous.Since, r.Measured || s.previous.Measured
	}
	r.Since, r.Seen = cmp.Or(r.Since, s.suspectedSince), cmp.Or(r.Seen, s.Now)
	s.result = r
}

// addTests adds the canary's rate and the witnesses' answers. A new agent keeps the last rate until it has its own.
func (s *search) addTests(r *result) {
	r.Rate = evidence.Rate{}
	if r.Basis == evidence.OnCanary && !s.problem.HitsRunning {
		if r.Rate = s.progress.tests.of(r.Stage).rate(); r.Rate.Of == 0 && s.previous != nil {
			r.Rate = s.previous.Rate
		}
	}
	s.compare(r)
}

// anySign joins what the problem's signs show. The strongest gives the detail and the times, and the others add evidence and victims.
func (s *search) anySign() (joined result) {
	ruledOut, whyNot := s.fact(s.problem.Unless)
	if ruledOut {
		return result{}
	}
	var shown []result
	for _, sign := range s.problem.Signs {
		r := s.detect(sign)
		if joined.Outcome = max(joined.Outcome, r.Outcome); r.Outcome == present {
			r.sign = sign
			shown = append(shown, r)
		}
	}
	if shown == nil {
		return joined
	}
	slices.SortFunc(shown, func(a, b result) int { return compareSigns(a.sign, b.sign) })
	joined = shown[0]
	for _, r := range shown[1:] {
		joined.absorb(r)
	}
	if whyNot != "" {
		joined.Evidence = append(joined.Evidence, whyNot)
	}
	return joined
}

// compareSigns puts first the sign that says most about the cause.
func compareSigns(a, b catalog.Sign) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Errors, b.Errors), cmp.Compare(b.Stage, a.Stage),
		cmp.Compare(b.ConfirmedBy, a.ConfirmedBy), cmp.Compare(a.String(), b.String()))
}

// detect runs the sign's kind of detector.
func (s *search) detect(sign catalog.Sign) (r result) {
	if off, _ := s.fact(sign.Unless); off || sign.SavedOnly && !s.LogOnly() {
		return r
	}
	//exhaustive:enforce
	switch sign.Kind {
	case catalog.Measured:
		r = s.measured(sign)
	case catalog.PodsStuck:
		r = s.podsStuck(sign)
	case catalog.CanaryFails:
		r = s.canaryFails(sign)
	case catalog.PathsFail:
		r = s.pathsFail(sign)
	case catalog.ProbesFail:
		r = s.probesFail(sign)
	case catalog.Counted:
		r = s.counted(sign)
	case catalog.LineRecurs:
		r = s.lineRecurs(sign)
	case catalog.InSavedFiles:
		r = s.inSavedFiles(sign)
	case catalog.InObjects: // Only judgeObject has an object to look at.
	}
	if confirmed, how := s.fact(sign.ConfirmedBy); confirmed && r.Outcome == present {
		r.Basis = evidence.OnMeasurement
		if how != "" {
			r.Detail, r.Evidence = how, append(r.Evidence[:1], how)
		}
	}
	return r
}
