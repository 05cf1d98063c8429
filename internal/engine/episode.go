package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

const (
	// maxEpisodePods is the most pods that an Episode names.
	maxEpisodePods = 200
	// maxEpisodes is the most that are kept of one reason. Beyond it the oldest become one.
	maxEpisodes   = 50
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
	Ending  Ending
}

// An episode gathers what successive Steps found of one problem.
type episode struct {
	reason      catalog.Reason
	kind        lineKind
	first, last time.Time
	// gap is the silence that parts it from the next.
	gap     time.Duration
	detail  string
	atStart bool
	// stages are those of its lines. frequent means that some of them come every few seconds while it lasts.
	stages   evidence.Stage
	frequent bool
	weight   Weight
	// cause is the first that a Step named for it, and hidden means that a Step left it out for its cause.
	cause  namedCause
	hidden bool

	lines  int
	quotes []evidence.Match
	pods   map[kubeletlog.Pod]bool
}

// A namedCause is the problem of which an episode is a symptom, with the advice that its finding had.
type namedCause struct {
	reason catalog.Reason
	advice string
}

// A lineKind says which lines an episode rests on. Their reason is seldom another than the episode's.
type lineKind struct {
	reason catalog.Reason
	// wording tells unknown errors apart, and the ways in which probes fail.
	wording string
}

func kindOf(s *evidence.Series) lineKind {
	if s.Reason == catalog.UnknownErrors || s.Reason == logmatch.ProbeFailing {
		return lineKind{s.Reason, s.Cause}
	}
	return lineKind{reason: s.Reason}
}

