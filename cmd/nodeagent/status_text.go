package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

// These keep a large cluster's report on a screen or two. '-o wide' lifts them.
const (
	// mostRows limits the rows for the nodes of one health.
	mostRows = 10
	// mostAlike is the number of findings of one reason above which they are printed as one.
	mostAlike = 3
)

type statusPrinter struct {
	*terminal.Printer
	report status.Report
	wide   bool
}

func printStatus(out *terminal.Printer, report status.Report, wide bool) {
	p := statusPrinter{out, report, wide}
	if len(report.Nodes) == 1 && report.Nodes[0].Details != nil {
		p.wide = true
		p.details(report.Nodes[0])
	} else {
		p.nodes()
	}
	p.quarantines()
	p.repairs()
	own := p.ownFindings()
	p.incidents()
	p.findings(own, terminal.Bad)
	p.findings(report.Notices, terminal.Unsure)
	p.Blank()
	for _, unread := range report.Unread {
		p.Line(terminal.Unsure, 0, "Not read: "+unread)
	}
	switch {
	case len(report.Findings) > 0:
		p.Line(terminal.Bad, 0, text.Count(len(report.Incidents)+len(own), "problem")+". 'nodeagent explain REASON' says what to do.")
	case report.Doubtful():
		p.Line(terminal.Unsure, 0, "No problem found, but not everything could be judged.")
	default:
		p.Line(terminal.Good, 0, "No problem found.")
	}
}

func (p statusPrinter) age(since time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return text.Age(p.report.Time.Sub(since))
}

func styleOfHealth(health status.Health) terminal.Style {
	return map[status.Health]terminal.Style{
		status.Healthy: terminal.Good, status.Problem: terminal.Bad, status.Unknown: terminal.Unsure,
	}[health]
}

func (p statusPrinter) nodes() {
	rows := [][]terminal.Cell{p.row("NODE", "HEALTH", "AGENT", "STUCK", "REPAIR", "HEARD", "KUBELET", "RUNTIME", "WHY")}
	counts := map[status.Health]int{}
	// shown counts the rows of each cause, so that a rare one is not crowded out.
	shown := map[string]int{}
	large := len(p.report.Nodes) > 2*mostRows
	for _, health := range []status.Health{status.Problem, status.Unknown, status.Healthy, status.NotCovered} {
		for _, n := range p.report.Nodes {
			if n.Health != health {
				continue
			}
			counts[health]++
			repair, cause, most := describeRepair(n, p.report.Time), fmt.Sprint(health, n.Ready), mostRows
			switch {
			case health == status.Problem:
				cause, most = fmt.Sprint(n.Findings[0].Reason, n.Findings[0].Shared), mostAlike
			case health != status.Unknown && repair == "-":
				most = 0
			}
			if large && !p.wide && shown[cause] >= most {
				continue
			}
			shown[cause]++
			stuck := fmt.Sprint(len(n.StuckPods))
			row := p.row(n.Name, string(health), string(n.Agent), stuck, repair, p.age(n.Heartbeat), n.Kubelet, n.Runtime, p.why(n))
			row[1].Style = styleOfHealth(health)
			rows = append(rows, row)
		}
	}
	if len(rows) > 1 {
		p.Table(rows)
	}
	summary := fmt.Sprintf("%s: %d with a problem, %d unknown, %d ok",
		text.Count(len(p.report.Nodes), "node"), counts[status.Problem], counts[status.Unknown], counts[status.Healthy])
	if count := counts[status.NotCovered]; count > 0 {
		summary += fmt.Sprintf(", %d not covered (Windows)", count)
	}
	summary += "."
	if len(rows) <= len(p.report.Nodes) {
		summary += " '-o wide' lists them all."
	}
	p.Line(terminal.Plain, 0, summary)
}

// row drops the columns that only '-o wide' has.
func (p statusPrinter) row(values ...string) (cells []terminal.Cell) {
	const narrowColumns = 5
	last := len(values) - 1
	for i, value := range values[:last] {
		if p.wide || i < narrowColumns {
			cells = append(cells, terminal.Cell{Text: cmp.Or(value, "-")})
		}
	}
	return append(cells, terminal.Cell{Text: values[last]})
}

func (p statusPrinter) why(n *status.Node) string {
	if n.Health == status.NotCovered {
		return "it runs Windows"
	}
	var reasons []string
	for _, f := range n.Findings {
		note := p.age(f.Since)
		if f.Shared {
			note += ", shared"
		}
		reasons = append(reasons, fmt.Sprintf("%s (%s)", f.Reason, note))
	}
	if q := n.Quarantine; q != nil && q.Tainted {
		reasons = append(reasons, "tainted")
	} else if q != nil && q.Hold() != "" {
		reasons = append(reasons, "not tainted: "+string(q.Hold()))
	}
	if q := n.Quarantine; q != nil && q.HandOver != "" {
		reasons = append(reasons, "handed over")
	}
	return strings.Join(append(reasons, n.Doubts...), "; ")
}

