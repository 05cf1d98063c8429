package diagnose

import (
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
)

// A RuleMatcher tries the user's rules on each line.
type RuleMatcher struct {
	rules []windowedRule
	hit   func(key string, at time.Time, line string)
}

type windowedRule struct {
	Rule
	key    string
	window []string
}

// NewRuleMatcher calls hit with the Key of each rule that matches.
func NewRuleMatcher(rules []Rule, hit func(key string, at time.Time, line string)) *RuleMatcher {
	m := &RuleMatcher{hit: hit}
	for _, rule := range rules {
		m.rules = append(m.rules, windowedRule{Rule: rule, key: rule.Key()})
	}
	return m
}

// See takes the next line.
func (m *RuleMatcher) See(unit, identifier string, fromKubelet bool, line string, at time.Time) {
	for i := range m.rules {
		rule := &m.rules[i]
		if !rule.Reads(unit, identifier, fromKubelet) {
			continue
		}
		subject := strings.TrimSpace(line)
		if rule.Lines > 1 {
			rule.window = append(rule.window[max(0, len(rule.window)+1-rule.Lines):], subject)
			subject = strings.Join(rule.window, "\n")
		}
		if rule.Pattern.MatchString(subject) {
			m.hit(rule.key, at, strings.Clone(text.Clip(line, 2000)))
		}
	}
}
