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

// quarantines prints every taint, since the cap keeps them few, and groups the other nodes by their last step.
func (p statusPrinter) quarantines() {
	var tainted, onProbation, handedOver, others, slots []string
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
		if q.HandOver != "" {
			handedOver = append(handedOver, n.Name+": "+q.HandOver)
		}
		// The Tainted and Probation lines already show these two steps, so only a report about one node repeats them.
		if last := q.Last; last != nil && (n.Details != nil || last.Step != quarantine.StepTainted && last.Step != quarantine.StepProbation) {
			kind := fmt.Sprint(last.Step, " ", last.Hold)
			alike[kind] = append(alike[kind], n)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(alike)) {
		others = append(others, p.lastSteps(alike[kind])...)
	}
	for _, slot := range p.report.TaintSlots {
		line := slot.Name + ": " + slot.Holder
		switch {
		case slot.Unused:
			line += ", which has no taint, so this slot does not count against the cap"
		case slot.SwitchedOff:
			line += ", which is switched off or NotReady, so this slot does not count against the cap"
		}
		slots = append(slots, line)
	}
	if len(tainted)+len(onProbation)+len(handedOver)+len(others)+len(slots) == 0 {
		return
	}
	p.Blank()
	p.Line(terminal.Bold, 0, "Quarantine")
	p.Field("Tainted", tainted...)
	p.Field("Hand-over", handedOver...)
	p.Field("Probation", p.few(onProbation)...)
	p.Field("Last step", others...)
	p.Field("Slots", slots...)
}

// lastSteps describes nodes whose last step is of one kind.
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
	return []string{lines[0], "The same on " + text.Count(len(lines)-1, "other node") + ". '-o wide' lists them."}
}

func (p statusPrinter) describeCanary(run *evidence.CanaryRun) string {
	if run == nil {
		return ""
	}
	return fmt.Sprintf("%s ago, %s, on %s: %s", p.age(run.Time), run.Result, run.Trigger, run.Message)
}
