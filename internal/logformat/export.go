package logformat

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/journal"
)

// seeExported takes the lines of 'journalctl -o export'.
func (t *Reader) seeExported(line string) bool {
	if strings.HasPrefix(line, "__CURSOR=") {
		t.endExported()
		t.exported = &journal.Entry{}
	}
	if t.exported == nil {
		return false
	}
	line = strings.TrimRight(line, " ") // An editor or a ticket may have added them.
	name, value, textual := strings.Cut(line, "=")
	if name == "MESSAGE" {
		t.line = t.lines.number
	}
	switch {
	case line == "":
		t.endExported()
	case name == "__REALTIME_TIMESTAMP":
		t.exported.Realtime = parseStoreTime(value)
	case textual:
		t.exported.Set([]byte(line))
	default:
		t.exported.Set(t.readBinaryField(name))
	}
	return true
}

// readBinaryField reads a length, and that many bytes. A field that is cut off is read as far as it goes.
func (t *Reader) readBinaryField(name string) []byte {
	field := bytes.NewBufferString(name + "=")
	var length [8]byte
	if _, err := io.ReadFull(t.lines.r, length[:]); err != nil {
		return field.Bytes()
	}
	size := int64(min(binary.LittleEndian.Uint64(length[:]), bundle.MaxUnpacked))
	kept, _ := io.CopyN(field, t.lines.r, min(size, MaxLine))
	_, _ = io.CopyN(io.Discard, t.lines.r, size-kept+1)
	t.lines.number += 1 + bytes.Count(length[:], []byte{'\n'}) + bytes.Count(field.Bytes(), []byte{'\n'})
	return field.Bytes()
}

func (t *Reader) endExported() {
	if e := t.exported; e != nil {
		t.exported = nil
		t.addEntry(e)
	}
}
