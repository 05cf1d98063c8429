package main

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

// ownFindings are those that are part of no incident.
func (p statusPrinter) ownFindings() []status.Finding {
	return slices.DeleteFunc(slices.Clone(p.report.Findings), func(f status.Finding) bool { return f.Shared })
}

// incidents prints each shared fault once, however many nodes have it.
func (p statusPrinter) incidents() {
	for _, incident := range p.report.Incidents {
		p.heading(terminal.Bad, "The cluster", incident.Reason, "for", incident.Since)
		p.Field("What", incident.Message)
		listed := 5
		if p.wide {
			listed = len(incident.Nodes)
		}
		p.Field("Nodes", text.List(incident.Nodes, listed))
		p.Field("Shared", "The same test fails on other nodes, so no node is blamed, and nothing is done to them.")
		var pods []string
		var first *status.Finding
		for i, f := range p.report.Findings {
			if f.Shared && f.Reason == incident.Reason {
				if pods = append(pods, f.Pods...); first == nil {
					first = &p.report.Findings[i]
				}
			}
		}
		if p.wide && first != nil {
			p.Field("Pods", text.List(pods, 50))
			p.Field("Evidence", first.Evidence...)
			p.Field("Advice", first.Advice)
		}
		if at := slices.IndexFunc(p.report.Groups, func(g status.Group) bool { return g.Reason == incident.Reason }); at >= 0 {
			p.shared(p.report.Groups[at], len(p.report.Groups[at].Nodes))
		}
	}
}