func (e *episode) finish() Episode {
	r := result{Detail: e.detail, AtStart: e.atStart, Since: e.first, Seen: e.last}
	for _, m := range e.quotes {
		r.Evidence, r.Stage = append(r.Evidence, text.Quote(m.Text)), m.Stage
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
	if cause, known := catalog.Describe(e.cause.reason); known {
		done.nameCause(cause, e.cause.advice)
	}
	// No report reads the victims, and they are most of a finding's memory.
	done.Victims, done.result = nil, result{Weight: e.weight}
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

// absorb adds a later part of the same episode. The heavier part has the say on what it is.
func (e *episode) absorb(other *episode) {
	e.widen(other.first, other.last)
	e.gap, e.lines = max(e.gap, other.gap), e.lines+other.lines
	switch {
	case other.weight > e.weight:
		e.weight, e.detail, e.cause, e.hidden = other.weight, other.detail, other.cause, other.hidden
	case other.weight == e.weight:
		e.detail, e.cause, e.hidden = cmp.Or(e.detail, other.detail), cmp.Or(e.cause, other.cause), e.hidden || other.hidden
	}
	e.atStart, e.stages, e.frequent = e.atStart && other.atStart, e.stages|other.stages, e.frequent || other.frequent
	for _, m := range other.quotes {
		e.addQuote(m)
	}
	for _, pod := range slices.SortedFunc(maps.Keys(other.pods), comparePods) {
		e.addPod(pod)
	}
}

func comparePods(a, b kubeletlog.Pod) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

func (e *episode) addQuote(m evidence.Match) {
	if len(e.quotes) == episodeQuotes {
		return
	}
	quoted := text.Quote(m.Text)
	if !slices.ContainsFunc(e.quotes, func(other evidence.Match) bool { return text.Quote(other.Text) == quoted }) {
		e.quotes = append(e.quotes, m)
	}
}

func (e *episode) addPod(pod kubeletlog.Pod) {
	if pod != (kubeletlog.Pod{}) && len(e.pods) < maxEpisodePods {
		e.pods[pod] = true
	}
}

// addFinding adds each series that a finding rests on to the episode around it, or starts one.
func (t *Timeline) addFinding(f Finding, hidden bool) {
	var e *episode
	var cause namedCause
	if f.Cause != "" {
		cause = namedCause{f.Cause, f.Advice}
	}
	for _, s := range f.result.Series {
		part := episode{
			reason: f.Reason, kind: kindOf(s), first: s.First, last: s.Time, gap: s.RetryGap(),
			detail: f.result.Detail, atStart: f.result.AtStart, weight: f.Weight(), cause: cause, hidden: hidden,
			stages: s.Stage, frequent: s.Frequent && s.Pod == kubeletlog.Pod{} || f.result.sign.Saved == catalog.Outage,
		}
		if !s.Frequent && s.Scope != evidence.SavedScope {
			part.gap = max(part.gap, 6*time.Minute)
		}
		fits := func(e *episode) bool {
			return e.reason == f.Reason && e.kind == part.kind && e.overlaps(s.First, s.Time)
		}
		if e == nil || !fits(e) {
			at := slices.IndexFunc(t.episodes, fits)
			if at < 0 {
				at, t.episodes = len(t.episodes), append(t.episodes, new(part))
				t.episodes[at].pods = map[kubeletlog.Pod]bool{}
			}
			e = t.episodes[at]
		}
		e.absorb(&part)
	}
}

// countLines gives each episode the counted lines of its kind from around its time, since a pod that
// failed too briefly to prove the fault was still its victim.
func (t *Timeline) countLines(all []*evidence.Series, counted func(*evidence.Series) bool) {
	byKind := map[lineKind][]*evidence.Series{}
	// ownFaults holds why a pod breaks itself, under its UID and under its name.
	ownFaults := map[kubeletlog.Pod][]catalog.Reason{}
	for _, s := range all {
		if counted(s) && (s.Scope != evidence.WorkloadScope || s.Needs != 0 || s.Reason == logmatch.ProbeFailing) {
			byKind[kindOf(s)] = append(byKind[kindOf(s)], s)
		}
		for _, name := range namesOf(s.Pod) {
			if s.BreaksItself() && name != (kubeletlog.Pod{}) && !slices.Contains(ownFaults[name], s.Reason) {
				ownFaults[name] = append(ownFaults[name], s.Reason)
			}
		}
	}
	for _, list := range byKind {
		slices.SortFunc(list, func(a, b *evidence.Series) int { return compareSeries(a.First, b.First, a, b) })
	}
	t.episodes = mergeEpisodes(t.episodes, false)
	for _, e := range t.episodes {
		// Where the episode rests on an excuse that was withdrawn, the pods that had it are its victims.
		isOther := func(reason catalog.Reason) bool { return reason != e.kind.reason }
		found := *e
		for _, s := range byKind[e.kind] {
			if !found.overlaps(s.First, s.Time) {
				continue
			}
			e.widen(s.First, s.Time)
			e.lines += s.Lines
			if names := namesOf(s.Pod); !slices.ContainsFunc(ownFaults[names[0]], isOther) && !slices.ContainsFunc(ownFaults[names[1]], isOther) {
				e.addQuote(s.Match)
				e.addPod(s.Pod)
			}
		}
	}
}

// namesOf gives the two ways in which a line can name the pod.
func namesOf(pod kubeletlog.Pod) [2]kubeletlog.Pod {
	return [...]kubeletlog.Pod{{UID: pod.UID}, {Namespace: pod.Namespace, Name: pod.Name}}
}

// mergeEpisodes joins those of one problem that have grown together, and the oldest of a problem that has too many.
// With acrossKinds it also joins those that rest on lines of different reasons.
func mergeEpisodes(episodes []*episode, acrossKinds bool) (merged []*episode) {
	type key struct {
		reason catalog.Reason
		kind   lineKind
	}
	keyOf := func(e *episode) key {
		if acrossKinds {
			return key{e.reason, lineKind{wording: e.kind.wording}}
		}
		return key{e.reason, e.kind}
	}
	slices.SortStableFunc(episodes, func(a, b *episode) int { return a.first.Compare(b.first) })
	left, latest := map[key]int{}, map[key]*episode{}
	for _, e := range episodes {
		left[keyOf(e)]++
	}
	for _, e := range episodes {
		k := keyOf(e)
		if before := latest[k]; before != nil && (before.overlaps(e.first, e.last) || left[k] > maxEpisodes) {
			left[k]--
			before.absorb(e)
			continue
		}
		latest[k], merged = e, append(merged, e)
	}
	return merged
}

// worstUnknownErrors drops all but the few worst episodes of unknown errors.
func worstUnknownErrors(episodes []*episode) []*episode {
	const most = 3
	unknown := slices.DeleteFunc(slices.Clone(episodes), func(e *episode) bool { return e.reason != catalog.UnknownErrors || e.hidden })
	slices.SortStableFunc(unknown, func(a, b *episode) int { return cmp.Or(cmp.Compare(b.weight, a.weight), b.lines-a.lines) })
	worst := unknown[:min(len(unknown), most)]
	return slices.DeleteFunc(episodes, func(e *episode) bool { return e.reason == catalog.UnknownErrors && !slices.Contains(worst, e) })
}
