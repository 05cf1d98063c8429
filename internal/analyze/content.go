package analyze

import (
	"bytes"
	"errors"
	"io"

	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/text"
)

var errBinary = errors.New("it is neither text nor a journal nor an archive (UTF-16 needs its byte order mark)")

// readContent reads a file that is no archive and no journal.
func (a *Analyzer) readContent(in input, raw io.Reader) error {
	r := a.buffer
	r.Reset(text.Decode(raw))
	// A log that was truncated under its writer starts with zeros.
	skipZeros(r)
	start, _ := r.Peek(64 << 10) // An error comes back at the next read.
	if isBinary(start) {
		if in.member == "" || namedAsLog(in.member) {
			return errBinary
		}
		a.skip(in.name, "not text")
		return nil
	}
	in.file = a.begin(in)
	defer a.end(in)
	lines := newLineReader(r, start)
	if hasSpareCores() && lines.end == '\n' {
		lines.ahead = &a.previewer
		defer a.previewer.stop()
	}
	return a.readText(in, lines)
}

// isBinary counts runs of zeros and not zeros, since a crash can leave a long one in a log.
func isBinary(start []byte) bool {
	const mostRuns = 8
	start = start[:min(len(start), 4096)]
	runs := 0
	for i := 1; i < len(start); i++ {
		if start[i] == 0 && start[i-1] != 0 {
			runs++
		}
	}
	// journalctl's export form gives the lengths of some fields in binary.
	return runs > mostRuns && !bytes.Contains(start, []byte("__CURSOR="))
}

func (a *Analyzer) readJournal(in input, r io.ReaderAt) error {
	in.file = a.begin(in)
	defer a.end(in)
	s := a.newSource(in)
	s.countsEntries, s.lent = true, true
	defer s.flush()
	return journal.Scan(r, func(e *journal.Entry) bool {
		s.line++
		return len(a.settings.Rules) > 0 || s.speakerOf(e.Unit, e.Identifier) != stranger
	}, s.addEntry)
}
