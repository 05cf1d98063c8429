package analyze

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/text"
)

// A mention is what the input says of a node, other than in its logs.
type mention struct {
	// emptyLog means that a bundle has a file for its kubelet's log, with no line in it.
	emptyLog bool
	// listed means that the objects have it among the cluster's nodes.
	listed bool
	// skipped means that must-gather's own pod did not start on it.
	skipped bool
	// healthy means that its agent and its pods show that it is.
	healthy bool
	windows bool
}

func (m *mention) absorb(other mention) {
	*m = mention{
		m.emptyLog || other.emptyLog, m.listed || other.listed, m.skipped || other.skipped, m.healthy || other.healthy, m.windows || other.windows,
	}
}

// seeSkippedNode takes a line that names a node on which must-gather's pod did not start.
func (s *source) seeSkippedNode(line string) bool {
	host, ok := s.file.SkippedNode(line)
	if ok {
		s.counts.OtherLines++
	}
	if host != "" && s.options.picks(host) {
		s.node(host).mention.skipped = true
	}
	return ok
}

// markMissingLogs marks the nodes that the input names, and for which it has no kubelet line.
func (a *Analyzer) markMissingLogs(nodes []*node) {
	// Lines that name no node can only be those of the one node that there is. The nodes are sorted by name.
	onlyNode := len(nodes) == 2 && nodes[0].name == "" && nodes[0].kubeletLines > 0
	for _, n := range nodes {
		m := n.mention
		// Where there is no log at all, the report has a doubt of its own for that.
		leftOut := a.kubeletLines > 0 && (m.emptyLog || m.listed && !m.healthy && !onlyNode)
		n.logMissing = n.name != "" && n.kubeletLines == 0 && !m.windows && (leftOut || m.skipped)
	}
}

// missingLogs gives the doubts about the marked nodes, and about those that only --node names.
func (a *Analyzer) missingLogs(nodes []*node) (doubts []string) {
	var skipped, silent []string
	for _, n := range nodes {
		if n.logMissing && n.mention.skipped {
			skipped = append(skipped, n.name)
		} else if n.logMissing {
			silent = append(silent, n.name)
		}
	}
	for _, name := range a.options.Nodes {
		asked := Options{Nodes: []string{name}}
		if a.kubeletLines > 0 && !slices.ContainsFunc(nodes, func(n *node) bool { return asked.picks(n.name) }) {
			silent = append(silent, text.Quote(name))
		}
	}
	if len(skipped) > 0 {
		doubts = append(doubts, "must-gather's own pod did not start on "+text.List(skipped, 3)+", which may be the fault itself, "+
			"and no line is from a kubelet there: add the output of 'oc adm node-logs -u kubelet NODE'")
	}
	if len(silent) > 0 {
		doubts = append(doubts, "there is no line from the kubelet of "+text.List(silent, 3)+
			": add the output of 'journalctl -u kubelet' there or of 'oc adm node-logs -u kubelet NODE', or choose nodes with --node")
	}
	return doubts
}
