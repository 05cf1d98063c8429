package analyze

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/bundle"
)

// seeHostname reads the file that names a sosreport's host. sos packs it before the kernel's and the kubelet's logs.
func (a *Analyzer) seeHostname(file bundle.File) {
	const longestName = 253
	inPath, _ := file.Node()
	if words := strings.Fields(string(a.lines.Peek(longestName + 1))); len(words) == 1 && inPath != "" && len(a.sosHosts) < maxNodes {
		a.sosHosts[inPath] = words[0]
	}
}

// renameSosreports gives a host the lines that came before its name did, as in an archive that was packed again.
func (a *Analyzer) renameSosreports() {
	for inPath, host := range a.sosHosts {
		key := strings.ToLower(inPath)
		if early := a.nodes[key]; early != nil && !(Options{Nodes: []string{host}}).picks(inPath) {
			a.node(host).absorb(early)
			delete(a.nodes, key)
		}
	}
}
