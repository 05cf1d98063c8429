package logformat

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// A feeder hands a decoder one line at a time. The decoder then never reads
// past its value's last line, and the line number says where it is.
type feeder struct {
	lines *Lines
	// latest is the line being handed over, and pending the rest of it.
	latest, pending string
	// thisLine makes the end of the line seem the end of the input.
	thisLine bool
	// taken counts the bytes since the decoder's user last set it to zero, which bounds the decoder's buffer.
	taken int
	// separators counts a table's separator likewise, if one is set. A cell costs a hundred bytes, however short.
	separator  string
	separators int
}

var errValueTooLarge = fmt.Errorf("a value is over the limit of %d MiB", MaxValue>>20)

// A Decoder reads the JSON values that start on one line. It reads no further than the line on which the last one ends.
type Decoder struct {
	decoder *json.Decoder
	feed    *feeder
}

// NewDecoder starts with first, which is the latest line or its end.
func NewDecoder(lines *Lines, first string) Decoder {
	feed := &feeder{lines: lines}
	feed.take(first)
	return newDecoder(feed, feed)
}

func newDecoder(r io.Reader, feed *feeder) Decoder {
	decoder := json.NewDecoder(r)
	decoder.UseNumber()
	return Decoder{decoder, feed}
}

// Token returns the next token, of up to MaxValue bytes.
func (d Decoder) Token() (json.Token, error) {
	d.feed.taken = 0
	return d.decoder.Token()
}

// Raw returns the next value, of up to MaxValue bytes.
func (d Decoder) Raw() (raw json.RawMessage, err error) {
	d.feed.taken = 0
	err = d.decoder.Decode(&raw)
	return raw, err
}

// More reports whether the open array or object has another element.
func (d Decoder) More() bool { return d.decoder.More() }

// MoreOnLine reports whether anything follows the last value on its line.
func (d Decoder) MoreOnLine() bool {
	d.feed.thisLine = true
	more := d.decoder.More()
	d.feed.thisLine = false
	return more
}

// LatestLine returns the line that was read last, which after an error is the one that broke the value.
func (d Decoder) LatestLine() string { return d.feed.latest }

func (f *feeder) take(piece string) {
	f.latest, f.pending = piece, piece
	if !f.lines.unfinished {
		f.pending += "\n"
	}
}

func (f *feeder) Read(p []byte) (int, error) {
	if f.pending == "" {
		if f.thisLine && !f.lines.unfinished {
			return 0, io.EOF
		}
		piece, ok := f.lines.piece()
		if !ok {
			f.latest = ""
			return 0, io.EOF
		}
		f.take(piece)
	}
	if f.taken > MaxValue || f.separators > MaxCells {
		return 0, errValueTooLarge
	}
	n := copy(p[:min(len(p), 64<<10)], f.pending)
	if f.separator != "" {
		f.separators += strings.Count(f.pending[:n], f.separator)
	}
	f.pending = f.pending[n:]
	f.taken += n
	return n, nil
}
