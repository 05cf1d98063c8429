package analyze

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/text"
)

// MaxLine is the most of one line that is read. The rest of it is passed over.
const MaxLine = 1 << 20

// A textReader tells each line's form by itself, as pasted text mixes them.
type textReader struct {
	*source
	r    *bufio.Reader
	line []byte
	// end is a carriage return in a file that has nothing else.
	end byte
	// exported is the entry being read from journalctl's export form.
	exported *journal.Entry
	// last is the prefix of the last line that had one.
	last         prefix
	lastAtMargin bool
	describe     describeState
	nulls        int
}

func (a *Analyzer) readText(in input, raw io.Reader) error {
	t := textReader{source: a.newSource(in), r: bufio.NewReaderSize(text.Decode(raw), 64<<10)}
	defer t.flush()
	// A crash can leave a run of zeros in a log, but not all through its start.
	if start, _ := t.r.Peek(1024); bytes.Count(start, []byte{0}) > 16 && !bytes.Contains(start, []byte("__CURSOR=")) && !bytes.Contains(start, []byte("kubelet")) {
		if in.member == "" {
			return errors.New("it is neither text nor a journal, nor packed by gzip, xz, zstd or tar")
		}
		return nil
	}
	t.end = '\n'
	if start, _ := t.r.Peek(t.r.Size()); !bytes.Contains(start, []byte{'\n'}) && bytes.Contains(start, []byte{'\r'}) {
		t.end = '\r'
	}
	for {
		line, err := t.next()
		if line != "" || err == nil {
			t.see(line, err == nil)
		}
		if err == nil {
			continue
		}
		t.endExported()
		if t.nulls > 0 {
			a.lose(in.name, fmt.Errorf("journalctl left out %s: run it with --all", text.Count(t.nulls, "long message")))
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return fmt.Errorf("the rest cannot be read: %w", err)
	}
}

func (t *textReader) next() (string, error) {
	t.line = t.line[:0]
	for {
		part, err := t.r.ReadSlice(t.end)
		t.line = append(t.line, part[:min(len(part), MaxLine-len(t.line))]...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return string(bytes.Trim(t.line, "\r\n\x00")), err
		}
	}
}

func (t *textReader) see(line string, whole bool) {
	// A ticket system turns spaces into ones that do not break.
	line = strings.ReplaceAll(strings.TrimPrefix(stripColour(line), "\ufeff"), "\u00a0", " ")
	if t.seeExported(line) || t.seeJournalJSON(line) {
		return
	}
	p, rest := cutPrefix(line)
	indented := line != "" && (line[0] == ' ' || line[0] == '\t')
	switch {
	case strings.HasPrefix(line, "        ") && t.last.identifier != "" && t.lastAtMargin:
		// journalctl indents the further lines of one message.
		t.add(t.originOf(t.last), "\t"+line, whole)
	case p.identifier != "" && (!indented || t.describe.kind == ""):
		t.last, t.lastAtMargin, t.describe = p, !indented, describeState{}
		t.add(t.originOf(p), rest, whole)
	case !t.joiner.Open() && (t.seeDescribed(line) || t.seeEvent(line)):
		t.last = prefix{}
	default:
		t.last = prefix{}
		t.add(t.originOf(p), rest, whole)
	}
}

func (t *textReader) originOf(p prefix) origin {
	o := origin{host: p.host, identifier: p.identifier, at: undated(p.stamp, t.changed), speaker: unnamed}
	if p.identifier != "" {
		o.speaker = speakerOf("", p.identifier)
	}
	return o
}

func (t *textReader) seeExported(line string) bool {
	if strings.HasPrefix(line, "__CURSOR=") {
		t.endExported()
		t.exported = &journal.Entry{}
	}
	switch name, value, textual := strings.Cut(line, "="); {
	case t.exported == nil:
		return false
	case line == "":
		t.endExported()
	case name == "__REALTIME_TIMESTAMP":
		t.exported.Realtime = microTime(value)
	case textual:
		t.exported.Set([]byte(line))
	default: // The name is followed by a length, and that many bytes.
		var size uint64
		if binary.Read(t.r, binary.LittleEndian, &size) == nil {
			field := bytes.NewBufferString(name + "=")
			kept, _ := io.CopyN(field, t.r, int64(min(size, MaxLine))) // A cut-off field is read as far as it goes.
			_, _ = io.CopyN(io.Discard, t.r, int64(min(size, MaxUnpacked))-kept+1)
			t.exported.Set(field.Bytes())
		}
	}
	return true
}

func (t *textReader) endExported() {
	if e := t.exported; e != nil {
		t.exported = nil
		t.addEntry(*e)
	}
}

func microTime(digits string) time.Time {
	if micro, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return time.UnixMicro(micro)
	}
	return time.Time{}
}

// A journalValue is a string, or an array of bytes where that would not print.
type journalValue struct {
	text string
	null bool
}

func (v *journalValue) UnmarshalJSON(data []byte) error {
	var numbers []uint8
	if v.null = string(data) == "null"; json.Unmarshal(data, &v.text) != nil && json.Unmarshal(data, &numbers) == nil {
		v.text = string(numbers)
	}
	return nil
}

func (t *textReader) seeJournalJSON(line string) bool {
	line = strings.TrimPrefix(line, "\x1e")
	if !strings.HasPrefix(line, "{") || !strings.Contains(line, `"MESSAGE"`) && !strings.Contains(line, `"__CURSOR"`) && !strings.Contains(line, `"_SYSTEMD_`) {
		return false
	}
	var fields struct {
		Message    journalValue `json:"MESSAGE"`
		Unit       journalValue `json:"_SYSTEMD_UNIT"`
		Identifier journalValue `json:"SYSLOG_IDENTIFIER"`
		Host       journalValue `json:"_HOSTNAME"`
		LineBreak  journalValue `json:"_LINE_BREAK"`
		Realtime   journalValue `json:"__REALTIME_TIMESTAMP"`
	}
	if json.Unmarshal([]byte(line), &fields) != nil {
		return true // It was cut off.
	}
	e := journal.Entry{
		Message: fields.Message.text, Unit: fields.Unit.text, Identifier: fields.Identifier.text, Host: fields.Host.text,
		Realtime: microTime(fields.Realtime.text), Split: fields.LineBreak.text == "line-max",
	}
	if fields.Message.null && speakerOf(e.Unit, e.Identifier) == kubelet {
		t.nulls++
	}
	t.addEntry(e)
	return true
}
