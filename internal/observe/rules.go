//go:build linux

package observe

import (
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/diagnose"
	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A ruleMatcher tries the user's rules on each line.
type ruleMatcher struct {
	rules []windowedRule
	hit   func(key string, at time.Time, line string)
}

type windowedRule struct {
	diagnose.Rule
	key    string
	window []string
}

func newRuleMatcher(rules []diagnose.Rule, hit func(key string, at time.Time, line string)) *ruleMatcher {
	m := &ruleMatcher{hit: hit}
	for _, rule := range rules {
		m.rules = append(m.rules, windowedRule{Rule: rule, key: rule.Key()})
	}
	return m
}

// matches returns what the rules read besides the kubelet's lines.
func (m *ruleMatcher) matches() (matches []journal.Match) {
	var units, identifiers []string
	for _, rule := range m.rules {
		if rule.Unit != "" {
			units = append(units, rule.Unit)
		} else if rule.Identifier != "" {
			identifiers = append(identifiers, rule.Identifier)
		}
	}
	if units != nil {
		matches = append(matches, journal.Match{Field: "_SYSTEMD_UNIT", Values: units})
	}
	if identifiers != nil {
		matches = append(matches, journal.Match{Field: "SYSLOG_IDENTIFIER", Values: identifiers})
	}
	return matches
}

func (m *ruleMatcher) see(unit, identifier string, fromKubelet bool, line string, at time.Time) {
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
