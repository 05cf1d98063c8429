package bundle

import (
	"io/fs"
	"os"
	"slices"

	"github.com/nodeagent/nodeagent/internal/journal"
)

// A sequence finds out whether all the files are journals that follow one another, as rotation leaves them.
type sequence struct {
	spans  []journal.Span
	broken bool
}

func (s *sequence) add(f File, info fs.FileInfo) {
	if s.broken = s.broken || !info.Mode().IsRegular() || info.Size() == 0; s.broken {
		return
	}
	file, err := os.Open(f.Name)
	if s.broken = err != nil; s.broken {
		return // The error is reported when the file's turn comes.
	}
	defer file.Close()
	span, err := journal.ReadSpan(file)
	s.spans, s.broken = append(s.spans, span), err != nil
}

// Distinct reports whether no line can be in two of the files, which saves comparing them.
func (b *Reader) Distinct() bool {
	s := &b.sequence
	slices.SortFunc(s.spans, func(a, b journal.Span) int { return a.First.Compare(b.First) })
	for i := 1; i < len(s.spans); i++ {
		// The lines of one write share a time, and a rotation can part them.
		if before, span := s.spans[i-1], s.spans[i]; span.First.Before(before.Last) || span.File == before.File || before.Last.Before(before.First) {
			return false
		}
	}
	return !s.broken
}
