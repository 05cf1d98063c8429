package kubeletlog

import "strings"

// MaxRecord is the most bytes that a Joiner keeps of one record.
const MaxRecord = 256 << 10

// maxDumpLines limits how many lines are joined to a container dump whose end never arrives.
const maxDumpLines = 500

// maxMountLines limits how many lines are joined to a mount's error, whose output has no mark at its end.
const maxMountLines = 20

// A Joiner puts the lines of one record together. The zero value is ready to use.
//
// Three kinds of record span lines. Structured klog writes a multi-line value between "=<" and " >". Old klog
// dumps a container's spec unquoted, so the container's command can contain lines that look like log records.
// A mount's error has the command, its arguments and its output on the lines that follow.
type Joiner struct {
	pending strings.Builder
	inDump  bool
	inMount bool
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
	case j.inMount:
		if j.continuesMount(line) {
			j.append(line)
			return
		}
		j.Flush(emit)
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
	j.inDump, j.inMount = opensDump(line), opensMount(line)
	if j.inDump || j.inMount || strings.HasSuffix(line, "=<") {
		j.pending.WriteString(line)
		return
	}
	emit(line)
}

// Open reports whether a record is waiting for its last line.
func (j *Joiner) Open() bool { return j.pending.Len() > 0 }

// EndsBefore reports whether line shows that the open record, which has no mark at its end, was already complete.
func (j *Joiner) EndsBefore(line string) bool { return j.inMount && !j.continuesMount(line) }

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

// closesValue reports whether line ends a multi-line value. An indented ">" does not, because it is part of the
// value.
func closesValue(line string) bool {
	line = strings.TrimPrefix(line, " ")
	return line == ">" || strings.HasPrefix(line, "> ")
}

// opensDump reports whether line starts a dump of a container's spec that continues on the next line.
func opensDump(line string) bool {
	at := strings.Index(line, "{Name:")
	if at < 0 || !strings.HasSuffix(strings.TrimSuffix(line[:at], " "), "Container") {
		return false
	}
	// A dump inside JSON or a quoted value has no raw newlines. A dump that already includes the container's last
	// fields is complete.
	return line[0] != '{' && !strings.Contains(line[:at], `"`) && !closesDump(line[at:])
}

func closesDump(line string) bool { return strings.Contains(line, "TerminationMessagePolicy:") }

// opensMount reports whether line is a record that ends as the first line of a mount's error does.
func opensMount(line string) bool {
	end := len(line)
	for end > 0 && line[end-1]-'0' <= 9 {
		end--
	}
	return strings.HasSuffix(line[:end], "ount failed: exit status ") && HasHeader(line)
}

func (j *Joiner) continuesMount(line string) bool {
	if j.lines == 0 {
		return strings.HasPrefix(line, "Mounting command: ")
	}
	return j.lines < maxMountLines && !HasHeader(line)
}
