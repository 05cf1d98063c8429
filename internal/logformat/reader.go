// Package logformat knows how saved logs frame a line: syslog's prefix, the
// journal's forms, and the exports of log stores. It gives each line its Origin,
// and puts the kubelet's records together.
package logformat

import (
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// An Origin says whose a line is, and where it was found.
type Origin struct {
	Host, Unit, Identifier string
	Program                Program
	At                     Moment
	// Line is its number in the file, or its entry's in a journal.
	Line int
}

// A Record is a whole record that is the kubelet's, or that has no prefix and may be.
type Record struct {
	kubeletlog.Record
	Origin Origin
	Text   string
	// HasHeader means that it starts as klog's records do.
	HasHeader bool
	// Stray means that it lacks a header in a file whose records have one, and so is the rest of some text.
	Stray bool
	// Cut means that it has lost its end.
	Cut bool
}

// A Handler takes what a Reader finds.
type Handler interface {
	// Line takes each line of every program, before it is part of a record.
	Line(o Origin, text string, whole bool)
	// Routine may take a klog line that is no error without parsing it, and reports whether it did.
	Routine(o Origin, text string) bool
	Record(Record)
}

// A Reader reads one file. It tells each line's form by itself, as pasted text mixes them.
type Reader struct {
	// Trusted means that lines with no prefix are taken for a kubelet's.
	Trusted bool
	// InQuote is set by the Handler after words that end in a pod's own text, which may go on in the next lines.
	InQuote bool

	file     bundle.File
	handler  Handler
	embedded Embedded
	calendar
	// node is the name that the file's path gives. If nodeSure is set, it outranks the lines' own.
	node     string
	nodeSure bool
	// isDmesg and isRuntimeLog mean that the file's name says whose its lines are.
	isDmesg, isRuntimeLog bool
	// lastProgram saves looking up a unit and an identifier that are the same as in the line before.
	lastProgram struct {
		unit, identifier string
		Program
	}

	// line is the number of the line being read, or of the entry if isJournal is set.
	line      int
	isJournal bool
	lines     *Lines
	prefixes  prefixReader
	// last is the prefix of the last line that had one.
	last         prefix
	lastAtMargin bool
	// exported is the entry being read from journalctl's export form.
	exported *journal.Entry
	store    storeState
	outcome  Outcome

	joiner kubeletlog.Joiner
	// from is the origin of the record in the joiner, if one is open.
	from, latest Origin
	// cut means that the latest line has lost its end, and split that journald put its end in the next entry.
	cut, split bool
	sawHeader  bool
}

// NewReader returns a Reader for the file, which is then to be read with ReadText or ReadJournal.
func NewReader(file bundle.File, handler Handler) *Reader {
	name := strings.ToLower(path.Base(file.Name))
	t := &Reader{
		file: file, handler: handler, calendar: calendar{written: file.Changed},
		Trusted:      file.Member == "" || strings.Contains(strings.ToLower(file.Member), "kubelet"),
		isDmesg:      strings.Contains(name, "dmesg"),
		isRuntimeLog: strings.Contains(name, "containerd") || strings.Contains(name, "crio"),
	}
	t.lastProgram.Program = Unnamed
	t.node, t.nodeSure = file.Node()
	return t
}

// Location names a line of the file for a report.
func (t *Reader) Location(line int) string {
	if t.isJournal {
		return t.file.Name + ", entry " + strconv.Itoa(line)
	}
	return t.file.Name + ":" + strconv.Itoa(line)
}

// ReadJournal reads a journal file. Unless everything is set, it passes over the entries of an OtherProgram.
func (t *Reader) ReadJournal(r io.ReaderAt, everything bool) error {
	t.isJournal = true
	defer t.flush()
	return journal.Scan(r, func(e *journal.Entry) bool {
		t.line++
		return everything || t.programOf(e.Unit, e.Identifier) != OtherProgram
	}, t.addEntry)
}

func (t *Reader) programOf(unit, identifier string) Program {
	if last := &t.lastProgram; unit != last.unit || identifier != last.identifier {
		last.unit, last.identifier, last.Program = unit, identifier, programOf(unit, identifier)
	}
	return t.lastProgram.Program
}

func (t *Reader) addEntry(e *journal.Entry) {
	o := Origin{Host: e.Host, Unit: e.Unit, Identifier: e.Identifier, At: Moment{e.Realtime.UTC(), true}}
	if o.Program = t.programOf(e.Unit, e.Identifier); !t.restOfSplit(o, e.Split) {
		t.add(o, e.Message, true)
	}
}

// restOfSplit reports whether an entry is the rest of a line that journald split, which could start with anything.
func (t *Reader) restOfSplit(o Origin, goesOn bool) (rest bool) {
	if o.Program == Kubelet {
		rest, t.split = t.split, goesOn
	}
	return rest
}

// add takes a line without its framing. One that is not whole was cut off.
func (t *Reader) add(o Origin, line string, whole bool) {
	if t.nodeSure || o.Host == "" {
		o.Host = t.node
	}
	o.Line = t.line
	if o.At.Time.IsZero() && kubeletlog.HasHeader(line) {
		o.At = t.headerTime(line)
	}
	if o.Program == Unnamed && (t.Trusted || t.isRuntimeLog) && !t.joiner.Open() && !t.InQuote && startsAsLogrus(line) {
		o.Program = Runtime
	}
	t.handler.Line(o, line, whole)
	if o.Program != Kubelet && o.Program != Unnamed {
		return
	}
	// The lines of one record are written at once, which only a prefix can show.
	if t.joiner.Open() && (o.Host != t.from.Host || o.Program != Unnamed && o.At.Time.Sub(t.from.At.Time).Abs() > 2*time.Second) {
		t.flush()
	}
	if !t.joiner.Open() {
		t.from = o
	}
	t.latest, t.cut = o, !whole
	t.joiner.Add(line, t.record)
}

func startsAsLogrus(line string) bool {
	return strings.HasPrefix(line, `time="`) || strings.HasPrefix(line, "level=") ||
		strings.HasPrefix(line, "{") && strings.Contains(line, `"level":"`) && strings.Contains(line, `"time":"`)
}

func (t *Reader) flush() { t.joiner.Flush(t.record) }

// record takes a whole record from the joiner.
func (t *Reader) record(text string) {
	o := t.from
	// The joiner may have ended this record on seeing the line that starts the next.
	t.from = t.latest
	if kubeletlog.HasHeader(text) && text[0] != 'E' {
		_, source := cutWord(text[len("Lmmdd hh:mm:ss.uuuuuu"):])
		if t.seeHeader(&o, source); t.handler.Routine(o, text) {
			return
		}
	}
	record, hasHeader := kubeletlog.Parse(strings.TrimLeft(text, " "))
	switch {
	case hasHeader:
		if t.seeHeader(&o, record.Source); o.At.Time.IsZero() {
			o.At = t.date(record.Time)
		}
	case strings.TrimSpace(text) == "":
		t.InQuote = false
		return
	case t.InQuote && !strings.HasPrefix(strings.TrimSpace(text), "Output: Failed to "):
		return
	case t.sawHeader && (t.cut || strings.HasPrefix(text, "{")):
		return
	default:
		record = kubeletlog.ParseFragment(strings.TrimSpace(text))
	}
	if o.Program != Unnamed || t.Trusted {
		t.handler.Record(Record{Record: record, Origin: o, Text: text, HasHeader: hasHeader, Stray: !hasHeader && t.sawHeader, Cut: t.cut})
	}
}

// seeHeader takes a record with no prefix for the kubelet's, if its header names a file of the kubelet's source.
func (t *Reader) seeHeader(o *Origin, source string) {
	t.sawHeader, t.InQuote = true, false
	if o.Program == Unnamed && kubeletSource(source) {
		t.Trusted, o.Program = true, Kubelet
	}
}
