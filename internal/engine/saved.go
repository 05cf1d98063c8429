package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Weight is what a finding does to the verdict on saved files.
type Weight int

// The weights.
const (
	Notice Weight = iota
	Doubt
	Problem
)

// Weight is Problem for a finding that would set a condition.
func (f Finding) Weight() Weight {
	switch {
	case f.Condition != "":
		return Problem
	case f.Reason == catalog.KubeletErrorsRecur && !f.FromRule:
		return Doubt // On a live node a measurement would have decided.
	}
	return f.result.Weight
}

const (
	// Every start of a kubelet, and every restart of an API server, is a short outage.
	// longOutage is a problem even if it has ended, and shortOutage only if it has not.
	longOutage, shortOutage = 5 * time.Minute, 2 * time.Minute
	// stackDump is for how long a dying kubelet may still print its stacks.
	stackDump = 2 * time.Second
)

// inSavedFiles is the detector of the problems that only saved files give.
func (s *search) inSavedFiles(sign catalog.Sign) (r result) {
	var lines []*evidence.Series
	for i := range s.Saved.Series {
		if line := &s.Saved.Series[i]; line.Reason == s.problem.Reason {
			lines = append(lines, line)
		}
	}
	switch {
	case sign.Saved == catalog.ReadyCondition && s.Saved.NotReady != nil:
		r = result{Outcome: present, Weight: Doubt, Evidence: []string{s.Saved.NotReady.Detail}, Basis: evidence.OnMeasurement}
		if s.ago(s.Saved.NotReady.Since) >= shortOutage {
			r.Weight = Problem
		}
	case lines == nil:
	case sign.Saved == catalog.Outage:
		return s.outage(lines, sign.Silence)
	case sign.Saved == catalog.LastLine && s.logEndsWithin(stackDump, lines[0].Time):
		return resultOf(lines, Doubt, "")
	case sign.Saved == catalog.LastingWording:
		return unknownErrors(lines)
	}
	return r
}

func resultOf(lines []*evidence.Series, weight Weight, detail string) (r result) {
	for _, line := range lines {
		r.addLine(line)
	}
	r.Weight, r.Detail = weight, detail
	return r
}

func (n *node) logEndsWithin(silence time.Duration, last time.Time) bool {
	return n.Saved.Whole && n.Saved.End.Sub(last) <= silence
}

// together merges series of any wording into one, and says how long that lasts.
func together(lines []*evidence.Series) (evidence.Series, time.Duration) {
	all := *lines[0]
	for _, line := range lines[1:] {
		all.Merge(*line)
	}
	return all, all.Time.Sub(all.First)
}

// outage weighs a stretch of lines by its length, and by whether the log ends before the kubelet would have told of it again.
func (s *search) outage(lines []*evidence.Series, silence time.Duration) result {
	all, lasted := together(lines)
	recovered, hasRecovered := s.Saved.Recovered[s.problem.Reason]
	open, detail := s.logEndsWithin(silence, all.Time) && (!hasRecovered || recovered.Before(all.Time)), ""
	if open {
		detail = "the log ends before that does"
	}
	switch {
	case all.Lines < enoughTries:
	case lasted >= longOutage, open && lasted >= shortOutage:
		return resultOf(lines, Problem, detail)
	case open && (lasted >= 10*time.Second || all.Lines >= 10):
		return resultOf(lines, Doubt, detail)
	case lasted >= shortOutage:
		return resultOf(lines, Notice, detail)
	}
	return result{}
}

// isBriefUnknownError reports whether a series is one of the many errors that a healthy kubelet logs too.
func isBriefUnknownError(s *evidence.Series) bool {
	return s.Reason == catalog.UnknownErrors && (s.Lines < 5 || s.Time.Sub(s.First) < 3*time.Minute)
}

// unknownErrors finds the wordings that last for several workloads, or else those that name no pod and last long.
// Each series is one workload's.
func unknownErrors(lines []*evidence.Series) result {
	const severalWorkloads, manyLines, long = 3, 30, 10 * time.Minute
	byWording := map[string][]*evidence.Series{}
	for _, line := range lines {
		if !isBriefUnknownError(line) {
			byWording[line.Cause] = append(byWording[line.Cause], line)
		}
	}
	var widespread, lasting []*evidence.Series
	for _, wording := range slices.Sorted(maps.Keys(byWording)) {
		same, workloads := byWording[wording], 0
		for _, line := range same {
			if line.Pod.Name != "" {
				workloads++
			}
		}
		if all, lasted := together(same); workloads >= severalWorkloads {
			widespread = append(widespread, same...)
		} else if workloads == 0 && all.Lines >= manyLines && lasted >= long {
			lasting = append(lasting, same...)
		}
	}
	if widespread != nil {
		return resultOf(widespread, Doubt, "several workloads have it")
	}
	return resultOf(lasting, Notice, "")
}

// accountsFor reports whether other is the cause of f, which is a problem that only saved files give.
func accountsFor(other, f Finding) bool {
	switch f.result.sign.Saved {
	case catalog.LastLine:
		return other.Weight() == Problem && f.Seen.Sub(other.Seen) <= stackDump
	case catalog.LastingWording:
		return other.Weight() == Problem && !other.Seen.Before(f.Since) && !f.Seen.Before(other.Since)
	default:
		// A cause that is slighter, or much shorter, leaves the outage unexplained.
		problem, _ := catalog.Describe(f.Reason)
		return slices.Contains(problem.Causes, other.Reason) && other.Weight() >= f.Weight() && other.Seen.Sub(other.Since) >= f.Seen.Sub(f.Since)/2
	}
}
