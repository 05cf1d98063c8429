package engine

import (
	"cmp"
	"slices"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// judgeRules finds the rules whose lines have not yet been quiet for long enough.
// The state remembers a match that a new agent can no longer find in the log.
func judgeRules(before State, after *State, e *evidence.Evidence, s *Settings) (findings []Finding) {
	for _, rule := range s.Rules {
		k := key{rule.Reason, rule.Condition, true}
		if _, found := after.standing[k]; found || slices.Contains(s.Disabled, rule.Reason) {
			continue
		}
		hit := e.Log.Hits[rule.Key()]
		previous, stood := before.standing[k]
		if stood && previous.Seen.After(hit.Time) {
			hit = evidence.Hit{Time: previous.Seen, Text: previous.Detail}
		}
		if hit == (evidence.Hit{}) || e.Now.Sub(hit.Time) >= rule.ClearAfter {
			continue
		}
		finding := Finding{
			Reason: rule.Reason, Condition: rule.Condition, Message: cmp.Or(rule.Message, text.Quote(hit.Text)),
			Evidence: []string{"log: " + text.Quote(hit.Text)}, Pods: []string{}, Advice: rule.Advice, Repair: catalog.NoRepair,
			FromRule: true, Since: cmp.Or(previous.Since, hit.Time), Seen: hit.Time,
		}
		after.standing[k] = result{Since: finding.Since, Seen: hit.Time, Detail: hit.Text}
		findings = append(findings, finding)
	}
	return findings
}
