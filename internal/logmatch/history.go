package logmatch

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// maxSeries is the most that a History keeps.
	maxSeries = 2048
	maxStarts = 32
	// forgetAfter is longer than any detector looks back.
	forgetAfter = 30 * time.Minute
)

// A History keeps, in bounded memory, what the kubelet's present run and the
// host have said. The zero value is ready.
type History struct {
	run    string
	starts []time.Time
	fatal  *evidence.Match
	series map[evidence.SeriesKey]*evidence.Series
}

// Enter says which run of the kubelet the next matches are from, and reports
// whether that is a new one.
func (h *History) Enter(run string, at time.Time) bool {
	if run == h.run {
		return false
	}
	h.run = run
	h.starts = append(h.starts[max(0, len(h.starts)-maxStarts):], at)
	maps.DeleteFunc(h.series, func(key evidence.SeriesKey, _ *evidence.Series) bool { return !key.Stage.In(evidence.HostStages) })
	return true
}

// Add takes a match, and reports whether it starts a series or is a new try. It keeps none of the line's bytes.
func (h *History) Add(m evidence.Match) bool {
	if !m.Matters() {
		return false
	}
	m = clip(m)
	known := h.series[m.Key()]
	// A clock that was set back starts a new series too.
	goesOn := known != nil && m.Time.Sub(known.Time).Abs() <= m.RetryGap()
	if goesOn {
		// The series has its own copy of the key.
		m.Text, m.Cause, m.Pod = strings.Clone(m.Text), known.Cause, known.Pod
	} else {
		h.makeRoom()
		m = clone(m)
	}
	if m.Stage == evidence.StageKubeletStart {
		h.fatal = new(m)
	}
	added := evidence.SeriesOf(m)
	if !goesOn {
		h.series[m.Key()] = new(added)
		return true
	}
	added.Merge(*known)
	newTry := added.Tries > known.Tries
	*known = added
	return newTry
}

// Detach copies what a match keeps out of its line, which may be long.
func Detach(m evidence.Match) evidence.Match { return clone(clip(m)) }

func clone(m evidence.Match) evidence.Match {
	for _, s := range [...]*string{&m.Text, &m.Cause, &m.Pod.Namespace, &m.Pod.Name, &m.Pod.UID} {
		*s = strings.Clone(*s)
	}
	return m
}

func clip(m evidence.Match) evidence.Match {
	const longestName = 253
	m.Text = text.Clip(m.Text, 2000)
	m.Trusted = min(m.Trusted, len(m.Text))
	for _, name := range [...]*string{&m.Cause, &m.Pod.Namespace, &m.Pod.Name, &m.Pod.UID} {
		*name = text.Clip(*name, longestName)
	}
	return m
}

// makeRoom drops the older half of the reason that has the most series, so that
// a flood of one reason cannot hide another.
func (h *History) makeRoom() {
	if h.series == nil {
		h.series = map[evidence.SeriesKey]*evidence.Series{}
	}
	if len(h.series) < maxSeries {
		return
	}
	times := map[evidence.Reason][]time.Time{}
	var largest evidence.Reason
	for key, series := range h.series {
		times[key.Reason] = append(times[key.Reason], series.Time)
		if len(times[key.Reason]) > len(times[largest]) {
			largest = key.Reason
		}
	}
	slices.SortFunc(times[largest], time.Time.Compare)
	median := times[largest][len(times[largest])/2]
	maps.DeleteFunc(h.series, func(key evidence.SeriesKey, series *evidence.Series) bool {
		return key.Reason == largest && !series.Time.After(median)
	})
}

// Fill copies the history into log, and forgets series that ended long ago.
func (h *History) Fill(log *evidence.Log, now time.Time) {
	maps.DeleteFunc(h.series, func(_ evidence.SeriesKey, series *evidence.Series) bool { return now.Sub(series.Time) > forgetAfter })
	log.Starts = slices.Clone(h.starts)
	log.Fatal = h.fatal
	log.Series = make([]evidence.Series, 0, len(h.series))
	for _, series := range h.series {
		log.Series = append(log.Series, *series)
	}
	slices.SortFunc(log.Series, func(a, b evidence.Series) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Pod.UID, b.Pod.UID), cmp.Compare(a.Reason, b.Reason))
	})
}
