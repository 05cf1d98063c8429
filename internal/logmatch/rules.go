package logmatch

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Rule is a user's own pattern for the journal. It never leads to a repair.
type Rule struct {
	Reason evidence.Reason
	// Condition is empty for a rule that gives only events.
	Condition evidence.Condition
	// Unit or Identifier selects the lines. With neither, they are the kubelet's.
	Unit, Identifier string
	// Kernel selects the kernel's own lines instead, which no identifier can pass for.
	Kernel  bool
	Pattern *regexp.Regexp
	// Lines is how many of the latest lines the pattern sees, joined by newlines.
	Lines           int
	Message, Advice string
	ClearAfter      time.Duration
	// Healthy is what the condition says while it is False.
	HealthyReason  evidence.Reason
	HealthyMessage string
}

// Key is the same for rules that match the same lines.
func (r Rule) Key() string {
	return strings.Join([]string{string(r.Reason), r.Unit, r.Identifier, r.Pattern.String()}, "\x00")
}

// Reads reports whether the rule is for lines of this origin.
func (r Rule) Reads(unit, identifier string, fromKubelet bool) bool {
	if r.Unit == "" && r.Identifier == "" {
		return fromKubelet && !r.Kernel
	}
	return (r.Unit == "" || r.Unit == unit) && (r.Identifier == "" || r.Identifier == identifier)
}

// ReadsAs reports whether two rules are for the same lines.
func (r Rule) ReadsAs(other Rule) bool {
	return r.Unit == other.Unit && r.Identifier == other.Identifier && r.Kernel == other.Kernel
}

// MaxWindow is the most bytes of earlier lines that a pattern sees.
const MaxWindow = 64 << 10

// A RuleMatcher tries the user's rules on each line. One pass over the line
// finds the words of them all, and a pattern runs only where its words are.
type RuleMatcher struct {
	groups []*ruleGroup
	// phrases holds the words of all the groups that are long enough for it.
	phrases *phraseSet[*ruleWord]
	hit     func(key string, at time.Time, line string)
}

// A ruleGroup is the rules that read the same lines.
type ruleGroup struct {
	origin Rule
	rules  []screenedRule
	words  map[string]*ruleWord
	// short holds the words that must be searched for one by one.
	short []*ruleWord
	// count numbers the lines, from 1.
	count int
	// window holds the latest lines, up to mostLines, and bytes is their size.
	window           []string
	mostLines, bytes int
}

type ruleWord struct {
	text  string
	group *ruleGroup
	// lastIn is the number of the last line that had it.
	lastIn int
}

type screenedRule struct {
	pattern *regexp.Regexp
	lines   int
	key     string
	// needs holds the words of each wordChoice.
	needs [][]*ruleWord
}

// NewRuleMatcher calls hit with the Key of each rule that matches.
func NewRuleMatcher(rules []Rule, hit func(key string, at time.Time, line string)) *RuleMatcher {
	m := &RuleMatcher{hit: hit}
	var phrases []phrase[*ruleWord]
	for _, rule := range rules {
		group := m.groupOf(rule)
		screened := screenedRule{pattern: rule.Pattern, lines: max(1, rule.Lines), key: rule.Key()}
		parsed, _ := syntax.Parse(rule.Pattern.String(), syntax.Perl) // It has been compiled.
		for _, choice := range wordsOf(parsed) {
			screened.needs = append(screened.needs, group.learn(choice, &phrases))
		}
		group.rules, group.mostLines = append(group.rules, screened), max(group.mostLines, screened.lines)
	}
	if phrases != nil {
		m.phrases = newPhraseSet(phrases)
	}
	return m
}

func (m *RuleMatcher) groupOf(rule Rule) *ruleGroup {
	at := slices.IndexFunc(m.groups, func(g *ruleGroup) bool { return g.origin.ReadsAs(rule) })
	if at < 0 {
		at, m.groups = len(m.groups), append(m.groups, &ruleGroup{origin: rule, words: map[string]*ruleWord{}})
	}
	return m.groups[at]
}

// learn adds each new word to phrases, if a phraseSet can take it.
func (g *ruleGroup) learn(choice wordChoice, phrases *[]phrase[*ruleWord]) (words []*ruleWord) {
	for _, text := range choice {
		word := g.words[text]
		if word == nil {
			word = &ruleWord{text: text, group: g}
			g.words[text] = word
			if len(text) >= shortestPhrase && len(*phrases) < mostPhrases {
				*phrases = append(*phrases, phrase[*ruleWord]{text, word})
			} else {
				g.short = append(g.short, word)
			}
		}
		words = append(words, word)
	}
	return words
}

// Restart forgets the lines so far, and calls another hit for those that follow.
func (m *RuleMatcher) Restart(hit func(key string, at time.Time, line string)) {
	m.hit = hit
	for _, group := range m.groups {
		group.window, group.bytes = nil, 0
	}
}

// See takes the next line of a program's, and keeps none of its bytes.
func (m *RuleMatcher) See(unit, identifier string, fromKubelet bool, line string, at time.Time) {
	for _, group := range m.groups {
		if group.origin.Reads(unit, identifier, fromKubelet) {
			m.try(group, line, at)
		}
	}
}

// SeeKernel takes the next line of the kernel's.
func (m *RuleMatcher) SeeKernel(line string, at time.Time) {
	for _, group := range m.groups {
		if group.origin.Kernel {
			m.try(group, line, at)
		}
	}
}

func (m *RuleMatcher) try(group *ruleGroup, line string, at time.Time) {
	group.push(strings.TrimSpace(line))
	m.findWords(group, line)
	for i := range group.rules {
		rule := &group.rules[i]
		lines := min(rule.lines, len(group.window))
		if rule.hasWordsAfter(group.count-lines) && rule.pattern.MatchString(strings.Join(group.window[len(group.window)-lines:], "\n")) {
			m.hit(rule.key, at, strings.Clone(text.Clip(line, 2000)))
		}
	}
	for len(group.window) >= group.mostLines || group.bytes > MaxWindow {
		group.bytes -= len(group.window[0])
		group.window = slices.Delete(group.window, 0, 1)
	}
	if last := len(group.window) - 1; last >= 0 {
		group.window[last] = strings.Clone(group.window[last])
	}
}

func (g *ruleGroup) push(line string) {
	g.window, g.bytes = append(g.window, line), g.bytes+len(line)
	g.count++
}

func (m *RuleMatcher) findWords(group *ruleGroup, line string) {
	if len(group.words) == 0 {
		return
	}
	folded := fold(line)
	if len(group.short) < len(group.words) {
		m.phrases.find(folded, func(_, _ int, found **ruleWord) {
			if word := *found; word.group == group {
				word.lastIn = group.count
			}
		})
	}
	for _, word := range group.short {
		if strings.Contains(folded, word.text) {
			word.lastIn = group.count
		}
	}
}

func (r *screenedRule) hasWordsAfter(line int) bool {
	for _, choice := range r.needs {
		if !slices.ContainsFunc(choice, func(word *ruleWord) bool { return word.lastIn > line }) {
			return false
		}
	}
	return true
}
