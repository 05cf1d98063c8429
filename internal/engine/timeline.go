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

// A Timeline gathers the matches of one node's saved logs, in any order, and plays them through Step.
// It keeps only the series around the time that is being read, and episodes of the rest.
type Timeline struct {
	settings *Settings
	// Each key's series are in order of time.
	series map[evidence.SeriesKey][]*evidence.Series
	// count is the number of series. When it reaches limit, those that have ended become episodes.
	count, limit int
	episodes     []*episode
	// judged holds the ends at which Step has already run, while it still had the series that are now let go.
	judged map[*evidence.Series]time.Time
	// Of the lines that end the kubelet, and of those that end each outage, only the last matters.
	death     *evidence.Match
	recovered map[catalog.Reason]time.Time
	// lastLines holds the time of each reason's last line. With life it tells which episodes have ended.
	lastLines map[catalog.Reason]time.Time
	life      lifeSigns
}

// leastLimit spares most logs any conclusion before all their files have been read.
const leastLimit = 256

// NewTimeline returns an empty Timeline.
func NewTimeline(settings *Settings) *Timeline {
	return &Timeline{
		settings: settings, limit: leastLimit,
		series: map[evidence.SeriesKey][]*evidence.Series{}, recovered: map[catalog.Reason]time.Time{}, lastLines: map[catalog.Reason]time.Time{},
	}
}

// Add takes a match. An event can say that it was repeated, and over what time.
// place is asked for the match's Place only if that is kept, as few are.
func (t *Timeline) Add(m evidence.Match, repeats int, over time.Duration, place func() string) {
	switch {
	case !m.Matters():
	case m.Reason == catalog.KubeletDied:
		if t.death == nil || m.Time.After(t.death.Time) {
			t.death = new(detach(m, place))
		}
	case m.Scope == evidence.SavedScope && m.Cause == evidence.Recovery:
		t.addRecovery(m.Reason, m.Time)
	default:
		added := evidence.SeriesOf(m)
		added.First, added.Tries = m.Time.Add(-over), max(1, repeats)
		if m.Time.IsZero() {
			added.First, added.Time, added.LastTry = m.Time, m.Time.Add(over), m.Time.Add(over)
		}
		if t.count >= t.limit {
			t.makeRoom(m.Time)
		}
		t.add(&added, place)
	}
}

func (t *Timeline) addRecovery(reason catalog.Reason, at time.Time) {
	if last, known := t.recovered[reason]; !known || at.After(last) {
		t.recovered[reason] = at
	}
}

func (t *Timeline) noteLastLine(reason catalog.Reason, at time.Time) {
	if at.After(t.lastLines[reason]) {
		t.lastLines[reason] = at
	}
}

// Absorb takes in another timeline of the same node.
func (t *Timeline) Absorb(other *Timeline) {
	t.episodes = append(t.episodes, other.episodes...)
	t.life.absorb(&other.life)
	for reason, at := range other.lastLines {
		t.noteLastLine(reason, at)
	}
	for _, s := range other.all() {
		t.add(s, nil)
	}
	for reason, at := range other.recovered {
		t.addRecovery(reason, at)
	}
	if other.death != nil {
		t.Add(*other.death, 1, 0, nil)
	}
}

// keyOf joins an unknown error's lines by workload, since each pod of a Job may have it only once.
func keyOf(s *evidence.Series) evidence.SeriesKey {
	key := s.Key()
	if s.Reason == catalog.UnknownErrors && s.Pod.Name != "" {
		key.Pod = kubeletlog.Pod{Name: evidence.OwnerByName(s.Pod.Namespace, s.Pod.Name)}
	}
	return key
}

