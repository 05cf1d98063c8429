package evidence

import (
	"cmp"
	"time"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// Log is what the kubelet and the kernel have said lately, and systemd of the runtime.
type Log struct {
	Known      bool
	Unreadable *Unreadable
	// Series are newest first.
	Series []Series
	// Starts holds the time of the first line of each recent run of the kubelet.
	Starts []time.Time
	// Fatal is the last line that ended a run.
	Fatal *Match
	// Dropped counts the kubelet's lines that journald threw away.
	Dropped     int
	LastDropped time.Time
	// Lag is how long the last line waited in the log before it was read.
	Lag time.Duration
	// Hits holds the last match of each of the user's rules, by the rule's key.
	Hits map[string]Hit
}

// A Scope says whose fault a line reports.
type Scope string

// The scopes.
const (
	NodeScope     Scope = "node"
	WorkloadScope Scope = "workload"
	NoiseScope    Scope = "noise"
	// SavedScope is for the lines that only the problems of saved logs read.
	SavedScope Scope = "saved"
)

// A Match is a line, an event or a container's status that a pattern knows.
type Match struct {
	Reason Reason
	Scope  Scope
	Stage  Stage
	// Cause narrows the reason down, or names the thing to go and look at.
	Cause string
	// Needs is for words that blame a pod and could also be about the node. They are
	// confirmed by a spec that has one of these features.
	Needs Feature
	// Conclusive means that the words name a node's fault outright.
	Conclusive bool
	// Generic means that only the stage is known, and not the error.
	Generic bool
	// Timeout means that it comes of a call that took too long.
	Timeout bool
	// Frequent means that the line comes every few seconds while its cause lasts.
	Frequent bool
	// FromEvent means that it was read from an event, of which few get through.
	FromEvent bool
	Pod       kubeletlog.Pod
	// Text is the line's message, unescaped. Its first Trusted bytes are the
	// kubelet's and the runtime's own words.
	Text    string
	Trusted int
	// MaybeQuoted means that it came in one write with a pod's raw text, and so
	// may be part of that.
	MaybeQuoted bool
	Time        time.Time
	// Place is the file and line of a saved log.
	Place string
}

// BreaksItself reports whether a match shows a pod that is stuck for what its own spec says.
func (m Match) BreaksItself() bool {
	return m.Scope == WorkloadScope && m.Stage.In(StageCgroup|StageSandbox)
}

// Matters reports whether a detector could read the match: it blames the node,
// or excuses a pod that would otherwise count against it.
func (m Match) Matters() bool {
	if m.Scope != WorkloadScope {
		return m.Scope == NodeScope || m.Scope == SavedScope
	}
	// At the kubelet's default verbosity, the only line about a broken exec names no pod.
	return m.Pod != kubeletlog.Pod{} && m.Stage >= StageAdmission || m.Cause == ProbeExecBroken
}

// RetryGap is the longest that the kubelet leaves between two such lines while
// their cause lasts.
func (m Match) RetryGap() time.Duration {
	switch {
	case m.FromEvent:
		return 11 * time.Minute // client-go lets one repeated event through every five minutes.
	case m.Stage == StageRuntimeDeath:
		return 15 * time.Minute // Deaths that are further apart are no loop.
	case m.Scope == SavedScope:
		return 2 * time.Minute // An outage is logged every 5 to 15 s.
	case m.Frequent && m.Pod == kubeletlog.Pod{}:
		return 25 * time.Second
	case m.Stage == StageRunning && m.Scope == WorkloadScope:
		return 2 * time.Minute // Few probes are further apart than a minute.
	case m.Stage == StageCgroup:
		return 2 * time.Minute // A failed sync is tried again after 10 to 15 s.
	default:
		// Back-offs grow to five minutes, and a hung call to the runtime takes four.
		return 6 * time.Minute
	}
}

// A SeriesKey is the same for the matches of one series.
type SeriesKey struct {
	Reason Reason
	Stage  Stage
	Cause  string
	Pod    kubeletlog.Pod
}

// Key says which series the match belongs to.
func (m Match) Key() SeriesKey { return SeriesKey{m.Reason, m.Stage, m.Cause, m.Pod} }

// A Series is an unbroken run of matches of one reason, for one pod or for none.
type Series struct {
	// Match has the time of the last line. Its words are the last line's on a live node, and the first's in a saved log.
	Match
	First time.Time
	// Lines counts the matches. Tries counts the kubelet's attempts among them,
	// since one failure logs several lines.
	Lines, Tries int
	// LastTry and PreviousTry are the times of the last two attempts.
	LastTry, PreviousTry time.Time
}

// SeriesOf returns the series of one match. A line that a pod may have written counts as no try.
func SeriesOf(m Match) Series {
	s := Series{Match: m, First: m.Time, Lines: 1}
	if !m.MaybeQuoted {
		s.Tries, s.LastTry = 1, m.Time
	}
	return s
}

// Merge adds other's lines, which may come before, among or after those of s. s keeps its own words.
func (s *Series) Merge(other Series) {
	// The lines of one failure come together, and the kubelet's retries 10 s apart.
	const sameTry = 5 * time.Second
	early, late := *s, other
	if !early.Time.Before(late.Time) {
		early, late = late, early
	}
	// Tries are counted back from the last one, so that a log which comes newest first gives about as many.
	triesBack := func(at time.Time) time.Duration { return late.LastTry.Sub(at) / sameTry }
	switch {
	case late.Tries > 0 && triesBack(early.LastTry) > triesBack(late.First):
		s.Tries, s.LastTry, s.PreviousTry = early.Tries+late.Tries, late.LastTry, cmp.Or(late.PreviousTry, early.LastTry)
	case late.Tries > early.Tries, late.Tries == early.Tries && late.Lines > early.Lines:
		s.Tries, s.LastTry, s.PreviousTry = late.Tries, late.LastTry, late.PreviousTry
	default:
		s.Tries, s.LastTry, s.PreviousTry = early.Tries, early.LastTry, early.PreviousTry
	}
	if other.First.Before(s.First) {
		s.First = other.First
	}
	s.Time, s.Lines = late.Time, s.Lines+other.Lines
	s.Conclusive, s.Generic = s.Conclusive || other.Conclusive, s.Generic && other.Generic
}

// Ongoing reports whether the next try could still come, at the pace of the last two.
func (s *Series) Ongoing(now time.Time) bool {
	gap := s.RetryGap()
	if s.Tries >= 2 && !s.FromEvent {
		// A back-off doubles, and a busy kubelet is late.
		gap = min(gap, max(45*time.Second, s.LastTry.Sub(s.PreviousTry)*5/2))
	}
	return now.Sub(s.Time) <= gap
}

// A Hit is the last match of a user's rule, and the count of all.
type Hit struct {
	Time  time.Time
	Text  string
	Count int
}