func (p statusPrinter) details(n *status.Node) {
	p.Line(styleOfHealth(n.Health), 0, "Node "+n.Name+": "+string(n.Health))
	p.Field("Why", p.why(n))
	p.Field("Has", strings.Join(n.Details.Traits, ", "))
	agent := string(n.Agent)
	if !n.Heartbeat.IsZero() {
		agent += ", last heard " + p.age(n.Heartbeat) + " ago"
	}
	p.Field("Agent", agent)
	var conditions, events []string
	for _, c := range n.Details.Conditions {
		conditions = append(conditions, strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", c.Condition, c.Status, c.Reason), ": "))
	}
	if n.Details.Cordoned {
		conditions = append(conditions, "It is cordoned")
	}
	p.Field("State", conditions...)
	p.Field("Taints", n.Details.Taints...)
	p.Field("Pause", n.Details.Pause)
	if news := n.Repair; news != nil {
		step := string(news.Step)
		if news.Hold != "" {
			step += " (" + string(news.Hold) + ")"
		}
		p.Field("Repair", fmt.Sprintf("%s ago, %s for %s: %s", p.age(news.Time), step, news.Reason, news.Message))
	}
	p.Field("Canary", p.describeCanary(n.Canary))
	if paths := n.Paths; paths != nil {
		p.Field("Paths", strings.TrimPrefix(p.age(paths.Time)+" ago. ", "- ago. ")+text.Quote(paths.String()))
	}
	for _, e := range n.Details.Events {
		reason := e.Reason
		if e.Count > 1 {
			reason += " (" + text.Count(e.Count, "time") + ")"
		}
		events = append(events, fmt.Sprintf("%s ago, %s: %s", p.age(e.Time), reason, e.Message))
	}
	p.Field("Events", events...)
}

func (p statusPrinter) repairs() {
	if p.report.Pause == "" && len(p.report.Slots) == 0 {
		return
	}
	p.Blank()
	p.Line(terminal.Bold, 0, "Repair")
	p.Field("Fleet", p.report.Pause)
	for _, slot := range p.report.Slots {
		doing := "is about to act"
		if slot.Reason != "" {
			doing = "has tried a remedy for " + slot.Reason + ", and has not shown a cure"
		}
		p.Field("Slot", fmt.Sprintf("%s: %s %s. It is free in %s.", slot.Name, slot.Holder, doing, text.Age(slot.Until.Sub(p.report.Time))))
	}
}

// findings prints those of one cause together, in the order in which the causes first come.
func (p statusPrinter) findings(all []status.Finding, style terminal.Style) {
	type cause struct {
		reason catalog.Reason
		ofNode bool
	}
	var causes []cause
	alike := map[cause][]status.Finding{}
	for _, f := range all {
		key := cause{f.Reason, f.Object == ""}
		if alike[key] == nil {
			causes = append(causes, key)
		}
		alike[key] = append(alike[key], f)
	}
	for _, key := range causes {
		if found := alike[key]; len(found) > mostAlike && !p.wide {
			p.together(found, style)
		} else {
			for _, f := range found {
				p.finding(f, style)
			}
		}
		at := slices.IndexFunc(p.report.Groups, func(g status.Group) bool { return g.Reason == key.reason })
		if at >= 0 && key.ofNode {
			p.shared(p.report.Groups[at], len(alike[key]))
		}
	}
}

func (p statusPrinter) shared(group status.Group, printed int) {
	if printed < len(group.Nodes) {
		p.Field("Also on", text.Count(len(group.Nodes)-printed, "other node"))
	}
	var traits []string
	for _, trait := range group.Shared {
		traits = append(traits, trait.String())
	}
	p.Field("In common", traits...)
}

func (p statusPrinter) heading(style terminal.Style, subject string, reason catalog.Reason, lasted string, since time.Time) {
	heading := subject + ": " + string(reason)
	if !since.IsZero() {
		heading += ", " + lasted + " " + p.age(since)
	}
	p.Blank()
	p.Line(style, 0, heading)
}

func (p statusPrinter) finding(f status.Finding, style terminal.Style) {
	p.heading(style, cmp.Or(f.Object, "Node "+f.Node), f.Reason, "for", f.Since)
	p.Field("What", f.Message)
	if p.wide {
		p.Field("Pods", text.List(f.Pods, 50))
		p.Field("Evidence", f.Evidence...)
		p.Field("Advice", f.Advice)
	}
	unwrapped := terminal.Printer{Out: p.Out, Colour: p.Colour} // The command is to be pasted.
	unwrapped.Field("Remove", f.Command)
}

// together prints many findings of one reason as one, with the message of the oldest.
func (p statusPrinter) together(found []status.Finding, style terminal.Style) {
	oldest, pods := found[0], 0
	var names []string
	for _, f := range found {
		names = append(names, cmp.Or(f.Object, f.Node))
		pods += len(f.Pods)
		if !f.Since.IsZero() && f.Since.Before(oldest.Since) {
			oldest = f
		}
	}
	noun, label, more := "workload", "Which", "'-o wide' shows each."
	if oldest.Object == "" {
		noun, label, more = "node", "Nodes", "'nodeagent status NODE' shows one."
	}
	p.heading(style, text.Count(len(found), noun), oldest.Reason, "the first for", oldest.Since)
	p.Field("What", cmp.Or(oldest.Object, oldest.Node)+": "+oldest.Message)
	p.Field(label, text.List(names, 5)+". "+more)
	if pods > 0 {
		p.Field("Pods", fmt.Sprint(pods, " in all"))
	}
}

// describeRepair leaves out a hold whose fault has ended, and a past repair that is over a day old.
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
