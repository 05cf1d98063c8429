package analyze

import (
	"cmp"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// An origin says whose a line is, and where it was found.
type origin struct {
	host, unit, identifier string
	speaker                speaker
	at                     moment
	line                   int
}

// A source turns one file's lines into matches.
type source struct {
	*Analyzer
	input
	nodeName string
	nodeSure bool
	// trusted means that lines with no prefix are taken for a kubelet's.
	trusted bool
	// isDmesg and isRuntimeLog mean that the file's name says whose its lines are.
	isDmesg, isRuntimeLog bool
	// line is the number of the line being read, or of the entry if countsEntries is set.
	line          int
	countsEntries bool

	joiner kubeletlog.Joiner
	// from is the origin of the record in the joiner, if one is open.
	from, latest origin
	cut, split   bool
	// lent means that each line's bytes are the journal reader's, which will write over them.
	lent bool
	// headed means that a record with a header has been seen.
	headed   bool
	inAQuote bool
	// refused means that some of its errors were not kept, for want of memory.
	refused bool
	// preview holds for a record only if it has the same text.
	preview *preview

	// These save work on a line that is like the one before it.
	known struct {
		unit, identifier string
		speaker          speaker
		minute           string
		minuteTime       moment
		day              int
		dayShift         int64
	}
}

func (a *Analyzer) newSource(in input) *source {
	name := strings.ToLower(path.Base(in.name))
	s := &source{
		Analyzer: a, input: in, preview: &preview{},
		trusted:      in.member == "" || strings.Contains(strings.ToLower(in.member), "kubelet"),
		isDmesg:      strings.Contains(name, "dmesg"),
		isRuntimeLog: strings.Contains(name, "containerd") || strings.Contains(name, "crio"),
	}
	s.known.speaker = unnamed
	s.nodeName, s.nodeSure = nodeOf(in.member)
	s.rules.Restart(s.hit)
	return s
}

func (s *source) speakerOf(unit, identifier string) speaker {
	if unit != s.known.unit || identifier != s.known.identifier {
		s.known.unit, s.known.identifier, s.known.speaker = unit, identifier, speakerOf(unit, identifier)
	}
	return s.known.speaker
}

// date gives a stamp its year if it has none. All of one day's stamps move by the same amount.
func (s *source) date(stamp time.Time) moment {
	if stamp.IsZero() || stamp.Unix() >= 0 {
		return moment{stamp, !stamp.IsZero()}
	}
	if day := stamp.YearDay(); day != s.known.day {
		s.known.day, s.known.dayShift = day, undated(stamp, s.changed).time.Unix()-stamp.Unix()
	}
	return moment{time: time.Unix(stamp.Unix()+s.known.dayShift, int64(stamp.Nanosecond())).UTC()}
}

// headerTime reads the stamp of a klog header, "Lmmdd hh:mm:ss.uuuuuu", without parsing the line.
func (s *source) headerTime(line string) moment {
	if minute := line[1:11]; minute != s.known.minute {
		stamp, _ := time.Parse("0102 15:04", minute) // A stamp that is out of range is no time.
		s.known.minute, s.known.minuteTime = strings.Clone(minute), s.date(stamp)
	}
	at := s.known.minuteTime
	if !at.time.IsZero() {
		seconds, _ := strconv.Atoi(line[12:14]) // The header has digits in both places.
		micros, _ := strconv.Atoi(line[15:21])
		at.time = at.time.Add(time.Duration(seconds)*time.Second + time.Duration(micros)*time.Microsecond)
	}
	return at
}

func (s *source) place(line int) string {
	if s.countsEntries {
		return s.name + ", entry " + strconv.Itoa(line)
	}
	return s.name + ":" + strconv.Itoa(line)
}

func (s *source) addEntry(e *journal.Entry) {
	o := origin{host: e.Host, unit: e.Unit, identifier: e.Identifier, at: moment{e.Realtime.UTC(), true}}
	if o.speaker = s.speakerOf(e.Unit, e.Identifier); s.restOfSplit(o, e.Split) {
		return
	}
	// Most of the kubelet's lines are only counted, so record copies the others.
	line := e.Message
	if s.lent && o.speaker != kubelet {
		line = strings.Clone(line)
	}
	s.add(o, line, true)
}

// restOfSplit reports whether an entry is the rest of a line that journald split, which could start with anything.
func (s *source) restOfSplit(o origin, goesOn bool) (rest bool) {
	if o.speaker == kubelet {
		rest, s.split = s.split, goesOn
	}
	return rest
}

// add takes a line. One that is not whole was cut off.
func (s *source) add(o origin, line string, whole bool) {
	if s.nodeSure || o.host == "" {
		o.host = s.nodeName
	}
	o.line = s.line
	if o.at.time.IsZero() && kubeletlog.HasHeader(line) {
		o.at = s.headerTime(line)
	}
	if o.speaker == unnamed && (s.trusted || s.isRuntimeLog) && !s.joiner.Open() && !s.inAQuote && startsAsLogrus(line) {
		o.speaker = containerRuntime
	}
	s.latest = o
	fromKubelet := o.speaker == kubelet || o.speaker == unnamed && s.trusted
	s.rules.See(o.unit, cmp.Or(o.identifier, "kubelet"), fromKubelet, line, o.at.time)
	switch o.speaker {
	case stranger:
	case initSystem:
		s.seeInit(o, line)
	case kernel:
		s.rules.SeeKernel(line, o.at.time)
		s.seeKernel(o, line)
	case containerRuntime:
		s.seeRuntime(o, line, whole)
	case kubelet, unnamed:
		s.join(o, line, whole)
	}
}

func startsAsLogrus(line string) bool {
	return strings.HasPrefix(line, `time="`) || strings.HasPrefix(line, "level=") ||
		strings.HasPrefix(line, "{") && strings.Contains(line, `"level":"`) && strings.Contains(line, `"time":"`)
}

func (s *source) join(o origin, line string, whole bool) {
	// The lines of one record are written at once, which only a prefix can show.
	late := func() bool { return o.speaker != unnamed && o.at.time.Sub(s.from.at.time).Abs() > 2*time.Second }
	if s.joiner.Open() && (o.host != s.from.host || late()) {
		s.flush()
	}
	if !s.joiner.Open() {
		s.from = o
	}
	s.cut = !whole
	s.joiner.Add(line, s.record)
}

func (s *source) flush() { s.joiner.Flush(s.record) }

// admit returns the node of a line, or nil if the options leave the line out or another file has had it.
func (s *source) admit(o origin, line string, recognised bool) *node {
	if !s.inView(o.host, o.at) {
		return nil
	}
	n := s.node(o.host)
	if s.repeated(n, line, o.at, recognised) {
		s.file.Repeated++
		return nil
	}
	n.span.include(o.at)
	switch o.speaker {
	case kubelet:
		s.kubeletLines++
		n.kubeletLines++
		n.kubeletSpan.include(o.at)
	case containerRuntime:
		s.file.RuntimeLines++
		n.runtimeLines++
	case initSystem, kernel, stranger:
		s.file.OtherLines++
	case unnamed: // Its reader has counted it.
	}
	return n
}

func (s *source) keepMatch(n *node, match evidence.Match, o origin) {
	if match.Matters() {
		match.Place = s.place(o.line)
	}
	s.countOn(n, match, o.at, 1, 0)
}

// count takes a match that is from no log, such as a pasted event's.
func (s *source) count(host string, match evidence.Match, at moment, repeats int, over time.Duration) {
	if n := s.admit(origin{host: host, at: at, speaker: unnamed}, match.Pod.Name+" "+match.Text, true); n != nil {
		n.kubeletLines++
		match.Place = s.place(s.line)
		s.countOn(n, match, at, repeats, over)
	}
}

func (s *source) seeInit(o origin, line string) {
	match, ok := s.matcher.Match(kubeletlog.ParseFragment(line))
	// Of what these say, only the bus, the slices and the kubelet's deaths are to the point.
	if !ok || match.Scope == evidence.WorkloadScope || match.Reason == catalog.KernelLimitReached {
		return
	}
	if n := s.admit(o, line, true); n != nil {
		s.keepMatch(n, match, o)
	}
}

func (s *source) seeKernel(o origin, line string) {
	// dmesg and some syslogs put the time since boot, or the date, in brackets.
	if _, rest, closed := strings.Cut(line, "] "); closed && line[0] == '[' {
		line = rest
	}
	if match, ok := s.matcher.MatchKernel(line); ok {
		if n := s.admit(o, line, true); n != nil {
			s.keepMatch(n, match, o)
		}
	}
}

func (s *source) seeRuntime(o origin, text string, whole bool) {
	line, ok := logmatch.ParseRuntimeLine(text)
	if !ok {
		return
	}
	if o.at.time.IsZero() {
		o.at = moment{line.Time, !line.Time.IsZero()}
	}
	// A line before --since, or one that is repeated, still tells which pod an ID belongs to.
	match, matched := s.runtimeLog.Match(line)
	if n := s.admit(o, text, matched); n != nil && matched && (whole || !match.Generic) {
		s.keepMatch(n, match, o)
	}
}

// record takes a whole record from the joiner.
func (s *source) record(text string) {
	o := s.from
	// The joiner may have ended this record on seeing the line that starts the next.
	s.from = s.latest
	if kubeletlog.HasHeader(text) && s.seeRoutine(o, text) {
		return
	}
	if s.lent {
		text = strings.Clone(text)
	}
	record, headed := s.parse(text)
	switch {
	case headed:
		s.headed, s.inAQuote = true, false
		if o.speaker == unnamed && kubeletSource(record.Source) {
			s.trusted, o.speaker = true, kubelet
		}
		if o.at.time.IsZero() {
			o.at = s.date(record.Time)
		}
	case strings.TrimSpace(text) == "":
		s.inAQuote = false
		return
	case s.inAQuote && !strings.HasPrefix(strings.TrimSpace(text), "Output: Failed to "):
		return
	case s.headed && (s.cut || strings.HasPrefix(text, "{")):
		return
	default:
		record = kubeletlog.ParseFragment(strings.TrimSpace(text))
	}
	if o.speaker != unnamed || s.trusted {
		s.seeRecord(o, text, record, headed)
	}
}

// seeRoutine counts a line with a klog header that needs no parsing, as most do not. It reports false for any other.
func (s *source) seeRoutine(o origin, text string) bool {
	_, fromFile := cutWord(text[len("Lmmdd hh:mm:ss.uuuuuu"):])
	if text[0] == 'E' || tellsOfNodeStatus(fromFile) {
		return false
	}
	if s.worthParsing(text) {
		return false
	}
	s.headed, s.inAQuote = true, false
	if o.speaker == unnamed && kubeletSource(fromFile) {
		s.trusted, o.speaker = true, kubelet
	}
	if o.speaker == unnamed && s.trusted && strings.Contains(text, "ubelet") {
		return false
	}
	if o.speaker == kubelet {
		s.admit(o, text, false)
	}
	return true
}

func (s *source) seeRecord(o origin, text string, record kubeletlog.Record, headed bool) {
	match, matched := s.match(text, record)
	s.inAQuote = match.Trusted < len(match.Text)
	// A line that was cut off has lost the very words that would say whose fault it is.
	matched = matched && (!s.cut || !match.Generic)
	sign, isSign := statusSignIn(record)
	if o.speaker == unnamed && !matched && !isSign && (!headed || !strings.Contains(strings.ToLower(record.Message), "kubelet")) {
		return
	}
	o.speaker = kubelet
	n := s.admit(o, text, matched || isSign || record.Severity == 'E')
	if n == nil {
		return
	}
	quote := func() Quote { return newQuote(s.place(o.line), record) }
	// Among whole records, a line with no header is the rest of some text.
	own := headed || !s.headed
	switch {
	case isSign && own && match.Scope != evidence.NodeScope:
		n.status.add(sign, o.at, quote)
	case !matched && record.Severity == 'E' && !s.cut && s.hasRoom():
		n.unknown.add(record, o.at, quote)
	}
	if matched && own && match.Stage == evidence.StageKubeletStart && match.Scope == evidence.NodeScope {
		n.status.died(o.at, quote())
	}
	if matched {
		match.Conclusive = match.Conclusive && own
		s.keepMatch(n, match, o)
	}
}

func (s *source) hit(key string, _ time.Time, line string) {
	o := s.latest
	if o.speaker == kubelet || o.speaker == containerRuntime {
		o.speaker = unnamed
	}
	if n := s.admit(o, key+line, true); n != nil {
		s.countHit(n, key, line, o.at, s.place(o.line))
	}
}
