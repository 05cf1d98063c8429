// Package rollout says, from a node's labels, how far each action may go there, and which caps the node counts against.
package rollout

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// A Pool is the nodes that a selector picks, and no earlier pool's does. A mode that it leaves out is the install's.
type Pool struct {
	Name       string      `yaml:"name"`
	Selector   string      `yaml:"selector"`
	Quarantine remedy.Mode `yaml:"quarantine"`
	MovePods   remedy.Mode `yaml:"movePods"`
	Repair     remedy.Mode `yaml:"repair"`
	HandOver   remedy.Mode `yaml:"handOver"`
	MaxNodes   int         `yaml:"maxNodes,omitempty"`
}

// Limits returns the pool's modes.
func (p Pool) Limits() remedy.Modes {
	return remedy.Modes{Quarantine: p.Quarantine, MovePods: p.MovePods, Repair: p.Repair, HandOver: p.HandOver}
}

// Pools are in the config's order.
type Pools []Pool

// indexOf is -1 for a node of no pool.
func (pools Pools) indexOf(nodeLabels map[string]string) int {
	return slices.IndexFunc(pools, func(p Pool) bool {
		selector, err := labels.Parse(p.Selector)
		return err == nil && selector.Matches(labels.Set(nodeLabels))
	})
}

// For returns what holds for a node with those labels.
func (pools Pools) For(nodeLabels map[string]string, caps []quarantine.LabelCap) (pool remedy.Pool) {
	if at := pools.indexOf(nodeLabels); at >= 0 {
		own := pools[at]
		if pool.Name, pool.Limits = own.Name, own.Limits(); own.MaxNodes > 0 {
			pool.Groups = append(pool.Groups, remedy.Group{
				Name: "the pool " + own.Name, Selector: own.Selector, Cap: own.MaxNodes,
				Has: func(other map[string]string) bool { return pools.indexOf(other) == at },
			})
		}
	}
	for _, c := range caps {
		if value, labelled := nodeLabels[c.Label]; labelled {
			same := labels.SelectorFromSet(labels.Set{c.Label: value})
			pool.Groups = append(pool.Groups, remedy.Group{
				Name: c.Label + "=" + value, Selector: same.String(), Cap: c.MaxNodes,
				Has: func(other map[string]string) bool { return same.Matches(labels.Set(other)) },
			})
		}
	}
	return pool
}

// ForUnknown returns the limits for a node whose labels cannot be read. It could be in any pool, so the least of each mode holds.
func (pools Pools) ForUnknown() remedy.Pool {
	limits := remedy.Modes{Quarantine: remedy.On, MovePods: remedy.On, Repair: remedy.On}
	for _, p := range pools {
		limits = limits.AtMost(p.Limits())
	}
	// A hand-over needs the node's object, so its limit makes no difference here.
	return remedy.Pool{Limits: limits, Guessed: len(pools) > 0}
}
