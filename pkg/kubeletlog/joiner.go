package kubeletlog

import "strings"

// MaxRecord is the most bytes that a Joiner keeps of one record.
const MaxRecord = 256 << 10

// maxDumpLines bounds how much of a log one unclosed dump can hide.
const maxDumpLines = 500

// A Joiner puts the lines of one record together. The zero value is ready.
//
// Structured klog writes a value with newlines between "=<" and " >". Old klog
// dumps a container's spec as it is, so its command can hold whole false lines.
type Joiner struct {
	pending strings.Builder
	inDump  bool
	lines   int
}

// Add takes the next line, and calls emit with each record that it completes.
func (j *Joiner) Add(line string, emit func(record string)) {
	switch {
	case j.pending.Len() == 0:
	case j.inDump:
		j.append(line)
		if closesDump(line) || j.lines > maxDumpLines {
			j.Flush(emit)
		}
		return
	case closesValue(line):
		j.append(" " + strings.TrimLeft(line, " "))
		if !strings.HasSuffix(line, "=<") {
			j.Flush(emit)
		}
		return
	case line == "" || line[0] == '\t' || line[0] == ' ':
		j.append("\t" + strings.TrimLeft(line, " \t"))
		return
	default:
		j.Flush(emit)
	}
	if j.inDump = opensDump(line); j.inDump || strings.HasSuffix(line, "=<") {
		j.pending.WriteString(line)
		return
	}
	emit(line)
}

// Open reports whether a record is waiting for its last line.
func (j *Joiner) Open() bool { return j.pending.Len() > 0 }

// Flush emits a record that is still open, as at the end of a log.
func (j *Joiner) Flush(emit func(record string)) {
	if record := j.pending.String(); record != "" {
		*j = Joiner{}
		emit(record)
	}
}

func (j *Joiner) append(line string) {
	j.lines++
	if j.pending.Len()+len(line) < MaxRecord {
		j.pending.WriteString("\n" + line)
	}
}

// closesValue must not take an indented line: that is the value's own text.
func closesValue(line string) bool {
	line = strings.TrimPrefix(line, " ")
	return line == ">" || strings.HasPrefix(line, "> ")
}

func opensDump(line string) bool {
	at := strings.Index(line, "{Name:")
	if at < 0 || !strings.HasSuffix(strings.TrimSuffix(line[:at], " "), "Container") {
		return false
	}
	// A dump in a quoted or an indented value has no raw newlines, and one that
	// reaches the container's last fields is whole.
	return line[0] != '{' && !strings.Contains(line[:at], `"`) && !closesDump(line[at:])
}

func closesDump(line string) bool { return strings.Contains(line, "TerminationMessagePolicy:") }
