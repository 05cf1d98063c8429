package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// latestShown is how many incidents the timeline has, and rowsShown how many rows a total has, unless the output is wide.
	latestShown, rowsShown = 30, 10
	minuteLayout           = "2006-01-02 15:04"
)

// historyText prints a line for each of the fleet's incidents, or every step of one node's.
type historyText struct {
	*terminal.Printer
	now  time.Time
	node string
	wide bool

	lines   []incidentLine
	records []history.Record
}

type incidentLine struct {
	began                      time.Time
	node, reason, lasted, done string
	pods                       int
	outcome                    history.Outcome
}

func (h *historyText) add(records []history.Record) {
	if h.node != "" {
		h.records = records
		return
	}
	for _, r := range records {
		h.lines = append(h.lines, incidentLine{r.Began, r.Node, reasonOf(&r), h.lasted(&r), whatWasDone(&r), r.PodsHit, r.Outcome})
	}
	if !h.wide && len(h.lines) > 100*latestShown {
		h.keepLatest()
	}
}

func (h *historyText) keepLatest() {
	slices.SortFunc(h.lines, func(a, b incidentLine) int { return cmp.Or(a.began.Compare(b.began), cmp.Compare(a.node, b.node)) })
	if !h.wide {
		h.lines = slices.Delete(h.lines, 0, max(0, len(h.lines)-latestShown))
	}
}

func reasonOf(r *history.Record) string {
	switch {
	case r.Shared:
		return string(r.Reason) + " (shared)"
	case !r.Basis.Tested():
		return string(r.Reason) + " (untested)"
	}
	return string(r.Reason)
}

func (h *historyText) lasted(r *history.Record) string {
	switch r.Outcome {
	case history.Ongoing:
		return text.Age(max(0, h.now.Sub(r.Began))) + "+"
	case history.Deleted, history.Unseen:
		return text.Age(r.Lasted()) + "+"
	}
	return text.Age(r.Lasted())
}

// whatWasDone gives the actions, those of a dry run, and the holds of any that did not come after all.
func whatWasDone(r *history.Record) string {
	var done, would, held []string
	for _, a := range r.Actions() {
		name := string(a.Remedy)
		if a.Times > 1 {
			name += " x" + strconv.Itoa(a.Times)
		}
		if a.DryRun {
			would = append(would, name)
		} else {
			done = append(done, name)
		}
	}
	for _, hold := range r.Holds() {
		held = append(held, string(hold))
	}
	var parts []string
	for i, list := range [][]string{done, would, held} {
		if len(list) > 0 {
			parts = append(parts, []string{"", "would ", "held: "}[i]+strings.Join(list, ", "))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "nothing")
}

func styleOfOutcome(o history.Outcome) terminal.Style {
	return map[history.Outcome]terminal.Style{history.Cured: terminal.Good, history.Ongoing: terminal.Bad, history.Unseen: terminal.Unsure}[o]
}

func headings(names ...string) (row []terminal.Cell) {
	for _, name := range names {
		row = append(row, terminal.Cell{Text: name, Style: terminal.Bold})
	}
	return row
}

func (h *historyText) finish(r *history.Reader) error {
	totals, since := r.Tally.Totals(), " since "+r.Since.UTC().Format(minuteLayout)+" UTC."
	switch all := totals.All; {
	case all.Incidents == 0:
		h.Line(terminal.Plain, 0, "No incident is on record"+since)
	case h.node != "":
		h.Line(terminal.Bold, 0, text.Count(all.Incidents, "incident")+" on "+h.node+since)
		for i := range h.records {
			h.incident(&h.records[i])
		}
	default:
		h.Line(terminal.Bold, 0, text.Count(all.Incidents, "incident")+" on "+text.Count(all.Nodes, "node")+since)
		h.timeline(all.Incidents)
		h.totals("REASON", totals.ByReason)
		h.totals("POOL", totals.ByPool)
		h.totals("REMEDY", totals.ByRemedy)
	}
	if dry := totals.DryRun; dry.Incidents > 0 {
		h.Blank()
		h.Line(terminal.Plain, 0, fmt.Sprintf("A dry run would have acted in %s on %s: %s. 'recovered' means with no repair, restart or reboot.",
			text.Count(dry.Incidents, "incident"), text.Count(dry.Nodes, "node"), outcomesOf(dry)))
	}
	if len(r.Full) > 0 {
		h.Blank()
		h.Line(terminal.Unsure, 0, "Some earlier incidents are missing, since these nodes had no room for them: "+text.List(r.Full, 5)+".")
	}
	if len(r.Unread) > 0 {
		h.Blank()
		h.Line(terminal.Unsure, 0, "Could not read "+text.List(r.Unread, 3)+".")
	}
	return nil
}

func (h *historyText) timeline(all int) {
	h.keepLatest()
	h.Blank()
	if all > len(h.lines) {
		h.Line(terminal.Plain, 0, fmt.Sprintf("These are the latest %d. '-o wide' lists them all.", len(h.lines)))
	}
	rows := [][]terminal.Cell{headings("BEGAN", "NODE", "REASON", "LASTED", "PODS", "ENDED", "DONE")}
	for _, l := range h.lines {
		rows = append(rows, []terminal.Cell{
			{Text: l.began.UTC().Format(minuteLayout)}, {Text: l.node}, {Text: l.reason}, {Text: l.lasted}, {Text: strconv.Itoa(l.pods)},
			{Text: string(l.outcome), Style: styleOfOutcome(l.outcome)}, {Text: l.done},
		})
	}
	h.lines = nil
	h.Table(rows)
}

func outcomesOf(t history.Total) string {
	var parts []string
	for _, outcome := range history.Outcomes() {
		if count := t.Outcomes[outcome]; count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", outcome))
		}
	}
	return strings.Join(parts, ", ")
}

