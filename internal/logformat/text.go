package logformat

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// Embedded reads the parts of a text that are no log, such as the objects in a ticket.
type Embedded interface {
	// TakeFirst is offered each line before any form of log is tried, and reports whether it took the line.
	TakeFirst(line string) bool
	// TakeLast is offered each line that has no form of a log's.
	TakeLast(line string) bool
	// InDescription reports whether the lines are those of 'kubectl describe', where indented text is a pod's own.
	InDescription() bool
	// EndDescription is called at a line with a log's prefix.
	EndDescription()
}

// An Outcome says what reading a text came to, other than its lines.
type Outcome struct {
	// Skipped is the reason to give if the file had nothing of use.
	Skipped string
	// Lost says which parts could not be read.
	Lost     []error
	Warnings []string
}

// Lines gives an Embedded the text that is being read.
func (t *Reader) Lines() *Lines { return t.lines }

// SawLog reports whether the text has had a record with a header or one of a store's, or its last line had a prefix.
func (t *Reader) SawLog() bool { return t.sawHeader || t.last.identifier != "" || t.store.records > 0 }

// ReadText reads lines to their end.
func (t *Reader) ReadText(lines *Lines, embedded Embedded) Outcome {
	t.lines, t.embedded = lines, embedded
	for line, ok := lines.next(); ok; line, ok = lines.next() {
		// A crash leaves zeros where the rest of a line was, and the next line follows them.
		if at := strings.IndexByte(line, 0); at >= 0 {
			t.see(line[:at], false)
			line = line[strings.LastIndexByte(line, 0)+1:]
		}
		t.see(line, lines.whole())
	}
	t.endExported()
	t.flush()
	out := &t.outcome
	t.store.report(out)
	if lines.number == 1 && t.line == 0 {
		out.Skipped = "empty"
	}
	if lines.shortened > 0 {
		out.Warnings = append(out.Warnings, fmt.Sprintf("only the first %d MiB was read of %s", MaxLine>>20, text.Count(lines.shortened, "line")))
	}
	if !errors.Is(lines.err, io.EOF) {
		out.Lost = append(out.Lost, fmt.Errorf("the rest cannot be read: %w", lines.err))
	}
	return t.outcome
}

func (t *Reader) see(line string, whole bool) {
	if t.seeExported(line) {
		return
	}
	t.line = t.lines.number
	if t.embedded.TakeFirst(line) || t.seeMark(line) || t.seeCSV(line) || t.seeJSON(line) {
		return
	}
	p, rest := t.prefixes.cut(line)
	indented := line != "" && (line[0] == ' ' || line[0] == '\t')
	switch {
	case strings.HasPrefix(line, "        ") && t.last.identifier != "" && t.lastAtMargin:
		// journalctl indents the further lines of one message.
		t.add(t.originOf(t.last), "\t"+line, whole)
	case t.isDmesg && p.identifier != "kernel" && !kubeletlog.HasHeader(rest):
		t.add(Origin{Identifier: "kernel", Program: Kernel, At: t.date(p.stamp)}, line, whole)
	case p.identifier != "" && (!indented || !t.embedded.InDescription()):
		t.embedded.EndDescription()
		t.last, t.lastAtMargin = p, !indented
		t.add(t.originOf(p), rest, whole)
	case !p.stamp.IsZero() && t.seeStoredLine(p.stamp, rest), !t.joiner.Open() && t.embedded.TakeLast(line):
		t.last = prefix{}
	default:
		t.last = prefix{}
		t.add(t.originOf(p), rest, whole)
	}
}

// seeMark takes the lines that tools put around a log.
func (t *Reader) seeMark(line string) bool {
	switch {
	case strings.HasPrefix(line, "-- Logs begin at "), strings.HasPrefix(line, "-- Journal begins at "):
		// "..., end at Tue 2021-08-03 10:13:48 UTC. --" tells the year better than the time of a copied file does.
		if words := strings.Fields(line); strings.Contains(line, ", end") {
			if end, err := time.Parse(time.DateOnly, words[max(0, len(words)-4)]); err == nil {
				t.calendar = calendar{written: end}
			}
		}
	case line == "-- No entries --":
		t.outcome.Skipped = "empty"
	default:
		return false
	}
	return true
}

func (t *Reader) originOf(p prefix) Origin {
	return Origin{Host: p.host, Identifier: p.identifier, At: t.date(p.stamp), Program: t.programOf("", p.identifier)}
}
