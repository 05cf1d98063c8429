package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Timeline gathers the matches of one node's saved logs, in any order and in
// bounded memory, and then plays them through the engine.
type Timeline struct {
	settings *Settings
	// Each key's series are in order of time.
	series map[evidence.SeriesKey][]*evidence.Series
	// At limit, which grows to logmatch.MaxSeries, it tries to let series go.
	count, limit int
	// episodes hold what the series that have been let go came to.
	episodes []*episode
}

// NewTimeline returns an empty Timeline.
func NewTimeline(settings *Settings) *Timeline {
	return &Timeline{settings: settings, limit: 256, series: map[evidence.SeriesKey][]*evidence.Series{}}
}

// Add takes a match. An event can say that it was repeated, and over what time.
func (t *Timeline) Add(m evidence.Match, repeats int, over time.Duration) {
	if !m.Matters() {
		return
	}
	added := evidence.Series{Match: m, First: m.Time.Add(-over), Lines: 1, Tries: max(1, repeats), LastTry: m.Time}
	if m.Time.IsZero() {
		added.First, added.Time, added.LastTry = m.Time, m.Time.Add(over), m.Time.Add(over)
	}
	t.add(added)
}

func (t *Timeline) add(added evidence.Series) {
	if t.count >= t.limit {
		t.makeRoom()
	}
	gap, list := added.RetryGap(), t.series[added.Key()]
	at, _ := slices.BinarySearchFunc(list, added.First, func(s *evidence.Series, first time.Time) int {
		return s.Time.Add(gap).Compare(first)
	})
	if at == len(list) || list[at].First.Sub(added.Time) > gap {
		kept := added
		kept.Match = detach(added.Match)
		t.series[kept.Key()] = slices.Insert(list, at, &kept)
		t.count++
		return
	}
	join(list[at], &added)
	if at+1 < len(list) && list[at+1].First.Sub(list[at].Time) <= gap {
		join(list[at], list[at+1])
		t.series[list[at].Key()] = slices.Delete(list, at+1, at+2)
		t.count--
	}
}

// detach keeps no more of a line than a finding quotes.
func detach(m evidence.Match) evidence.Match {
	m.Text = text.Clip(m.Text, 500)
	m.Place = strings.Clone(m.Place)
	return logmatch.Detach(m)
}

// join adds other to s, which keeps the words and the place of its earliest line.
func join(s, other *evidence.Series) {
	const sameTry = 5 * time.Second
	conclusive, generic := s.Conclusive || other.Conclusive, s.Generic && other.Generic
	last := s.Time
	if other.Time.After(last) {
		last = other.Time
	}
	switch {
	case other.LastTry.Sub(s.LastTry) >= sameTry:
		s.Tries += other.Tries
		s.PreviousTry, s.LastTry = s.LastTry, other.LastTry
	case s.First.Sub(other.Time) >= sameTry:
		s.Tries += other.Tries
	default:
		s.Tries = max(s.Tries, other.Tries)
	}
	if other.First.Before(s.First) {
		s.First, s.Match = other.First, detach(other.Match)
	}
	s.Time, s.Conclusive, s.Generic = last, conclusive, generic
	s.Lines += other.Lines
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

// makeRoom concludes from the older half of the series, and lets them go. While
// those may still be under way it takes more room instead, as far as it may.
func (t *Timeline) makeRoom() {
	const ended = 15 * time.Minute
	all := t.all()
	if all[len(all)-1].Time.Sub(all[len(all)/2].Time) < ended && t.limit < logmatch.MaxSeries {
		t.limit *= 2
		return
	}
	t.episodes = t.replay(all, len(all)/2)
	clear(t.series)
	kept := all[len(all)/2:]
	for _, s := range kept {
		t.series[s.Key()] = append(t.series[s.Key()], s)
	}
	t.count = len(kept)
}

// replay looks at the node whenever a series ends, which is when the most is
// known of it. Only the first few series are counted into the episodes.
func (t *Timeline) replay(all []*evidence.Series, counted int) []*episode {
	// A look is worth its cost only once the picture can have changed.
	const step, mostLooks = 5 * time.Second, 256
	episodes := cloneEpisodes(t.episodes)
	var looked time.Time
	looks := 0
	for i, s := range all {
		if i+1 < len(all) {
			wait := step
			if looks > mostLooks {
				wait = s.RetryGap() / 2
			}
			next := all[i+1].Time
			if next.Equal(s.Time) || next.Sub(s.Time) < wait && s.Time.Sub(looked) < wait {
				continue
			}
		}
		looked = s.Time
		looks++
		e := evidence.Evidence{Now: s.Time, Log: evidence.Log{Known: true, Series: asAt(all, s.Time)}}
		_, d := judge(State{}, &e, t.settings)
		for _, finding := range d.Findings {
			episodes = addFinding(episodes, finding)
		}
	}
	for _, e := range episodes {
		e.count(all, counted)
	}
	return mergeEpisodes(episodes)
}

// asAt returns the series that were under way at a time, as they then stood, newest first.
func asAt(all []*evidence.Series, now time.Time) (log []evidence.Series) {
	for _, s := range slices.Backward(all) {
		if s.First.After(now) || now.Sub(s.Time) > s.RetryGap() {
			continue
		}
		then := *s
		if s.Time.After(now) {
			share := float64(now.Sub(s.First)) / float64(s.Time.Sub(s.First))
			then.Time, then.Tries = now, 1+int(share*float64(s.Tries-1))
		}
		log = append(log, then)
	}
	return log
}

// Absorb takes in another timeline of the same node.
func (t *Timeline) Absorb(other *Timeline) {
	t.episodes = append(t.episodes, other.episodes...)
	for _, s := range other.all() {
		t.add(*s)
	}
}
