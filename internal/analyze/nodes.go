package analyze

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/text"
)

const maxNodes = 10_000

// A node is what has been read under one name. The name is empty for lines that give none.
type node struct {
	name string
	// id counts the nodes that were met before it.
	id int
	// span covers all its lines, and kubeletSpan those of its kubelet.
	span, kubeletSpan          span
	kubeletLines, runtimeLines int
	mention                    mention
	// logMissing means that its lack of a kubelet's log is a doubt. It is set once all has been read.
	logMissing bool

	// aliases are the other nodes that may be the same machine, as they were when there were aliasesAt nodes.
	aliases   []*node
	aliasesAt int

	timeline *engine.Timeline
	// dated covers the matches whose year is known, and is no guess.
	dated span
	// hits are by the rule's key.
	hits map[string]*ruleHits
}

// nodeIndex keeps apart all names that differ. Which of them are one node is known only at the end.
type nodeIndex struct {
	nodes map[string]*node
	// byShortName holds the nodes whose names have a domain.
	byShortName map[string][]*node
	// firstNodes are the first few with a name.
	firstNodes []*node
	// latestHost is the last name that had to be put in lower case or escaped, and latestNode its node.
	latestHost string
	latestNode *node
}

// shortName drops a name's domain. An address has none.
func shortName(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}

func (a *Analyzer) node(host string) *node {
	if n := a.nodes[host]; n != nil {
		return n
	}
	if a.latestNode != nil && host == a.latestHost {
		return a.latestNode
	}
	name := text.Quote(strings.TrimSuffix(host, "."))
	key := strings.ToLower(name)
	n := a.nodes[key]
	switch {
	case n == nil && len(a.nodes) >= maxNodes && host != "":
		a.warn("the input", "it names over 10,000 nodes, and the rest are shown as one: use --node")
		return a.node("")
	case n == nil:
		n = &node{name: name, id: len(a.nodes), timeline: engine.NewTimeline(&a.settings), hits: map[string]*ruleHits{}}
		a.nodes[key] = n
		if short := shortName(key); short != key {
			a.byShortName[short] = append(a.byShortName[short], n)
		}
		if host != "" && len(a.firstNodes) < mostAliases {
			a.firstNodes = append(a.firstNodes, n)
		}
	}
	a.latestHost, a.latestNode = strings.Clone(host), n
	return n
}

// mostAliases bounds the work of looking for a line under other names.
const mostAliases = 8

// aliases lists the other nodes that may be the same machine as n.
func (a *Analyzer) aliases(n *node) []*node {
	if n.aliasesAt != len(a.nodes) {
		n.aliases, n.aliasesAt = a.findAliases(n), len(a.nodes)
	}
	return n.aliases
}

func (a *Analyzer) findAliases(n *node) []*node {
	if n.name == "" {
		return a.firstNodes
	}
	key := strings.ToLower(n.name)
	others := slices.Clone(a.byShortName[key][:min(len(a.byShortName[key]), mostAliases)])
	for _, name := range []string{shortName(key), ""} {
		if other := a.nodes[name]; other != nil && other != n {
			others = append(others, other)
		}
	}
	return others
}

// joinNodes returns the nodes by name, once each machine's names are joined.
func (a *Analyzer) joinNodes() []*node {
	a.renameSosreports()
	if unnamed, named := a.nodes[""], a.seen.ownerOfUnnamed(); unnamed != nil && named != nil {
		named.absorb(unnamed)
		delete(a.nodes, "")
	}
	// A short name that fits two long ones stays by itself.
	for short, long := range a.byShortName {
		if n := a.nodes[short]; n != nil && short != "" && len(long) == 1 {
			long[0].absorb(n)
			delete(a.nodes, short)
		}
	}
	a.latestNode = nil
	return slices.SortedFunc(maps.Values(a.nodes), func(a, b *node) int { return cmp.Compare(a.name, b.name) })
}

func (n *node) absorb(other *node) {
	n.span.join(other.span)
	n.kubeletSpan.join(other.kubeletSpan)
	n.kubeletLines += other.kubeletLines
	n.runtimeLines += other.runtimeLines
	n.mention.absorb(other.mention)
	n.timeline.Absorb(other.timeline)
	n.dated.join(other.dated)
	for key, hits := range other.hits {
		n.addHits(key, hits)
	}
}
