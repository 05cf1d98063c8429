package diagnose

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A Trail is an unbroken series of sightings of one reason, for one pod or none.
type Trail struct {
	// Sighting is the latest.
	Sighting
	First time.Time
	// Retries counts the sightings that were true attempts of the kubelet's, and
	// Previous is the time of the last but one.
	Retries         int
	Previous, Retry time.Time
}

type trailKey struct {
	reason Reason
	stage  Stage
	cause  string
	pod    kubeletlog.Pod
}

const (
	maxTrails = 2048
	maxStarts = 32
)

// A Tally keeps, in bounded memory, what the kubelet's present run has said.
// The zero value is ready.
type Tally struct {
	run    string
	starts []time.Time
	fatal  *Sighting
	trails map[trailKey]*Trail
}

// Enter says which run of the kubelet the next sightings are from, and reports
// whether that is a new one.
func (t *Tally) Enter(run string, at time.Time) bool {
	if run == t.run {
		return false
	}
	t.run, t.trails = run, nil
	t.starts = append(t.starts[max(0, len(t.starts)-maxStarts):], at)
	return true
}

// Add takes a sighting, and reports whether it starts a trail or is a retry.
func (t *Tally) Add(s Sighting) bool {
	// A workload's own failure matters only where it could pass for the node's.
	if s.Scope != NodeScope && !s.BreaksItself() {
		return false
	}
	s.Text = strings.Clone(text.Clip(s.Text, 2000))
	s.Pod = kubeletlog.Pod{Namespace: own(s.Pod.Namespace), Name: own(s.Pod.Name), UID: own(s.Pod.UID)}
	if s.Stage == AtStart {
		t.fatal = &s
	}
	key := trailKey{s.Reason, s.Stage, s.Cause, s.Pod}
	trail := t.trails[key]
	if trail == nil || s.Time.Sub(trail.Time) > quietOf(s) {
		t.makeRoom()
		trail = &Trail{First: s.Time}
		t.trails[key] = trail
	}
	news := trail.First.Equal(s.Time)
	if !s.Doubtful && s.Time.Sub(trail.Retry) >= 5*time.Second {
		trail.Retries, trail.Previous, trail.Retry, news = trail.Retries+1, trail.Retry, s.Time, true
	}
	trail.Sighting = s
	return news
}

// own copies a name out of its line, which may be long.
func own(name string) string { return strings.Clone(text.Clip(name, 253)) }

func quietOf(s Sighting) time.Duration {
	switch {
	case s.Pod == kubeletlog.Pod{}:
		return logQuiet
	case s.Stage == AtContainer:
		return backOffQuiet
	default:
		return retryQuiet
	}
}

func (t *Tally) makeRoom() {
	if t.trails == nil {
		t.trails = map[trailKey]*Trail{}
	}
	if len(t.trails) < maxTrails {
		return
	}
	// The commonest reason pays, so that a flood of one cannot hide another.
	counts := map[Reason]int{}
	var commonest Reason
	for key := range t.trails {
		if counts[key.reason]++; counts[key.reason] > counts[commonest] {
			commonest = key.reason
		}
	}
	var times []time.Time
	for key, trail := range t.trails {
		if key.reason == commonest {
			times = append(times, trail.Time)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	maps.DeleteFunc(t.trails, func(key trailKey, trail *Trail) bool {
		return key.reason == commonest && !trail.Time.After(times[len(times)/2])
	})
}

// Fill copies the tally into log, and forgets trails that are long cold.
func (t *Tally) Fill(log *Log, now time.Time) {
	maps.DeleteFunc(t.trails, func(_ trailKey, trail *Trail) bool { return now.Sub(trail.Time) > 30*time.Minute })
	log.Starts, log.Fatal, log.Trails = slices.Clone(t.starts), t.fatal, nil
	for _, trail := range t.trails {
		log.Trails = append(log.Trails, *trail)
	}
	slices.SortFunc(log.Trails, func(a, b Trail) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Pod.UID, b.Pod.UID), cmp.Compare(a.Reason, b.Reason))
	})
}