func (t *Timeline) add(added *evidence.Series, place func() string) {
	gap, list := added.RetryGap(), t.series[keyOf(added)]
	at, _ := slices.BinarySearchFunc(list, added.First, func(s *evidence.Series, first time.Time) int {
		return s.Time.Add(gap).Compare(first)
	})
	if at == len(list) || list[at].First.Sub(added.Time) > gap {
		kept := new(*added)
		kept.Match = detach(added.Match, place)
		t.series[keyOf(kept)] = slices.Insert(list, at, kept)
		t.count++
		return
	}
	s := list[at]
	if added.First.Before(s.First) {
		// A report quotes the earliest line.
		added.Match = detach(added.Match, place)
		*s, *added = *added, *s
	}
	s.Merge(*added)
	if at+1 < len(list) && list[at+1].First.Sub(s.Time) <= gap {
		s.Merge(*list[at+1])
		t.series[keyOf(s)] = slices.Delete(list, at+1, at+2)
		t.count--
	}
}

// detach keeps no more of a line than a finding quotes. With no place, the match keeps its own.
func detach(m evidence.Match, place func() string) evidence.Match {
	if place != nil {
		m.Place = place()
	}
	m.Text = text.Clip(m.Text, 500)
	return logmatch.Detach(m)
}

// all returns the series by the time of their last lines.
func (t *Timeline) all() []*evidence.Series {
	all := make([]*evidence.Series, 0, t.count)
	for _, list := range t.series {
		all = append(all, list...)
	}
	slices.SortFunc(all, func(a, b *evidence.Series) int { return compareSeries(a.Time, b.Time, a, b) })
	return all
}

// compareSeries orders by two times, and the same way at every run where they are equal.
func compareSeries(timeOfA, timeOfB time.Time, a, b *evidence.Series) int {
	if order := timeOfA.Compare(timeOfB); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Pod.Name, b.Pod.Name), cmp.Compare(a.Pod.UID, b.Pod.UID), cmp.Compare(a.Text, b.Text),
		cmp.Compare(a.Reason, b.Reason))
}

// makeRoom turns the series that are far from the time being read into episodes, and lets them go.
// The next call waits until the rest have doubled, so the cost for each series is constant.
func (t *Timeline) makeRoom(reading time.Time) {
	// A series that is far has ended, whatever its pace. Those that end a little nearer are judged
	// too, since they may confirm a fault whose first victims are far.
	const far, nearer = 15 * time.Minute, 12 * time.Minute
	all := t.all()
	due := func(s *evidence.Series) bool { return reading.Sub(s.Time).Abs() > nearer }
	ended := func(s *evidence.Series) bool {
		return !isOutage(s) && (reading.Sub(s.Time) > far || s.First.Sub(reading) > far)
	}
	if slices.ContainsFunc(all, ended) {
		t.replay(all, evidence.Saved{}, due, ended)
		all = slices.DeleteFunc(all, ended)
		clear(t.series)
		t.judged = map[*evidence.Series]time.Time{}
		for _, s := range all {
			t.series[keyOf(s)] = append(t.series[keyOf(s)], s)
			if due(s) {
				t.judged[s] = s.Time
			}
		}
	}
	t.count, t.limit = len(all), max(leastLimit, 2*len(all))
}

// isOutage reports whether a series is kept to the end, and judged again then. Outages are few, and one may
// go on in another file or last to the end of the log.
func isOutage(s *evidence.Series) bool {
	return s.Scope == evidence.SavedScope && s.Reason != catalog.UnknownErrors
}

// Episodes returns what the lines show, in order of time. end is the time of the kubelet's last line.
// Nothing may be added after it.
func (t *Timeline) Episodes(end time.Time) (found []Episode) {
	if t.death != nil {
		t.add(new(evidence.SeriesOf(*t.death)), nil)
	}
	maps.DeleteFunc(t.judged, func(s *evidence.Series, _ time.Time) bool { return isOutage(s) })
	every := func(*evidence.Series) bool { return true }
	t.replay(t.all(), evidence.Saved{Recovered: t.recovered, Whole: true, End: end}, every, every)
	next := map[catalog.Reason]time.Time{}
	for _, e := range slices.Backward(worstUnknownErrors(mergeEpisodes(t.episodes, true))) {
		if !e.hidden {
			done := e.finish()
			done.Ending = t.endingOf(e, done.Finding, next[e.reason])
			found = append(found, done)
		}
		next[e.reason] = e.first
	}
	slices.Reverse(found)
	t.series, t.episodes, t.judged, t.life = nil, nil, nil, lifeSigns{}
	return found
}

