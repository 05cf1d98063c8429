package logmatch

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// burst is the longest gap between the lines of one record, which the kubelet
// writes at once.
const burst = time.Second

// sameWrite is a gap that journald seldom leaves between the lines of one write.
const sameWrite = 50 * time.Millisecond

// A Stream makes records of the kubelet's lines. A line with no header
// is dropped: it can only be the rest of some text that was quoted.
type Stream struct {
	Matcher *Matcher
	Matched func(evidence.Match)

	joiner kubeletlog.Joiner
	last   time.Time
	// From rawBegan to raw, the lines may have been a pod's own text.
	rawBegan, raw time.Time
}

// Add takes the next line, and keeps none of its bytes. A match shares them.
func (s *Stream) Add(line string, at time.Time) {
	s.Idle(at)
	// Such a record keeps its own time, or this line would seem to be of the same write.
	if s.joiner.EndsBefore(line) {
		s.Flush()
	}
	s.last = at
	s.joiner.Add(line, s.emit)
}

// Idle ends a record whose last line never came.
func (s *Stream) Idle(now time.Time) {
	if s.Open() && now.Sub(s.last) > burst {
		s.Flush()
	}
}

// Flush ends the open record.
func (s *Stream) Flush() {
	s.joiner.Flush(s.emit)
}

// Open reports whether a record waits for its last line.
func (s *Stream) Open() bool { return s.joiner.Open() }

func (s *Stream) emit(text string) {
	worth, rawText := s.Matcher.Skim(text)
	maybeQuoted := s.last.Sub(s.raw) < sameWrite
	if rawText {
		s.raw, s.rawBegan = s.last, s.last
	} else if maybeQuoted && s.last.Sub(s.rawBegan) < burst {
		s.raw = s.last
	}
	if !worth {
		return
	}
	if record, ok := kubeletlog.Parse(text); ok {
		if match, ok := s.Matcher.Match(record); ok {
			match.Time, match.MaybeQuoted = s.last, maybeQuoted
			s.Matched(match)
		}
	}
}
