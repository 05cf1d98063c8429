package logformat

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A field is one of the things that a log store keeps with a line.
type field int

const (
	messageField field = iota
	timeField
	hostField
	unitField
	identifierField
	podField
	lineBreakField
	// streamField is CloudWatch's log stream, whose name Container Insights starts with the node's name.
	streamField
	fieldCount
)

// instanceLabel is the least sure name for a node. Alloy also gives it an address with a port, or a pod's NAMESPACE/NAME:CONTAINER.
const instanceLabel = "instance"

// fieldNames holds the names under which stores keep each field, the surest first. An underscore also stands for a dot.
var fieldNames = sync.OnceValue(func() map[string]fieldName {
	index := map[string]fieldName{}
	for f, names := range [...][]string{
		messageField: {"_raw", "MESSAGE", "message", "@message", "line", "log", "raw"},
		timeField:    {"__REALTIME_TIMESTAMP", "tsNs", "@timestamp", "_time", "timestamp", "date", "time"},
		hostField: {
			"_HOSTNAME", "hostname", "kubernetes_host", "k8s_node_name", "kubernetes_node_name", "node_name", "nodename", "host_name",
			"host", "node", instanceLabel,
		},
		// The journal's own UNIT is the unit that a message is about, and so is not here.
		unitField:       {"_SYSTEMD_UNIT", "SYSTEMD_UNIT", "systemd_t_SYSTEMD_UNIT", "systemd_unit", "unit"},
		identifierField: {"SYSLOG_IDENTIFIER", "systemd_u_SYSLOG_IDENTIFIER", "syslog_identifier", "ident"},
		podField:        {"kubernetes_pod_name", "k8s_pod_name", "pod_name", "pod"},
		lineBreakField:  {"_LINE_BREAK", "LINE_BREAK"},
		streamField:     {"logStreamName", "logStream", "@logStream"},
	} {
		for i, name := range names {
			index[name] = fieldName{field(f), i + 1}
		}
	}
	return index
})

// A fieldName says which field a name stands for. Its rank is from 1, and lower is surer.
type fieldName struct {
	field field
	rank  int
}

// A storedRecord is one record of a log store, or of journalctl's JSON.
type storedRecord struct {
	values [fieldCount]string
	ranks  [fieldCount]int
	at     time.Time
	// badTime is a time that could not be read, as when a spreadsheet has rewritten it.
	badTime string
	// line is where its message is in the file.
	line int
	// leftOut means that journalctl gave null for a long message.
	leftOut bool
	// depth counts the records around it, since collectors wrap one in another.
	depth int
}

func (r *storedRecord) set(name fieldName, value string) {
	if name.field == hostField && strings.Contains(value, ":") && name == fieldNames()[instanceLabel] {
		if _, pod, ofPod := strings.Cut(value, "/"); ofPod {
			name.field, value = podField, pod
		} else if host, _, err := net.SplitHostPort(value); err == nil {
			value = host
		}
	}
	outranked := r.ranks[name.field] != 0 && r.ranks[name.field] <= name.rank
	// A pod field of the form NAMESPACE/NAME was extracted from a kubelet's line, and does not mean that a pod wrote it.
	lifted := name.field == podField && strings.ContainsAny(value, "/(")
	if outranked || lifted || value == "" && name.field != messageField {
		return
	}
	if name.field == timeField {
		at := parseStoreTime(value)
		if at.IsZero() {
			r.badTime = value
			return
		}
		r.at = at
	}
	r.values[name.field], r.ranks[name.field] = value, name.rank
}

// inner starts a record inside this one, which has the same origin unless it says otherwise.
func (r *storedRecord) inner() storedRecord {
	inner := storedRecord{values: r.values, at: r.at, badTime: r.badTime, line: r.line, depth: r.depth}
	inner.values[messageField] = ""
	return inner
}

func (r *storedRecord) hasMessage() bool { return r.ranks[messageField] != 0 }

