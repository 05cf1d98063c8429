package analyze

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A textReader tells each line's form by itself, as pasted text mixes them.
type textReader struct {
	*source
	lines    *lineReader
	prefixes prefixReader
	// exported is the entry being read from journalctl's export form.
	exported *journal.Entry
	// last is the prefix of the last line that had one.
	last         prefix
	lastAtMargin bool
	describe     describeState
	table        tableState
	inObjects    objectState
	store        storeState
}

func (a *Analyzer) readText(in input, lines *lineReader) error {
	t := textReader{source: a.newSource(in), lines: lines}
	t.preview = &lines.preview
	for line, ok := lines.next(); ok; line, ok = lines.next() {
		// A crash leaves zeros where the rest of a line was, and the next line follows them.
		if at := strings.IndexByte(line, 0); at >= 0 {
			t.see(line[:at], false)
			line = line[strings.LastIndexByte(line, 0)+1:]
		}
		t.see(line, lines.whole())
	}
	t.endExported()
	t.endObjects()
	t.flush()
	t.accountForStore()
	if lines.number == 1 && t.line == 0 {
		in.file.skipped = "empty"
	}
	if lines.shortened > 0 {
		a.warn(in.name, fmt.Sprintf("only the first %d MiB was read of %s", MaxLine>>20, text.Count(lines.shortened, "line")))
	}
	if errors.Is(lines.err, io.EOF) {
		return nil
	}
	return fmt.Errorf("the rest cannot be read: %w", explain(lines.err))
}

func (t *textReader) see(line string, whole bool) {
	if t.seeExported(line) {
		return
	}
	t.line = t.lines.number
	if t.seeObjects(line) || t.seeMark(line) || t.seeSkippedNode(line) || t.seeCSV(line) || t.seeJSON(line) {
		return
	}
	p, rest := t.prefixes.cut(line)
	indented := line != "" && (line[0] == ' ' || line[0] == '\t')
	switch {
	case strings.HasPrefix(line, "        ") && t.last.identifier != "" && t.lastAtMargin:
		// journalctl indents the further lines of one message.
		t.add(t.originOf(t.last), "\t"+line, whole)
	case t.isDmesg && p.identifier != "kernel" && !kubeletlog.HasHeader(rest):
		t.add(origin{identifier: "kernel", speaker: kernel, at: t.date(p.stamp)}, line, whole)
	case p.identifier != "" && (!indented || t.describe.kind == ""):
		t.endDescribed()
		t.last, t.lastAtMargin = p, !indented
		t.add(t.originOf(p), rest, whole)
	case !p.stamp.IsZero() && t.seeStoredLine(p.stamp, rest), !t.joiner.Open() && (t.seeDescribed(line) || t.seeEvent(line) || t.seeTable(line)):
		t.last = prefix{}
	default:
		t.last = prefix{}
		t.add(t.originOf(p), rest, whole)
	}
}

// seeMark takes the lines that tools put around a log.
func (t *textReader) seeMark(line string) bool {
	switch {
	case strings.HasPrefix(line, "-- Logs begin at "), strings.HasPrefix(line, "-- Journal begins at "):
		// "..., end at Tue 2021-08-03 10:13:48 UTC. --" tells the year better than the time of a copied file does.
		if words := strings.Fields(line); strings.Contains(line, ", end") {
			if end, err := time.Parse(time.DateOnly, words[max(0, len(words)-4)]); err == nil {
				t.changed, t.known.day = end, 0
			}
		}
	case line == "-- No entries --":
		t.file.skipped = "empty"
	default:
		return false
	}
	return true
}

func (t *textReader) originOf(p prefix) origin {
	return origin{host: p.host, identifier: p.identifier, at: t.date(p.stamp), speaker: t.speakerOf("", p.identifier)}
}

func (t *textReader) seeExported(line string) bool {
	if strings.HasPrefix(line, "__CURSOR=") {
		t.endExported()
		t.exported = &journal.Entry{}
	}
	if t.exported == nil {
		return false
	}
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
func (t *textReader) readBinaryField(name string) []byte {
	field := bytes.NewBufferString(name + "=")
	var length [8]byte
	if _, err := io.ReadFull(t.lines.raw(), length[:]); err != nil {
		return field.Bytes()
	}
	size := int64(min(binary.LittleEndian.Uint64(length[:]), MaxUnpacked))
	kept, _ := io.CopyN(field, t.lines.raw(), min(size, MaxLine))
	_, _ = io.CopyN(io.Discard, t.lines.raw(), size-kept+1)
	t.lines.number += 1 + bytes.Count(length[:], []byte{'\n'}) + bytes.Count(field.Bytes(), []byte{'\n'})
	return field.Bytes()
}

func (t *textReader) endExported() {
	if e := t.exported; e != nil {
		t.exported = nil
		t.addEntry(e)
	}
}
