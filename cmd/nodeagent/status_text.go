package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

// mostDoubtful keeps a cluster with no agents from scrolling its problems away.
const mostDoubtful = 20

func printStatus(p *terminal.Printer, report status.Report, wide bool) {
	age := func(since time.Time) string {
		if since.IsZero() {
			return "-"
		}
		return text.Age(report.Time.Sub(since))
	}
	printNodes(p, report, wide, age)
	if report.Pause != "" || len(report.Slots) > 0 {
		p.Blank()
		p.Line(terminal.Bold, 0, "Repair")
		p.Field("Fleet", report.Pause)
	}
	for _, slot := range report.Slots {
		doing := "is about to act"
		if slot.Reason != "" {
			doing = "restarted its kubelet for " + slot.Reason + ", and has not shown a cure"
		}
		p.Field("Slot", fmt.Sprintf("%s: %s %s. It is free in %s.", slot.Name, slot.Holder, doing, text.Age(slot.Until.Sub(report.Time))))
	}
	for _, f := range slices.Concat(report.Findings, report.Notices) {
		p.Blank()
		style := terminal.Bad
		if slices.ContainsFunc(report.Notices, func(n status.Finding) bool { return n.Object == f.Object && n.Reason == f.Reason }) {
			style = terminal.Unsure
		}
		heading := cmp.Or(f.Object, "Node "+f.Node) + ": " + string(f.Reason)
		if !f.Since.IsZero() {
			heading += ", for " + age(f.Since)
		}
		p.Line(style, 0, heading)
		p.Field("What", f.Message)
		if wide {
			p.Field("Pods", text.List(f.Pods, 50))
			p.Field("Evidence", f.Evidence...)
			p.Field("Advice", f.Advice)
		}
		if f.Command != "" {
			(&terminal.Printer{Out: p.Out, Colour: p.Colour}).Field("Remove", f.Command) // Unwrapped, to be pasted.
		}
	}
	p.Blank()
	for _, unread := range report.Unread {
		p.Line(terminal.Unsure, 0, "Not read: "+unread)
	}
	switch {
	case len(report.Findings) > 0:
		p.Line(terminal.Bad, 0, text.Count(len(report.Findings), "problem")+". 'nodeagent explain REASON' says what to do.")
	case report.Doubtful():
		p.Line(terminal.Unsure, 0, "No problem found, but not everything could be judged.")
	default:
		p.Line(terminal.Good, 0, "No problem found.")
	}
}

func printNodes(p *terminal.Printer, report status.Report, wide bool, age func(time.Time) string) {
	counts := map[status.Health]int{}
	row := func(health terminal.Cell, name, agent, stuck, repair, last string, more ...string) []terminal.Cell {
		cells := []terminal.Cell{{Text: name}, health, {Text: agent}, {Text: stuck}, {Text: repair}}
		for i := 0; wide && i < len(more); i++ {
			cells = append(cells, terminal.Cell{Text: cmp.Or(more[i], "-")})
		}
		return append(cells, terminal.Cell{Text: last})
	}
	rows := [][]terminal.Cell{row(terminal.Cell{Text: "HEALTH"}, "NODE", "AGENT", "STUCK", "REPAIR", "WHY", "HEARD", "KUBELET", "RUNTIME")}
	styles := map[status.Health]terminal.Style{status.Healthy: terminal.Good, status.Problem: terminal.Bad, status.Unknown: terminal.Unsure}
	for _, health := range []status.Health{status.Problem, status.Unknown, status.Healthy} {
		for _, n := range report.Nodes {
			if n.Health != health {
				continue
			}
			counts[health]++
			repair := describeRepair(n, report.Time)
			if !wide && (health == status.Healthy && repair == "-" && len(report.Nodes) > mostDoubtful || health == status.Unknown && counts[health] > mostDoubtful) {
				continue
			}
			var why []string
			for _, f := range n.Findings {
				why = append(why, fmt.Sprintf("%s (%s)", f.Reason, age(f.Since)))
			}
			rows = append(rows, row(terminal.Cell{Text: string(health), Style: styles[health]}, n.Name, string(n.Agent), fmt.Sprint(len(n.StuckPods)), repair,
				strings.Join(append(why, n.Doubts...), "; "), age(n.Heartbeat), n.Kubelet, n.Runtime))
		}
	}
	if len(rows) > 1 {
		p.Table(rows)
	}
	summary := fmt.Sprintf("%s: %d with a problem, %d unknown, %d ok.", text.Count(len(report.Nodes), "node"), counts[status.Problem], counts[status.Unknown], counts[status.Healthy])
	if len(rows) <= len(report.Nodes) {
		summary += " '-o wide' lists them all."
	}
	p.Line(terminal.Plain, 0, summary)
}

// describeRepair passes over a hold that ended with its fault, and old news.
func describeRepair(n *status.Node, now time.Time) string {
	news := n.Repair
	current := news != nil && slices.ContainsFunc(n.Findings, func(f status.Finding) bool { return f.Reason == news.Reason })
	switch {
	case current && news.Hold != "":
		return "held: " + string(news.Hold)
	case current, news != nil && news.Hold == "" && now.Sub(news.Time) < 24*time.Hour:
		return strings.ToLower(strings.TrimPrefix(string(news.Step), "Repair")) + " " + text.Age(now.Sub(news.Time)) + " ago"
	case n.Paused:
		return "paused"
	default:
		return "-"
	}
}
