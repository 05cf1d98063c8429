package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

// quarantines tells of every taint, which the cap keeps few, and of the other nodes by their last step.
func (p statusPrinter) quarantines() {
	var tainted, onProbation, others, places []string
	alike := map[string][]*status.Node{}
	for _, n := range p.report.Nodes {
		q := n.Quarantine
		switch {
		case q == nil:
			continue
		case q.Tainted:
			tainted = append(tainted, fmt.Sprintf("%s for %s (%s)", n.Name, q.Reason, p.age(q.Since)))
		case q.Probation:
			onProbation = append(onProbation, fmt.Sprintf("%s after %s (%s)", n.Name, q.Reason, p.age(q.Since)))
		}
		// The lines above say as much as these two steps, unless the report is about one node.
		if last := q.Last; last != nil && (n.Story != nil || last.Step != quarantine.StepTainted && last.Step != quarantine.StepProbation) {
			kind := fmt.Sprint(last.Step, " ", last.Hold)
			alike[kind] = append(alike[kind], n)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(alike)) {
		others = append(others, p.lastSteps(alike[kind])...)
	}
	for _, place := range p.report.Places {
		line := place.Name + ": " + place.Holder
		switch {
		case place.Unused:
			line += ", which has no taint, so this place does not count against the cap"
		case place.SwitchedOff:
			line += ", which is switched off or NotReady, so this place does not count against the cap"
		}
		places = append(places, line)
	}
	if len(tainted)+len(onProbation)+len(others)+len(places) == 0 {
		return
	}
	p.Blank()
	p.Line(terminal.Bold, 0, "Quarantine")
	p.Field("Tainted", tainted...)
	p.Field("Probation", p.few(onProbation)...)
	p.Field("Last step", others...)
	p.Field("Places", places...)
}

// lastSteps tells of nodes whose last step is of one kind.
func (p statusPrinter) lastSteps(nodes []*status.Node) (lines []string) {
	for _, n := range nodes {
		last := n.Quarantine.Last
		lines = append(lines, fmt.Sprintf("%s, %s ago: %s", n.Name, p.age(last.Time), last.Message))
	}
	return p.few(lines)
}

func (p statusPrinter) few(lines []string) []string {
	if p.wide || len(lines) <= mostAlike {
		return lines
	}
	return []string{lines[0], "The like on " + text.Count(len(lines)-1, "other node") + ". '-o wide' lists them."}
}

func (p statusPrinter) describeCanary(run *evidence.CanaryRun) string {
	if run == nil {
		return ""
	}
	return fmt.Sprintf("%s ago, %s, on %s: %s", p.age(run.Time), run.Result, run.Trigger, run.Message)
}
