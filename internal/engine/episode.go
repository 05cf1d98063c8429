package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

const (
	// MaxEpisodePods is the most pods that an Episode names.
	MaxEpisodePods = 200
	// MaxEpisodes is the most that are kept of one reason. Beyond it the oldest become one.
	MaxEpisodes   = 50
	episodeQuotes = 3
)

// An Episode is a finding for a stretch of a saved log.
type Episode struct {
	Finding
	// First and Last are zero if no line told the time.
	First, Last time.Time
	Lines       int
	// Matches are the lines that Evidence quotes.
	Matches []evidence.Match
}

// An episode is an Episode that can still grow.
type episode struct {
	reason catalog.Reason
	// linesOf is the reason of the lines that it rests on, which is seldom another.
	linesOf     catalog.Reason
	first, last time.Time
	gap         time.Duration
	detail      string
	atStart     bool
	lines       int
	quotes      []evidence.Match
	pods        map[kubeletlog.Pod]bool
}

// Episodes returns what the lines show, in order of time.
func (t *Timeline) Episodes() (found []Episode) {
	var all []Episode
	for _, e := range t.replay(t.all(), t.count) {
		all = append(all, e.finish())
	}
	for _, e := range all {
		var meanwhile []Finding
		for _, other := range all {
			if other.First.Sub(e.Last) < time.Minute && e.First.Sub(other.Last) < time.Minute {
				meanwhile = append(meanwhile, other.Finding)
			}
		}
		var keep bool
		if e.Finding, keep = explain(e.Finding, meanwhile); keep {
			found = append(found, e)
		}
	}
	slices.SortStableFunc(found, func(a, b Episode) int { return a.First.Compare(b.First) })
	return found
}

func (e *episode) finish() Episode {
	r := result{Detail: e.detail, AtStart: e.atStart, Since: e.first, Seen: e.last}
	for _, m := range e.quotes {
		r.Evidence = append(r.Evidence, text.Quote(m.Text))
	}
	// Some lines name a pod by its UID alone, and some leave out its namespace.
	named := map[string]bool{}
	for pod := range e.pods {
		named[pod.UID] = named[pod.UID] || pod.Namespace != "" && pod.UID != ""
	}
	for pod := range e.pods {
		if pod.Namespace != "" || !named[pod.UID] {
			r.Victims = append(r.Victims, VictimOf(LoggedPod(pod)))
		}
	}
	problem, _ := catalog.Describe(e.reason)
	done := Episode{Finding: newFinding(problem, r), First: e.first, Last: e.last, Lines: e.lines, Matches: e.quotes}
	// These are for the engine and the remedies, and are most of a finding's memory.
	done.Victims, done.result = nil, result{}
	if e.first.IsZero() {
		done.Last = e.first
	}
	return done
}

func (e *episode) overlaps(first, last time.Time) bool {
	return first.Sub(e.last) <= e.gap && e.first.Sub(last) <= e.gap
}

func (e *episode) widen(first, last time.Time) {
	if first.Before(e.first) {
		e.first = first
	}
	if last.After(e.last) {
		e.last = last
	}
}

// episodeGap is the silence that parts two episodes.
func episodeGap(s *evidence.Series) time.Duration {
	if s.Frequent {
		return s.RetryGap()
	}
	return max(s.RetryGap(), 6*time.Minute)
}

func addFinding(episodes []*episode, f Finding) []*episode {
	for _, s := range f.result.Series {
		at := slices.IndexFunc(episodes, func(e *episode) bool {
			return e.reason == f.Reason && e.linesOf == s.Reason && e.overlaps(s.First, s.Time)
		})
		if at < 0 {
			at = len(episodes)
			episodes = append(episodes, &episode{
				reason: f.Reason, linesOf: s.Reason, first: s.First, last: s.Time,
				detail: f.result.Detail, atStart: f.result.AtStart, pods: map[kubeletlog.Pod]bool{},
			})
		}
		e := episodes[at]
		e.widen(s.First, s.Time)
		e.gap = max(e.gap, episodeGap(&s))
		e.detail = cmp.Or(e.detail, f.result.Detail)
		e.atStart = e.atStart && f.result.AtStart
	}
	return episodes
}

// count takes in the lines of its reason from around its time, since a pod that
// failed too briefly to prove the fault was still its victim.
func (e *episode) count(all []*evidence.Series, counted int) {
	ownFault := map[string]bool{}
	for _, s := range all {
		// Where the episode rests on an excuse that was withdrawn, the pods that had it are its victims.
		if s.BreaksItself() && s.Reason != e.linesOf {
			ownFault[s.Pod.UID], ownFault[s.Pod.Namespace+"/"+s.Pod.Name] = s.Pod.UID != "", s.Pod.Name != ""
		}
	}
	mine := slices.DeleteFunc(slices.Clone(all[:counted]), func(s *evidence.Series) bool {
		return s.Reason != e.linesOf || s.Scope != evidence.NodeScope && s.Needs == 0 || !e.overlaps(s.First, s.Time)
	})
	slices.SortFunc(mine, func(a, b *evidence.Series) int { return compareSeries(a.First, b.First, a, b) })
	for _, s := range mine {
		e.widen(s.First, s.Time)
		e.lines += s.Lines
		if !ownFault[s.Pod.UID] && !ownFault[s.Pod.Namespace+"/"+s.Pod.Name] {
			e.quote(s.Match)
			e.addPod(s.Pod)
		}
	}
}

// compareSeries orders by two times, and the same way at every run where they are equal.
func compareSeries(timeOfA, timeOfB time.Time, a, b *evidence.Series) int {
	return cmp.Or(timeOfA.Compare(timeOfB), cmp.Compare(a.Pod.Name, b.Pod.Name),
		cmp.Compare(a.Pod.UID, b.Pod.UID), cmp.Compare(a.Text, b.Text))
}

func (e *episode) quote(m evidence.Match) {
	known := slices.ContainsFunc(e.quotes, func(other evidence.Match) bool { return text.Quote(other.Text) == text.Quote(m.Text) })
	if len(e.quotes) < episodeQuotes && !known {
		e.quotes = append(e.quotes, m)
	}
}

func (e *episode) addPod(pod kubeletlog.Pod) {
	if pod != (kubeletlog.Pod{}) && len(e.pods) < MaxEpisodePods {
		e.pods[pod] = true
	}
}

func cloneEpisodes(episodes []*episode) (clones []*episode) {
	for _, e := range episodes {
		clone := *e
		clone.quotes, clone.pods = slices.Clone(e.quotes), maps.Clone(e.pods)
		clones = append(clones, &clone)
	}
	return clones
}

// mergeEpisodes joins those of one reason that have grown together, and the
// oldest of a reason that has too many.
func mergeEpisodes(episodes []*episode) (merged []*episode) {
	slices.SortStableFunc(episodes, func(a, b *episode) int { return a.first.Compare(b.first) })
	left, latest := map[catalog.Reason]int{}, map[catalog.Reason]*episode{}
	for _, e := range episodes {
		left[e.reason]++
	}
	for _, e := range episodes {
		before := latest[e.reason]
		if before == nil || !before.overlaps(e.first, e.last) && left[e.reason] <= MaxEpisodes {
			latest[e.reason] = e
			merged = append(merged, e)
			continue
		}
		left[e.reason]--
		before.widen(e.first, e.last)
		before.lines += e.lines
		for _, m := range e.quotes {
			before.quote(m)
		}
		for pod := range e.pods {
			before.addPod(pod)
		}
	}
	return merged
}
