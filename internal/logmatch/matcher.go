// Package logmatch turns a line into a match, for live and saved logs alike.
//
// A pod's author can put any text in the log, so a node's fault is looked for
// only in the words that come before the first quotation.
package logmatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A Matcher tells what a line, an event or a container's status is about.
type Matcher struct {
	patterns []compiledPattern
	phrases  *phraseSet[meaning]
}

// A meaning is what a phrase stands for. One of its fields is set, and perhaps escaped.
type meaning struct {
	// pattern is the index, plus one, of a pattern that starts with the phrase.
	pattern int
	stage   evidence.Stage
	quote   *quotation
	// raw means that a pod's text follows as it is, newlines and all.
	raw bool
	// escaped means that the phrase ends in a backslash, in place of its quotation mark.
	escaped bool
}

// New knows the patterns of a node's faults, and the lines that only look like them.
func New(patterns []Pattern) *Matcher {
	m := &Matcher{}
	for _, pattern := range NoisePatterns() {
		m.patterns = append(m.patterns, compile(pattern, evidence.NoiseScope))
	}
	for _, pattern := range WorkloadPatterns() {
		m.patterns = append(m.patterns, compile(pattern, evidence.WorkloadScope))
	}
	for _, pattern := range patterns {
		m.patterns = append(m.patterns, compile(pattern, evidence.NodeScope))
	}
	var phrases []phrase[meaning]
	learn := func(text string, what meaning) {
		phrases = append(phrases, phrase[meaning]{text, what})
		// Each level of quoting puts backslashes before a quotation mark.
		if start, ok := strings.CutSuffix(text, `"`); ok {
			what.escaped = true
			phrases = append(phrases, phrase[meaning]{start + `\`, what})
		}
	}
	for i, pattern := range m.patterns {
		for _, phrase := range pattern.choices[0] {
			learn(phrase, meaning{pattern: i + 1})
		}
	}
	for _, opening := range stageOpenings() {
		for phrase := range strings.SplitSeq(opening.phrases, "|") {
			learn(phrase, meaning{stage: opening.stage})
		}
	}
	for _, quote := range quotations() {
		for phrase := range strings.SplitSeq(quote.phrases, "|") {
			learn(phrase, meaning{quote: &quote})
		}
	}
	for phrase := range strings.SplitSeq(rawPhrases, "|") {
		learn(phrase, meaning{raw: true})
	}
	m.phrases = newPhraseSet(phrases)
	return m
}

// Skim reports whether a line could match: most cannot, and this is cheaper
// than parsing them. It also reports whether the line is of a kind in which old
// kubelets put a pod's command or output as it is, newlines and all.
func (m *Matcher) Skim(line string) (worth, rawText bool) {
	m.phrases.find(line, func(at, _ int, found *meaning) {
		worth = worth || found.pattern != 0 || found.quote != nil && found.quote.reason != ""
		// A dump in Go's syntax names the package, and quotes every string.
		rawText = rawText || found.raw && !strings.HasSuffix(line[:at], "v1.")
	})
	return worth, rawText
}

// Match reads a record of the kubelet's log.
func (m *Matcher) Match(record kubeletlog.Record) (evidence.Match, bool) {
	in := input{text: subject(record), pod: record.Pod, whole: record.Severity != 0}
	if record.Severity == 'F' {
		in.stage = evidence.StageKubeletStart
	}
	return m.match(in)
}

// MatchKernel reads one of the kernel's own lines.
func (m *Matcher) MatchKernel(line string) (evidence.Match, bool) {
	return m.matchHost(line, evidence.StageKernel)
}

// MatchRuntimeDeath reads one of systemd's own lines.
func (m *Matcher) MatchRuntimeDeath(line string) (evidence.Match, bool) {
	return m.matchHost(line, evidence.StageRuntimeDeath)
}

func (m *Matcher) matchHost(line string, stage evidence.Stage) (evidence.Match, bool) {
	match, ok := m.match(input{text: line, stage: stage})
	if !ok || match.Scope != evidence.NodeScope {
		return evidence.Match{}, false
	}
	return match, true
}

// AsSandboxError reads a failure to take down a sandbox again, as a failure to make the next one.
func (m *Matcher) AsSandboxError(stop evidence.Match) (evidence.Match, bool) {
	if stop.Stage != evidence.StageStop || !strings.Contains(stop.Text[:stop.Trusted], TeardownPhrase) {
		return stop, false
	}
	match, ok := m.match(input{text: stop.Text, pod: stop.Pod, stage: evidence.StageSandbox, whole: true})
	match.Time, match.Place, match.FromEvent, match.MaybeQuoted = stop.Time, stop.Place, stop.FromEvent, stop.MaybeQuoted
	return match, ok
}

// An input is a text, with what is known of it beforehand.
type input struct {
	text string
	pod  kubeletlog.Pod
	// stage is zero if the text must tell it.
	stage evidence.Stage
	// whole means that the text has its start, which a pasted fragment may have lost.
	whole bool
}

// A scan is what one pass over a text finds.
type scan struct {
	// stage is that of the earliest opening, which is at stageAt.
	stage   evidence.Stage
	stageAt int
	imageAt int
	// quote is the earliest quotation. The text before it is trusted.
	quote   *quotation
	trusted int
}

// A candidate is a pattern, by its index, whose first phrase is in a text and ends at end.
type candidate struct{ pattern, end int }

// scan also appends to candidates those in the trusted words, in the patterns' order and each at its earliest.
func (m *Matcher) scan(text string, candidates []candidate) (scan, []candidate) {
	s := scan{stage: evidence.NoStage, stageAt: len(text), imageAt: len(text), trusted: len(text)}
	var answer *quotation
	answerAt := len(text)
	m.phrases.find(text, func(at, end int, found *meaning) {
		if found.stage == evidence.StageImage {
			s.imageAt = min(s.imageAt, at)
		}
		switch {
		case found.pattern != 0 && !found.escaped:
			candidates = append(candidates, candidate{found.pattern - 1, end})
		case found.stage != 0 && at < s.stageAt && opensStage(text, at):
			s.stage, s.stageAt = found.stage, at
		case found.quote != nil && found.quote.fromRegistry:
			if at < answerAt {
				answer, answerAt = found.quote, at
			}
		case found.quote != nil && at < s.trusted && opensQuote(text[at:]):
			s.quote, s.trusted = found.quote, at
		}
	})
	// Outside a pull, the same words are the API server's or a plugin's.
	if s.imageAt < answerAt && answerAt < s.trusted {
		s.quote, s.trusted = answer, answerAt
	}
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.end > s.trusted })
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(a.pattern-b.pattern, a.end-b.end) })
	return s, slices.CompactFunc(candidates, func(a, b candidate) bool { return a.pattern == b.pattern })
}

// stageOf decides the stage from the trusted words.
func (s scan) stageOf(in input) evidence.Stage {
	stage := s.stage
	// A fault at these two stages can lead to a restart, so only a record's first words may name them.
	unconfirmed := in.whole && s.stageAt > 0 && stage.In(evidence.StageKubeletStart|evidence.StageCgroup)
	switch {
	case in.stage != 0:
		stage = in.stage
	case s.stageAt >= s.trusted, unconfirmed:
		stage = evidence.NoStage
	}
	// The kubelet reports a failed pull as a failure of StartContainer.
	if stage == evidence.StageContainer && s.imageAt < s.trusted {
		return evidence.StageImage
	}
	return stage
}

// canConclude reports whether the text has a shape in which its words can be believed at once.
func (s scan) canConclude(in input, match evidence.Match) bool {
	switch match.Stage {
	case evidence.NoStage:
		// A stage's words in the middle of a record may be a quotation.
		return !in.whole || s.stageAt == len(match.Text)
	case evidence.StageVolumes:
		// A CSI driver may repeat a volume's attributes in its answer.
		return !strings.Contains(match.Text, "rpc error")
	case evidence.StageImage:
		// An image's file names can be in the error, so only its very end is sure to be the runtime's.
		return s.quote == nil
	default:
		return true
	}
}

func (m *Matcher) match(in input) (evidence.Match, bool) {
	text := withoutMountArguments(in.text)
	found, candidates := m.scan(text, make([]candidate, 0, 16))
	trusted := text[:found.trusted]
	match := evidence.Match{Stage: found.stageOf(in), Pod: in.pod, Text: text, Trusted: found.trusted}
	if match.Stage == evidence.StageKubeletStart {
		found.quote = nil // No pod's spec explains the kubelet's death.
	}
	pattern := m.best(candidates, trusted, match.Stage)
	// A generic pattern gives way to a quotation that excuses the pod.
	if pattern != nil && pattern.generic && found.quote.excuses(match.Stage, trusted, text[found.trusted:]) {
		pattern = nil
	}
	switch {
	case pattern != nil:
		match.Reason, match.Scope, match.Generic = pattern.Reason, pattern.scope, pattern.generic
		match.Frequent, match.Timeout, match.Needs = pattern.Frequent, pattern.timeout, pattern.needs
		match.Cause = pattern.causeIn(trusted)
		fatal := match.Stage == evidence.StageKubeletStart && !pattern.generic
		match.Conclusive = fatal || pattern.conclusive && found.canConclude(in, match)
		if pattern.stageless {
			match.Stage = evidence.NoStage
		}
	case found.quote != nil && found.quote.reason != "":
		match.Reason, match.Scope, match.Needs = found.quote.reason, evidence.WorkloadScope, found.quote.needs
		match.Stage = found.quote.stageFor(match.Stage)
	default:
		return match, false
	}
	if match.Pod.Name == "" && match.Scope != evidence.NoiseScope && !match.Stage.In(evidence.HostStages) {
		match.Pod = podIn(trusted, match.Pod)
	}
	if match.Reason == ProbeFailing {
		match = asProbe(match)
	}
	return match, true
}

// best returns the first pattern that matches. A generic one gives way to any other.
func (m *Matcher) best(candidates []candidate, trusted string, stage evidence.Stage) *compiledPattern {
	var fallback *compiledPattern
	for _, c := range candidates {
		pattern := &m.patterns[c.pattern]
		tellsMore := fallback == nil || fallback.cause == "" && pattern.cause != ""
		if pattern.generic && !tellsMore || !pattern.matches(trusted, c.end, stage) {
			continue
		}
		if !pattern.generic {
			return pattern
		}
		fallback = pattern
	}
	return fallback
}

// subject returns the part of a record that says what went wrong.
func subject(record kubeletlog.Record) string {
	// Only the runtime's answer about a pod's status comes with no words of the kubelet's.
	if record.IsSyncError() && strings.HasPrefix(record.Err, "rpc error: ") {
		return StatusPhrase + record.Err
	}
	if record.IsSyncError() {
		return record.Err
	}
	if record.Message == "Event occurred" {
		return loggedEvent(record.Err)
	}
	// Event(v1.ObjectReference{...}): type: 'Warning' reason: 'Failed' MESSAGE
	if record.Err == "" && strings.HasPrefix(record.Message, "Event(v1.ObjectReference{") {
		_, reason, _ := strings.Cut(record.Message, " reason: '")
		_, message, _ := strings.Cut(reason, "' ")
		return loggedEvent(message)
	}
	return Words(record)
}
