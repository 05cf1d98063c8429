package logmatch

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// FirstWords matches patterns against the start of a record, which no pod can choose. Their first parts match in any case.
type FirstWords struct {
	patterns []compiledPattern
	// openings holds how each first phrase opens, which turns most records away.
	openings []uint32
}

// NewFirstWords returns a matcher of those patterns alone. Their stages do not count.
func NewFirstWords(patterns []Pattern) (all FirstWords) {
	for _, pattern := range patterns {
		compiled := compile(pattern.At(evidence.NoStage), evidence.SavedScope)
		all.patterns = append(all.patterns, compiled)
		for _, phrase := range compiled.choices[0] {
			all.openings = append(all.openings, opening(phrase))
		}
	}
	slices.Sort(all.openings)
	all.openings = slices.Compact(all.openings)
	return all
}

// opening gives the first four bytes of a text, the same in either case.
func opening(text string) uint32 {
	if len(text) < 4 {
		return 0
	}
	return fourBytes(text) | caseBit*0x01010101
}

// candidates returns the patterns, unless none can start as the text does.
func (f FirstWords) candidates(text string) []compiledPattern {
	if slices.Contains(f.openings, opening(text)) {
		return f.patterns
	}
	return nil
}

// Skim reports whether a line with a klog header could match, without parsing it.
func (f FirstWords) Skim(line string) bool {
	_, message, _ := strings.Cut(line, "] ")
	message = strings.TrimPrefix(message, `"`)
	for i := range f.candidates(message) {
		if f.patterns[i].startOf(message) > 0 {
			return true
		}
	}
	return false
}

// Match returns a match for each pattern that the record starts with. A pod's sync error starts with its cause.
func (f FirstWords) Match(record kubeletlog.Record) (matches []evidence.Match) {
	start := record.Message
	if record.IsSyncError() {
		start = record.Err
	}
	for i := range f.candidates(start) {
		p := &f.patterns[i]
		if end := p.startOf(start); end > 0 && p.matches(subject(record), end, evidence.NoStage) {
			matches = append(matches, evidence.Match{Reason: p.Reason, Scope: p.scope, Cause: cmp.Or(p.cause, p.parts[0]), Text: Words(record)})
		}
	}
	return matches
}

// startOf returns the length of the pattern's first phrase that text starts with, or zero.
func (p *compiledPattern) startOf(text string) int {
	for _, phrase := range p.choices[0] {
		// Most phrases differ in the last letter, which is cheaper to compare.
		if last := len(phrase) - 1; len(text) > last && text[last]|caseBit == phrase[last]|caseBit && strings.EqualFold(text[:len(phrase)], phrase) {
			return len(phrase)
		}
	}
	return 0
}

// Words gives a record's message with its error.
func Words(record kubeletlog.Record) string {
	if record.Err == "" {
		return record.Message
	}
	return record.Message + ": " + record.Err
}

// Wording gives an error's first few plain words, which leaves out its names, paths and numbers.
func Wording(record kubeletlog.Record) string {
	const mostWords, mostBytes = 8, 300
	var wording strings.Builder
	wording.Grow(96)
	wording.WriteString(text.Clip(record.Source, mostBytes))
	words := 0
	for _, part := range [...]string{record.Message, record.Err} {
		for word := range strings.SplitSeq(part[:min(len(part), mostBytes)], " ") {
			word = strings.TrimRight(word, ":,.")
			if word == "" || word == record.Pod.Name || strings.ContainsFunc(word, isNoLetter) {
				continue
			}
			wording.WriteByte(' ')
			wording.WriteString(word)
			if words++; words == mostWords {
				return wording.String()
			}
		}
	}
	return wording.String()
}

func isNoLetter(r rune) bool { return !unicode.IsLetter(r) }
