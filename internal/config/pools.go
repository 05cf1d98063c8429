package config

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/rollout"
	"github.com/nodeagent/nodeagent/internal/text"
)

// PoolOf returns what the config says of a node with those labels.
func (c *Config) PoolOf(nodeLabels map[string]string) remedy.Pool {
	return c.Pools.For(nodeLabels, c.Quarantine.MaxNodesPer)
}

func checkPools(l location, pools rollout.Pools) error {
	const most, longestSelector = 100, 4096
	if len(pools) > most {
		return l.errorf("%d pools are over the limit of %d", len(pools), most)
	}
	for i, p := range pools {
		entry := l.at(index(i))
		selector, err := labels.Parse(p.Selector)
		switch {
		case p.Name == "" || validation.IsValidLabelValue(p.Name) != nil:
			return entry.at("name").errorf("%.80q is no name: give the pool one word, such as gpu", p.Name)
		case slices.ContainsFunc(pools[:i], func(other rollout.Pool) bool { return other.Name == p.Name }):
			return entry.at("name").errorf("two pools are named %s: rename one", p.Name)
		case len(p.Selector) > longestSelector:
			return entry.at("selector").errorf("it is over the limit of %d bytes", longestSelector)
		case err != nil:
			return entry.at("selector").errorf("%s: write it as for 'kubectl get nodes -l'", text.Quote(err.Error()))
		case selector.Empty() && i < len(pools)-1:
			return entry.errorf("with no selector it takes every node, so the pools after it would get none: give it one, or put it last")
		case p.MaxNodes < 0 || p.MaxNodes > quarantine.MaxSlots || p.MaxNodes == 0 && entry.at("maxNodes").found:
			return entry.at("maxNodes").errorf("give a number from 1 to %d. To taint no node of the pool, write quarantine: off", quarantine.MaxSlots)
		}
		modes := []remedy.Mode{p.Quarantine, p.MovePods, p.Repair, p.HandOver}
		for j, key := range []string{"quarantine", "movePods", "repair", "handOver"} {
			// A key with no value is refused, since to take it for the install's mode could turn an action on.
			if at := entry.at(key); !slices.Contains(remedy.AllModes(), modes[j]) && (modes[j] != "" || at.found) {
				return at.errorf("%.40q is no mode: choose from off, dry-run and on", modes[j])
			}
		}
	}
	return nil
}

func checkLabelCaps(l location, caps []quarantine.LabelCap) error {
	const most = 5
	if len(caps) > most {
		return l.errorf("%d labels are over the limit of %d", len(caps), most)
	}
	for i, c := range caps {
		switch entry := l.at(index(i)); {
		case validation.IsQualifiedName(c.Label) != nil:
			return entry.at("label").errorf("%.80q is not a label's key: write one such as topology.kubernetes.io/zone", c.Label)
		case c.MaxNodes < 1 || c.MaxNodes > quarantine.MaxSlots:
			return entry.at("maxNodes").errorf("give a number from 1 to %d", quarantine.MaxSlots)
		}
	}
	return nil
}
