package analyze

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/logformat"
)

// A span is the first and the last of some lines. Both are zero if none told the time.
type span struct{ first, last logformat.Moment }

func (s *span) include(at logformat.Moment) {
	if at.Time.IsZero() {
		return
	}
	if s.first.Time.IsZero() || at.Time.Before(s.first.Time) {
		s.first = at
	}
	if at.Time.After(s.last.Time) {
		s.last = at
	}
}

func (s *span) join(other span) {
	s.include(other.first)
	s.include(other.last)
}

func (s span) length() time.Duration { return s.last.Time.Sub(s.first.Time) }

// meets reports whether the two overlap, or come within the gap of each other.
func (s span) meets(other span, gap time.Duration) bool {
	return s.first.Time.Sub(other.last.Time) <= gap && other.first.Time.Sub(s.last.Time) <= gap
}
