package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/analyze"
	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

func printAnalysis(p *terminal.Printer, report analyze.Report) {
	style := map[analyze.Verdict]terminal.Style{
		analyze.OK: terminal.Good, analyze.Problem: terminal.Bad, analyze.Unknown: terminal.Unsure,
	}
	p.Line(style[report.Verdict], 0, report.Summary)
	var rows [][]terminal.Cell
	for _, row := range overview(report) {
		rows = append(rows, []terminal.Cell{{Text: "  " + row.nodes}, {Text: string(row.reason), Style: terminal.Bad}, {Text: row.when}})
	}
	p.Table(rows)
	if doubts := otherDoubts(report); doubts != "" {
		p.Line(terminal.Unsure, 0, doubts)
	}
	all := details(report)
	for i, f := range all {
		if f.Node != "" && (i == 0 || f.Node != all[i-1].Node) {
			p.Blank()
			p.Line(terminal.Bold, 0, "Node "+f.Node)
		}
		p.Blank()
		p.Finding(f.Finding, f.When())
	}
	for _, s := range closingSections(report) {
		p.Blank()
		p.Line(terminal.Bold, 0, s.heading)
		for _, field := range s.fields {
			p.Field(field.label, field.values...)
		}
	}
}

// An overviewRow says on which nodes one reason was found, and since when.
type overviewRow struct {
	nodes  string
	reason catalog.Reason
	when   string
}

// overview has a row for each node and reason, or one for a reason that many nodes have.
func overview(report analyze.Report) (rows []overviewRow) {
	const manyNodes = 5
	for _, ofReason := range groupBy(report.Findings, func(f analyze.Finding) string { return string(f.Reason) }) {
		byNode := groupBy(ofReason, func(f analyze.Finding) string { return cmp.Or(f.Object, f.Node) })
		if len(byNode) > manyNodes {
			noun := "node"
			if ofReason[0].Object != "" {
				noun = "workload"
			}
			rows = append(rows, overviewRow{text.Count(len(byNode), noun), ofReason[0].Reason, analyze.Extent(ofReason)})
			continue
		}
		for _, found := range byNode {
			when := analyze.Extent(found)
			if len(found) > 1 {
				when = text.Count(len(found), "time") + " " + when
			}
			rows = append(rows, overviewRow{cmp.Or(found[0].Object, nodeName(found[0].Node)), found[0].Reason, when})
		}
	}
	return rows
}

// groupBy keeps the order in which the keys first come.
func groupBy(findings []analyze.Finding, keyOf func(analyze.Finding) string) (groups [][]analyze.Finding) {
	index := map[string]int{}
	for _, f := range findings {
		i, known := index[keyOf(f)]
		if !known {
			i = len(groups)
			index[keyOf(f)], groups = i, append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

func nodeName(name string) string { return cmp.Or(name, "(unnamed)") }

// otherDoubts is for a report whose summary is taken up by its problems.
func otherDoubts(report analyze.Report) string {
	if report.Verdict != analyze.Problem || len(report.Doubts) == 0 {
		return ""
	}
	return "There may be more: " + strings.Join(report.Doubts, "; ") + "."
}

// details lists the findings and notices by node, with the file and line of each piece of evidence.
// Only the first with each reason and advice has that advice, and all its evidence.
func details(report analyze.Report) []analyze.Finding {
	all := slices.Concat(report.Findings, report.Notices)
	slices.SortStableFunc(all, func(a, b analyze.Finding) int { return strings.Compare(a.Node, b.Node) })
	advised := map[string]bool{}
	for i := range all {
		f := &all[i]
		if len(f.Quotes) > 0 {
			f.Evidence = nil
		}
		for _, quote := range f.Quotes {
			f.Evidence = append(f.Evidence, quote.Place+": "+quote.Text)
		}
		key := string(f.Reason) + f.Advice
		if advised[key] {
			f.Advice, f.Evidence = "", f.Evidence[:min(1, len(f.Evidence))]
		}
		advised[key] = true
	}
	return all
}

// A section is the same in text and in Markdown.
type section struct {
	heading string
	fields  []labelled
}

type labelled struct {
	label  string
	values []string
}

func (s *section) add(label string, values ...string) {
	if len(values) > 0 && values[0] != "" {
		s.fields = append(s.fields, labelled{label, values})
	}
}

func closingSections(report analyze.Report) []section {
	if seen := alsoSeen(report); len(seen.fields) > 0 {
		return []section{seen, coverageSection(report)}
	}
	return []section{coverageSection(report)}
}

func alsoSeen(report analyze.Report) section {
	concluded := map[catalog.Reason]bool{}
	for _, f := range slices.Concat(report.Findings, report.Notices) {
		concluded[f.Reason] = true
	}
	others := map[evidence.Scope][]string{}
	for _, match := range report.Matches {
		if !concluded[match.Reason] {
			others[match.Scope] = append(others[match.Scope], fmt.Sprintf("%s (%d)", match.Reason, match.Count))
		}
	}
	s := section{heading: "Also seen"}
	s.add("Unproven", strings.Join(others[evidence.NodeScope], ", "))
	s.add("Workloads", strings.Join(others[evidence.WorkloadScope], ", "))
	s.add("Noise", strings.Join(others[evidence.NoiseScope], ", "))
	return s
}