// isRecord tells a log's record from other JSON that has a message.
func (r *storedRecord) isRecord() bool {
	hasOrigin := r.values[unitField] != "" || r.values[identifierField] != "" || r.values[hostField] != ""
	hasTime := !r.at.IsZero() || r.badTime != ""
	isJournal := r.ranks[messageField] <= 2
	return r.hasMessage() && (hasOrigin || isJournal || hasTime)
}

// parseStoreTime reads a date and time, or a count since 1970 in any unit. It gives zero for anything else.
func parseStoreTime(value string) time.Time {
	whole, _, _ := strings.Cut(value, ".")
	if count, err := strconv.ParseInt(whole, 10, 64); err == nil {
		for _, perSecond := range [...]int64{1, 1e3, 1e6, 1e9} {
			// Each unit is taken for the years 2001 to 2286.
			if seconds := count / perSecond; seconds >= 1e9 && seconds < 1e10 {
				return time.Unix(seconds, count%perSecond*(1e9/perSecond)).UTC()
			}
		}
		return time.Time{}
	}
	if len(value) > len(time.DateOnly) && value[len(time.DateOnly)] == ' ' {
		value = strings.Replace(value, " ", "T", 1)
	}
	for _, zone := range [...]string{"Z07:00", "Z0700", "", " Z0700", " Z07:00", " MST"} {
		if at, err := time.Parse("2006-01-02T15:04:05"+zone, value); err == nil {
			return at
		}
	}
	return time.Time{}
}

// storeState counts a file's records, and what was wrong with them.
type storeState struct {
	records, ofPods, leftOut int
	damaged, firstDamaged    int
	// badTime is the first time that could not be read.
	badTime string
	// orphans are the further lines of a record, in a store that lists the newest line first.
	orphans []string
}

func (s *storeState) damage(line int) {
	s.damaged++
	s.firstDamaged = cmp.Or(s.firstDamaged, line)
}

func (s *storeState) report(out *Outcome) {
	if s.leftOut > 0 {
		out.Lost = append(out.Lost, fmt.Errorf("journalctl left out %s: run it with --all", text.Count(s.leftOut, "long message")))
	}
	if s.damaged > 0 {
		where := fmt.Sprintf("%s, first at line %d", text.Count(s.damaged, "place"), s.firstDamaged)
		out.Lost = append(out.Lost, fmt.Errorf("it is cut off or damaged in %s: export it again", where))
	}
	if s.badTime != "" {
		out.Warnings = append(out.Warnings, "its times, such as "+s.badTime+", cannot be read, so the lines' own stamps are used: "+
			"export them as 2026-01-02T15:04:05Z")
	}
	if s.ofPods > 0 {
		out.Skipped = bundle.PodsLog
	}
}

// addStored unwraps a record until it comes to a program's own line.
func (t *Reader) addStored(r storedRecord) {
	const mostWrappers = 4
	t.store.records++
	t.line = r.line
	message, stream := strings.TrimRight(stripColour(r.values[messageField]), "\r\n"), r.values[streamField]
	if r.values[podField] != "" || strings.Contains(stream, ".var.log.containers.") {
		t.store.ofPods++
		return
	}
	o := Origin{
		Host: cmp.Or(r.values[hostField], hostOfStream(stream)), At: Moment{r.at, !r.at.IsZero()},
		Unit: r.values[unitField], Identifier: r.values[identifierField],
	}
	if o.Unit != "" && !strings.Contains(o.Unit, ".") {
		o.Unit += ".service"
	}
	o.Program = t.programOf(o.Unit, o.Identifier)
	if r.at.IsZero() && r.badTime != "" && t.store.badTime == "" && (o.Program != Unnamed || t.Trusted) {
		t.store.badTime = fmt.Sprintf("%.40q on line %d", r.badTime, r.line)
	}
	if r.leftOut && o.Program == Kubelet {
		t.store.leftOut++
		return
	}
	switch {
	case o.Program != OtherProgram && r.depth < mostWrappers && !t.joiner.Open() && t.readWrapped(message, r):
	case o.Program == Unnamed:
		for line := range strings.SplitSeq(message, "\n") {
			t.addUnnamed(o, strings.TrimSuffix(line, "\r"))
		}
	case !t.restOfSplit(o, r.values[lineBreakField] == "line-max"):
		t.addInAnyOrder(o, message)
	}
}

