package logformat

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/text"
)

// The limits on text, each far above anything real.
const (
	// MaxLine is the most of one line that is read.
	MaxLine = 1 << 20
	// MaxValue is the most of one JSON value or one CSV row.
	MaxValue = 4 << 20
	// MaxCells is the most separators in one CSV row.
	MaxCells = 200_000
)

// Lines gives a file's lines in bounded memory. The zero value is ready for Reset.
type Lines struct {
	r *bufio.Reader
	// end is the byte that ends a line: a newline, or a carriage return in a file with no newline.
	end        byte
	buffer     []byte
	number     int
	unfinished bool
	// shortened counts the lines whose end was passed over.
	shortened int
	err       error
}

// ErrBinary is for a file that is not text.
var ErrBinary = errors.New("it is neither text nor a journal nor an archive (UTF-16 needs its byte order mark)")

// Reset starts on a file, with the buffers of the last one. Its only error is ErrBinary.
func (l *Lines) Reset(file io.Reader) error {
	const peeked = 64 << 10
	if l.r == nil {
		l.r = bufio.NewReaderSize(nil, 8*peeked)
	}
	*l = Lines{r: l.r, buffer: l.buffer, end: '\n'}
	l.r.Reset(text.Decode(file))
	// A log that was truncated under its writer starts with zeros.
	bundle.SkipZeros(l.r)
	start := l.Peek(peeked)
	if isBinary(start) {
		return ErrBinary
	}
	if !bytes.Contains(start, []byte{'\n'}) && bytes.Contains(start, []byte{'\r'}) {
		l.end = '\r'
	}
	return nil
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

// Number is that of the latest line, from 1.
func (l *Lines) Number() int { return l.number }

// Unfinished reports whether the latest line is too long to have been read to its end.
func (l *Lines) Unfinished() bool { return l.unfinished }

// Peek returns up to n of the bytes after the latest line.
func (l *Lines) Peek(n int) []byte {
	ahead, _ := l.r.Peek(n) // An error comes back at the next read.
	return ahead
}

// next gives the next line, or the start of it.
func (l *Lines) next() (string, bool) {
	if l.unfinished {
		l.shortened++
	}
	for l.unfinished {
		l.piece()
	}
	return l.piece()
}

// piece gives more of an unfinished line, or else starts the next.
func (l *Lines) piece() (string, bool) {
	if l.err != nil {
		return "", false
	}
	if !l.unfinished {
		l.number++
	}
	part, err := l.r.ReadSlice(l.end)
	if errors.Is(err, bufio.ErrBufferFull) {
		l.buffer = append(l.buffer[:0], bytes.TrimLeft(part, "\x00")...)
		for errors.Is(err, bufio.ErrBufferFull) && len(l.buffer) < MaxLine {
			part, err = l.r.ReadSlice(l.end)
			if len(l.buffer) == 0 {
				part = bytes.TrimLeft(part, "\x00")
			}
			l.buffer = append(l.buffer, part...)
		}
		part = l.buffer
	}
	if l.unfinished = errors.Is(err, bufio.ErrBufferFull); !l.unfinished {
		l.err = err
	}
	return clean(part), len(part) > 0
}

// whole reports whether the latest line had a line break, and so was not cut off.
func (l *Lines) whole() bool { return l.err == nil }

// clean removes what terminals, editors and ticket systems add to a line.
func clean(part []byte) string {
	for len(part) > 0 && (part[len(part)-1] == '\n' || part[len(part)-1] == '\r' || part[len(part)-1] == 0) {
		part = part[:len(part)-1]
	}
	line := strings.TrimPrefix(stripColour(string(part)), "\ufeff")
	if strings.IndexByte(line, "\u00a0"[0]) >= 0 {
		return strings.ReplaceAll(line, "\u00a0", " ")
	}
	return line
}

// stripColour removes the escape codes that colour a terminal.
func stripColour(line string) string {
	if strings.IndexByte(line, '\x1b') < 0 {
		return line
	}
	var plain strings.Builder
	for {
		before, code, found := strings.Cut(line, "\x1b[")
		if plain.WriteString(before); !found {
			return plain.String()
		}
		code = strings.TrimLeft(code, "0123456789;:?")
		line = code[min(1, len(code)):]
	}
}
