package analyze

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// ruleHits are the lines that one of the user's rules has matched on one node.
type ruleHits struct {
	span
	count  int
	latest Quote
}

func (n *node) addHits(key string, added *ruleHits) {
	hits := n.hits[key]
	if hits == nil {
		n.hits[key] = added
		return
	}
	if !added.last.Time.Before(hits.last.Time) {
		hits.latest = added.latest
	}
	hits.join(added.span)
	hits.count += added.count
}

// Hits returns the last line that a rule has matched on any node, and the count of all.
func (a *Analyzer) Hits(rule logmatch.Rule) (all evidence.Hit) {
	for _, name := range slices.Sorted(maps.Keys(a.nodes)) {
		hits := a.nodes[name].hits[rule.Key()]
		if hits == nil {
			continue
		}
		all.Count += hits.count
		if !hits.last.Time.Before(all.Time) {
			all.Time, all.Text = hits.last.Time, hits.latest.Text
		}
	}
	return all
}

// hit takes a line that the user's rule with that key has matched.
func (s *source) hit(key string, _ time.Time, line string) {
	o := s.latest
	if o.Program == logformat.Kubelet || o.Program == logformat.Runtime {
		o.Program = logformat.Unnamed
	}
	n := s.admit(o, key+line, true)
	if n == nil {
		return
	}
	n.addHits(key, &ruleHits{span{o.At, o.At}, 1, Quote{s.log.Location(o.Line), line}})
	rule := s.settings.Rules[slices.IndexFunc(s.settings.Rules, func(r logmatch.Rule) bool { return r.Key() == key })]
	s.matches[Match{Reason: rule.Reason, Scope: evidence.NodeScope}]++
	if rule.Condition != "" && !slices.Contains(s.settings.Disabled, rule.Reason) {
		s.ruleLine = o.Line
	}
}
