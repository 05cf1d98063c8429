package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
)

// A Rule is a user's own pattern for the journal. It never leads to a repair.
type Rule struct {
	Reason Reason
	// Condition is empty for a rule that gives only events.
	Condition Condition
	// Unit or Identifier selects the lines. With neither, they are the kubelet's.
	Unit, Identifier string
	Pattern          *regexp.Regexp
	// Lines is how many of the latest lines the pattern sees, joined by newlines.
	Lines           int
	Message, Advice string
	ClearAfter      time.Duration
	// Healthy is what the condition says while it is False.
	HealthyReason  Reason
	HealthyMessage string
}

// Key is the same for rules that match the same lines.
func (r Rule) Key() string {
	return strings.Join([]string{string(r.Reason), r.Unit, r.Identifier, r.Pattern.String()}, "\x00")
}

// A Hit is the last match of a rule, and the count of all.
type Hit struct {
	Time  time.Time
	Text  string
	Count int
}

// Finding describes a match of the rule.
func (r Rule) Finding(hit Hit) Finding {
	return Finding{
		Reason: r.Reason, Condition: r.Condition, Message: cmp.Or(r.Message, text.Quote(hit.Text)),
		Evidence: []string{"log: " + text.Quote(hit.Text)}, Pods: []string{}, Advice: r.Advice, Repair: NoRepair,
	}
}

// ruleFindings returns those whose lines have not yet been quiet for long enough.
func ruleFindings(e *Evidence, s Settings) (findings []Finding) {
	for _, rule := range s.Rules {
		hit, ok := e.Log.Hits[rule.Key()]
		again := slices.ContainsFunc(findings, func(f Finding) bool { return f.Reason == rule.Reason && f.Condition == rule.Condition })
		if ok && !again && e.Now.Sub(hit.Time) < rule.ClearAfter && !slices.Contains(s.Disabled, rule.Reason) {
			findings = append(findings, rule.Finding(hit))
		}
	}
	return findings
}

func ruleConditions(e *Evidence, s Settings) (conditions []conditionInfo) {
	for _, rule := range s.Rules {
		if rule.Condition != "" && !slices.ContainsFunc(conditions, func(c conditionInfo) bool { return c.name == rule.Condition }) {
			conditions = append(conditions, conditionInfo{
				rule.Condition, cmp.Or(rule.HealthyReason, "NoRecentMatch"), cmp.Or(rule.HealthyMessage, "No log rule has matched lately"), e.Log.Blind,
			})
		}
	}
	return conditions
}

// Reads reports whether the rule is for lines of this origin.
func (r Rule) Reads(unit, identifier string, fromKubelet bool) bool {
	if r.Unit == "" && r.Identifier == "" {
		return fromKubelet
	}
	return (r.Unit == "" || r.Unit == unit) && (r.Identifier == "" || r.Identifier == identifier)
}
