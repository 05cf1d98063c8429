package analyze

import (
	"maps"
	"slices"

	"github.com/nodeagent/nodeagent/internal/evidence"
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
