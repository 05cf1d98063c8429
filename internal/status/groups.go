package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Group is the nodes that have one reason.
type Group struct {
	Reason catalog.Reason `json:"reason"`
	Nodes  []string       `json:"nodes"`
	// Since is when the problem began on the first of them.
	Since  time.Time `json:"since,omitzero"`
	Shared []Trait   `json:"shared,omitempty"`
}

// A Trait is something that nine in ten of a group's nodes have, and at most one
// in ten of the Ready nodes with no problem.
type Trait struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Sick of SickTotal nodes have it, and Others of OthersTotal.
	Sick        int `json:"sick"`
	SickTotal   int `json:"sickTotal"`
	Others      int `json:"others"`
	OthersTotal int `json:"othersTotal"`
}

func (t Trait) String() string {
	return fmt.Sprintf("%s %s: %d of the %d, and %d of %s with no problem",
		t.Name, t.Value, t.Sick, t.SickTotal, t.Others, text.Count(t.OthersTotal, "node"))
}

// groupNodes returns the largest group first.
func groupNodes(nodes []*Node) (groups []Group) {
	var others []*Node
	sick, since := map[catalog.Reason][]*Node{}, map[catalog.Reason]time.Time{}
	for _, n := range nodes {
		if n.Ready && (n.Health == Healthy || n.Health == Unknown) {
			others = append(others, n)
		}
		for _, f := range n.Findings {
			sick[f.Reason] = append(sick[f.Reason], n)
			if first := since[f.Reason]; first.IsZero() || !f.Since.IsZero() && f.Since.Before(first) {
				since[f.Reason] = f.Since
			}
		}
	}
	for reason, members := range sick {
		// A user's rule can give one node the same reason twice.
		if members = slices.Compact(members); len(members) < 2 {
			continue
		}
		group := Group{Reason: reason, Since: since[reason], Shared: sharedTraits(members, others)}
		for _, n := range members {
			group.Nodes = append(group.Nodes, n.Name)
		}
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Or(len(b.Nodes)-len(a.Nodes), cmp.Compare(a.Reason, b.Reason)) })
	return groups
}

func sharedTraits(sick, others []*Node) (shared []Trait) {
	for i, name := range cluster.TraitNames {
		ofSick, ofOthers := countTrait(sick, i), countTrait(others, i)
		for _, value := range slices.Sorted(maps.Keys(ofSick)) {
			common := value != "" && 10*ofSick[value] >= 9*len(sick)
			rareElsewhere := len(others) > 0 && 10*ofOthers[value] <= len(others)
			if common && rareElsewhere {
				shared = append(shared, Trait{name, text.Quote(value), ofSick[value], len(sick), ofOthers[value], len(others)})
			}
		}
	}
	return shared
}

func countTrait(nodes []*Node, trait int) map[string]int {
	counts := map[string]int{}
	for _, n := range nodes {
		counts[n.traits[trait]]++
	}
	return counts
}
