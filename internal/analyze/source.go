package analyze

import (
	"cmp"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A source turns one file's lines and events into matches. It is the logformat.Handler and the objects.Handler of that file.
type source struct {
	*Analyzer
	file bundle.File
	log  *logformat.Reader
	// id is the file's number, from 1, and counts its entry in the coverage.
	id     int32
	counts File
	// outsideBefore is how many lines the options had left out before this file.
	outsideBefore int
	// latest is the origin of the line that the user's rules are looking at.
	latest logformat.Origin
	// ruleLine is the last line that a rule with a condition has matched. Its error is not unknown to the user.
	ruleLine int
	// refused means that some of its errors were not kept, for want of memory.
	refused bool
}

// Line shows each line to the user's rules, and matches those of the programs that write one line to a record.
func (s *source) Line(o logformat.Origin, line string, whole bool) {
	s.latest = o
	fromKubelet := o.Program == logformat.Kubelet || o.Program == logformat.Unnamed && s.log.Trusted
	s.rules.See(o.Unit, cmp.Or(o.Identifier, "kubelet"), fromKubelet, line, o.At.Time)
	switch o.Program {
	case logformat.Init:
		match, ok := s.matcher.MatchRuntimeDeath(line)
		if !ok {
			match, ok = s.matcher.Match(kubeletlog.ParseFragment(line))
		}
		// Of what systemd says, only the bus, the slices and the deaths of the kubelet and the runtime are to the point.
		if ok && match.Scope != evidence.WorkloadScope && match.Reason != catalog.KernelLimitReached {
			s.keep(s.admit(o, line, true), o, match)
		}
	case logformat.Kernel:
		s.rules.SeeKernel(line, o.At.Time)
		// dmesg and some syslogs put the time since boot, or the date, in brackets.
		if _, rest, closed := strings.Cut(line, "] "); closed && line[0] == '[' {
			line = rest
		}
		if match, ok := s.matcher.MatchKernel(line); ok {
			s.keep(s.admit(o, line, true), o, match)
		}
	case logformat.Proxy:
		record, _ := kubeletlog.Parse(line) // A line with no header is the rest of another, and matches nothing.
		if match, ok := s.matcher.Match(record); ok && match.Stage == evidence.StageProxy {
			s.keep(s.admit(o, line, true), o, match)
		}
	case logformat.Runtime:
		s.seeRuntime(o, line, whole)
	}
}

func (s *source) seeRuntime(o logformat.Origin, text string, whole bool) {
	line, ok := logmatch.ParseRuntimeLine(text)
	if !ok {
		return
	}
	if o.At.Time.IsZero() {
		o.At = logformat.Moment{Time: line.Time, Dated: !line.Time.IsZero()}
	}
	// A line before --since, or one that is repeated, still tells which pod an ID belongs to.
	match, matched := s.runtimeLog.Match(line)
	if n := s.admit(o, text, matched); matched && (whole || !match.Generic) {
		s.keep(n, o, match)
	}
}

// Routine counts a line that no pattern could match, as most cannot.
func (s *source) Routine(o logformat.Origin, text string) bool {
	mayNameKubelet := o.Program == logformat.Unnamed && s.log.Trusted && strings.Contains(text, "ubelet")
	if worth, _ := s.matcher.Skim(text); worth || mayNameKubelet || catalog.SavedMatcher().Skim(text) {
		return false
	}
	if o.Program != logformat.Kubelet {
		return true
	}
	if n := s.admit(o, text, false); n != nil {
		if start, ok := kubeletlog.ParseStart(text); ok {
			n.timeline.AddStart(start, o.At.Time)
		}
	}
	return true
}

// Record matches a record. One with no prefix counts as the kubelet's if a pattern knows it, or if it names the kubelet.
func (s *source) Record(r logformat.Record) {
	match, matched := s.matcher.Match(r.Record)
	s.log.InQuote = match.Trusted < len(match.Text)
	// A line that was cut off has lost the very words that would say whose fault it is.
	matched = matched && (!r.Cut || !match.Generic)
	saved := catalog.MatchSaved(r.Record, match, matched)
	unknown := len(saved) == 1 && saved[0].Reason == catalog.UnknownErrors
	recognised := matched || saved != nil && !unknown
	o := r.Origin
	if o.Program == logformat.Unnamed && !recognised && (!r.HasHeader || !strings.Contains(strings.ToLower(r.Message), "kubelet")) {
		return
	}
	o.Program = logformat.Kubelet
	n := s.admit(o, r.Text, recognised || unknown)
	if n == nil {
		return
	}
	if start, ok := r.Start(); ok && r.HasHeader {
		n.timeline.AddStart(start, o.At.Time)
	}
	if r.Stray || unknown && (r.Cut || s.ruleLine == o.Line) {
		saved = nil
	}
	for _, m := range saved {
		s.addToTimeline(n, o, m, 1, 0)
	}
	if matched {
		match.Conclusive = match.Conclusive && !r.Stray
		s.keep(n, o, s.promoteCrash(match))
	}
}

// promoteCrash makes a system pod's crash loop count, since a log has no statuses that would show it.
func (s *source) promoteCrash(m evidence.Match) evidence.Match {
	if m.Reason != logmatch.ContainerCrashing || m.Pod.Name == "" {
		return m
	}
	if !s.settings.System.Includes(evidence.Pod{Namespace: m.Pod.Namespace, Static: evidence.StaticUID(m.Pod.UID)}) {
		return m
	}
	if backOff, _ := evidence.BackOff(m.Text); backOff >= evidence.ThirdBackOff {
		m.Reason, m.Scope, m.Stage = catalog.SystemPodCrashLooping, evidence.NodeScope, evidence.StageRunning
	}
	return m
}

// admit counts a line, and returns its node. It gives nil if the options leave the line out or another file has had it.
func (s *source) admit(o logformat.Origin, line string, recognised bool) *node {
	if !s.inView(o.Host, o.At) {
		return nil
	}
	n := s.node(o.Host)
	if s.repeated(n, line, o.At, recognised) {
		s.counts.Repeated++
		return nil
	}
	n.span.include(o.At)
	switch o.Program {
	case logformat.Kubelet:
		s.counts.KubeletLines++
		n.kubeletLines++
		n.kubeletSpan.include(o.At)
		n.timeline.AddLine(o.At.Time)
	case logformat.Runtime:
		s.counts.RuntimeLines++
		n.runtimeLines++
	case logformat.Init, logformat.Kernel, logformat.Proxy, logformat.OtherProgram:
		s.counts.OtherLines++
	case logformat.Unnamed: // The caller has counted it.
	}
	return n
}

// keep adds the match of a line to its node, if admit gave one.
func (s *source) keep(n *node, o logformat.Origin, match evidence.Match) {
	s.keepRepeats(n, o, match, 1, 0)
}

// keepRepeats is keep for an event, which can say how often it was repeated, and over what time.
func (s *source) keepRepeats(n *node, o logformat.Origin, match evidence.Match, repeats int, over time.Duration) {
	if n == nil {
		return
	}
	s.matches[Match{Reason: match.Reason, Scope: match.Scope}]++
	s.addToTimeline(n, o, match, repeats, over)
}

func (s *source) addToTimeline(n *node, o logformat.Origin, match evidence.Match, repeats int, over time.Duration) {
	if o.At.Dated {
		n.dated.include(o.At)
	}
	if match.Matters() && s.hasRoom() {
		match.Time = o.At.Time
		n.timeline.Add(match, repeats, over, func() string { return s.log.Location(o.Line) })
	}
}