// replay runs Step soon after each due series ends, which is when the most is known of it, and adds the counted
// ones to the episodes. No state is carried, since a saved log cannot show the recovery that would clear a finding.
//
// A series is in one Step for each few seconds that it lasts, however many others there are. So the cost is linear.
func (t *Timeline) replay(all []*evidence.Series, saved evidence.Saved, due, counted func(*evidence.Series) bool) {
	// The longer pause is for a crowded window. It is under the shortest RetryGap, so each is still seen as ongoing.
	const pause, longPause = 5 * time.Second, 20 * time.Second
	for _, s := range all {
		t.noteLastLine(s.Reason, s.Time)
	}
	all = slices.DeleteFunc(slices.Clone(all), isBriefUnknownError)
	w := newWindow(all)
	ends := slices.DeleteFunc(slices.Clone(all), func(s *evidence.Series) bool {
		end, judged := t.judged[s]
		return !due(s) || judged && end.Equal(s.Time)
	})
	for len(ends) > 0 {
		wait := pause
		if w.crowded() {
			wait = longPause
		}
		now := ends[0].Time
		for latest := now.Add(wait); len(ends) > 0 && ends[0].Time.Before(latest); ends = ends[1:] {
			now = ends[0].Time
		}
		e := evidence.Evidence{Now: now, Log: evidence.Log{Known: true}, Saved: &saved}
		e.Log.Series, saved.Series = w.moveTo(now)
		_, d := Step(State{}, e, *t.settings)
		for _, f := range d.Findings {
			t.addFinding(f, false)
		}
		for _, f := range d.Hidden {
			t.addFinding(f, true)
		}
	}
	t.countLines(all, counted)
}

// A window moves forward in time over some series, and holds those that are under way.
type window struct {
	// all is in order of their last lines. The other lists hold indexes into it.
	all []*evidence.Series
	// ahead holds those that have not begun, the earliest first.
	ahead, open []int
	// log is reused from one time to the next.
	log []evidence.Series
}

func newWindow(all []*evidence.Series) *window {
	w := &window{all: all, ahead: make([]int, len(all))}
	for i := range w.ahead {
		w.ahead[i] = i
	}
	slices.SortFunc(w.ahead, func(a, b int) int { return all[a].First.Compare(all[b].First) })
	return w
}

// crowded reports whether more series are under way than a node usually has pods.
func (w *window) crowded() bool { return len(w.open) > 100 }

// moveTo returns the series that are under way at a time, newest first. Those of log are as they then stood.
func (w *window) moveTo(now time.Time) (log, saved []evidence.Series) {
	for ; len(w.ahead) > 0 && !w.all[w.ahead[0]].First.After(now); w.ahead = w.ahead[1:] {
		w.open = append(w.open, w.ahead[0])
	}
	w.open = slices.DeleteFunc(w.open, func(i int) bool { return now.Sub(w.all[i].Time) > w.all[i].RetryGap() })
	slices.Sort(w.open)
	w.log = w.log[:0]
	for _, i := range slices.Backward(w.open) {
		// In a flood, the pods that have stopped failing would be most of each Step.
		if w.crowded() && w.all[i].Pod.UID != "" && !w.all[i].Ongoing(now) {
			continue
		}
		s := *w.all[i]
		if s.Scope == evidence.SavedScope {
			saved = append(saved, s)
			continue
		}
		if s.Time.After(now) {
			share := float64(now.Sub(s.First)) / float64(s.Time.Sub(s.First))
			s.Time, s.Tries = now, 1+int(share*float64(s.Tries-1))
		}
		w.log = append(w.log, s)
	}
	return w.log, saved
}