// addUnnamed takes a line that a store read from a file, and that may have syslog's prefix still.
func (t *Reader) addUnnamed(o Origin, line string) {
	if p, rest := cutPrefix(line); p.identifier != "" {
		inner := t.originOf(p)
		inner.Host = cmp.Or(inner.Host, o.Host)
		if !inner.At.Dated && o.At.Dated {
			inner.At = o.At
		}
		o, line = inner, rest
	}
	t.addInAnyOrder(o, line)
}

// addInAnyOrder keeps a record's further lines until its first comes, as Loki
// and Splunk list the newest line first. Without their first line they may be a pod's own words.
func (t *Reader) addInAnyOrder(o Origin, line string) {
	const mostOrphans = 500
	if o.Program != Kubelet && o.Program != Unnamed {
		t.add(o, line, true)
		return
	}
	further := strings.HasPrefix(line, "\t") || line == " >" || strings.HasPrefix(line, " > ")
	if further && !t.joiner.Open() {
		if len(t.store.orphans) < mostOrphans {
			t.store.orphans = append(t.store.orphans, text.Clip(line, kubeletlog.MaxRecord/16))
		}
		return
	}
	t.add(o, line, true)
	for _, orphan := range slices.Backward(t.store.orphans) {
		if t.joiner.Open() {
			t.add(o, orphan, true)
		}
	}
	t.store.orphans = t.store.orphans[:0]
}

// hostOfStream reads "NODE-dataplane.systemd.UNIT" and "NODE.host.messages".
func hostOfStream(stream string) string {
	for _, tag := range [...]string{"-dataplane.", ".host."} {
		if host, _, found := strings.Cut(stream, tag); found {
			return host
		}
	}
	return ""
}

// seeStoredLine takes what follows the time in a store's text form: logcli's
// "{LABELS} LINE", the "STREAM LINE" of 'aws logs tail', or a line that has a form of its own.
func (t *Reader) seeStoredLine(at time.Time, rest string) bool {
	if at.Year() == 0 || kubeletlog.HasHeader(rest) {
		return false
	}
	r := storedRecord{at: at, line: t.line}
	word, afterWord := cutWord(rest)
	switch {
	case t.cutLabels(&r, &rest), hasOwnForm(rest):
	case hostOfStream(word) != "" || hasOwnForm(afterWord) && !strings.ContainsAny(word, `:"`):
		r.values[streamField], rest = word, afterWord
	default:
		return false
	}
	r.values[messageField] = rest
	t.addStored(r)
	return true
}

func hasOwnForm(line string) bool {
	stamp, _, _ := cutTime(line)
	return strings.HasPrefix(line, `{"`) || kubeletlog.HasHeader(line) || !stamp.IsZero()
}

// cutLabels takes {name="value", ...} off the start of a line.
func (t *Reader) cutLabels(r *storedRecord, line *string) bool {
	rest, ok := strings.CutPrefix(*line, "{")
	labelled := *r
	for ok && !strings.HasPrefix(rest, "}") {
		name, after, _ := strings.Cut(rest, "=")
		quoted, err := strconv.QuotedPrefix(after)
		if err != nil || strings.ContainsAny(name, `" `) {
			return false
		}
		if known, ok := fieldNames()[name]; ok && known.field != messageField {
			value, _ := strconv.Unquote(quoted) // It has just been checked.
			labelled.set(known, value)
		}
		rest = strings.TrimPrefix(after[len(quoted):], ", ")
	}
	if ok {
		*r, *line = labelled, strings.TrimLeft(rest[1:], " ")
	}
	return ok
}