func (h *historyText) totals(heading string, totals []history.Total) {
	if len(totals) == 0 || len(totals) == 1 && totals[0].Name == "" {
		return
	}
	rows := [][]terminal.Cell{headings(heading, "INCIDENTS", "NODES", "PODS", "MEDIAN", "ENDED")}
	for i, t := range totals {
		if i == rowsShown && !h.wide {
			rows = append(rows, []terminal.Cell{{Text: fmt.Sprint(len(totals)-i, " more")}, {}})
			break
		}
		name, median := cmp.Or(t.Name, "(none)"), "-"
		if t.DryRun {
			name = "would " + name
		}
		if t.Times > t.Incidents {
			name += " x" + strconv.Itoa(t.Times)
		}
		if t.Incidents > t.Outcomes[history.Ongoing] {
			median = text.Age(time.Duration(t.MedianSeconds) * time.Second)
		}
		rows = append(rows, []terminal.Cell{
			{Text: name}, {Text: strconv.Itoa(t.Incidents)}, {Text: strconv.Itoa(t.Nodes)}, {Text: strconv.Itoa(t.PodsHit)}, {Text: median}, {Text: outcomesOf(t)},
		})
	}
	h.Blank()
	h.Table(rows)
}

func (h *historyText) incident(r *history.Record) {
	h.Blank()
	h.Line(cmp.Or(styleOfOutcome(r.Outcome), terminal.Bold), 0, fmt.Sprintf("%s  %s, %s, %s", r.Began.UTC().Format(minuteLayout), reasonOf(r), h.lasted(r), r.Outcome))
	h.Field("What", r.Message)
	h.Field("Basis", r.Basis.String())
	if r.Modes != (remedy.Modes{}) {
		h.Field("Modes", strings.TrimPrefix("pool "+r.Pool+": ", "pool : ")+r.Modes.String())
	}
	if more := r.PodsHit - len(r.Pods); more > 0 {
		h.Field("Pods", strings.TrimPrefix(fmt.Sprintf("%s and %d more", strings.Join(r.Pods, ", "), more), " and "))
	} else {
		h.Field("Pods", strings.Join(r.Pods, ", "))
	}
	h.Field("Evidence", r.Evidence...)
	steps := append([]history.Step{{Time: r.Found, Step: "Found"}}, r.Steps...)
	switch {
	case r.Outcome == history.Deleted || r.Outcome == history.Unseen:
		steps = append(steps, history.Step{Time: r.Last(), Step: "LastSeen"})
	case !r.Ended.IsZero():
		steps = append(steps, history.Step{Time: r.Ended, Step: "Cleared"})
	}
	slices.SortStableFunc(steps, func(a, b history.Step) int { return a.Time.Compare(b.Time) })
	var rows [][]terminal.Cell
	for _, s := range steps {
		name := terminal.Cell{Text: string(s.Step)}
		if s.DryRun {
			name.Text += " (dry run)"
		} else if s.Remedy() != "" {
			name.Style = terminal.Bold
		}
		if s.Repeats > 0 {
			name.Text += " x" + strconv.Itoa(1+s.Repeats)
		}
		when := s.Time.UTC().Format(time.TimeOnly)
		if days := int(s.Time.UTC().Truncate(24*time.Hour).Sub(r.Began.UTC().Truncate(24*time.Hour)).Hours() / 24); days > 0 {
			when += fmt.Sprintf(" +%dd", days)
		}
		rows = append(rows, []terminal.Cell{{Text: "  " + when}, name, {Text: cmp.Or(s.Message, strings.TrimSpace(string(s.Action)+" "+string(s.Hold)))}})
	}
	h.Table(rows)
	if r.StepsLeftOut > 0 {
		h.Line(terminal.Plain, 2, "There was no room for "+text.Count(r.StepsLeftOut, "other step")+".")
	}
}
