package analyze

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
)

// judgeNode returns what the engine and the user's rules make of a node's lines.
func (a *Analyzer) judgeNode(n *node) (found []Finding) {
	for _, e := range n.timeline.Episodes(n.kubeletSpan.last.Time) {
		when := span{logformat.Moment{Time: e.First}, logformat.Moment{Time: e.Last}}
		dated := when.meets(n.dated, 0)
		when.first.Dated, when.last.Dated = dated, dated
		var quotes []Quote
		for _, match := range e.Matches {
			quotes = append(quotes, Quote{text.Escape(match.Place), text.Quote(match.Text)})
		}
		f := newFinding(n.name, e.Finding, when, e.Lines, quotes)
		// The kubelet's clock cannot be set beside the runtime's if only one of them gives its zone.
		if dated == n.kubeletSpan.last.Dated {
			f.ending = e.Ending
		}
		if i := slices.IndexFunc(found, func(other Finding) bool { return onlyOneIsDated(f, other) && sameFailure(f, other) }); i >= 0 {
			found[i] = joinFindings(found[i], f)
		} else {
			found = append(found, f)
		}
	}
	// Each rule is judged alone, at the time of its last line.
	for _, rule := range a.settings.Rules {
		hits, settings := n.hits[rule.Key()], a.settings
		if hits == nil {
			continue
		}
		settings.Rules = []logmatch.Rule{rule}
		log := evidence.Log{Hits: map[string]evidence.Hit{rule.Key(): {Time: hits.last.Time, Text: hits.latest.Text, Count: hits.count}}}
		_, d := engine.Step(engine.State{}, evidence.Evidence{Now: hits.last.Time, Log: log}, settings)
		for _, f := range d.Findings {
			found = append(found, newFinding(n.name, f, hits.span, hits.count, []Quote{{text.Escape(hits.latest.Place), text.Quote(hits.latest.Text)}}))
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return a.span.first.Time.Compare(b.span.first.Time) })
	return found
}

// onlyOneIsDated reports whether only one of the two knows its year and its zone.
// The runtime's lines do, and the kubelet's do not, so the engine cannot set them side by side.
func onlyOneIsDated(a, b Finding) bool { return a.span.first.Dated != b.span.first.Dated }

// alignedSpan gives b's time as a would have written it. Where only one is dated it goes by their clocks, in whatever year.
func alignedSpan(a, b Finding) span {
	if !onlyOneIsDated(a, b) || a.From == "" || b.From == "" {
		return b.span
	}
	start := a.span.first
	move := func(m logformat.Moment) logformat.Moment {
		clock := wallClock(m.Time).AddDate(start.Time.Year()-b.span.first.Time.Year(), 0, 0)
		return logformat.Moment{Time: start.Time.Add(clock.Sub(wallClock(start.Time))), Dated: start.Dated}
	}
	return span{move(b.span.first), move(b.span.last)}
}

func sameFailure(a, b Finding) bool {
	const backOff = 6 * time.Minute
	return a.Reason == b.Reason && a.span.meets(alignedSpan(a, b), backOff)
}

// joinFindings keeps the words, the year and the zone of the one that knows more of where and when.
func joinFindings(a, b Finding) Finding {
	if a.Node == b.Node && b.span.first.Dated || a.Node == "" && b.Node != "" {
		a, b = b, a
	}
	aligned := alignedSpan(a, b)
	a.span.join(aligned)
	a.ending = joinEndings(a, b, aligned)
	a.From, a.To = a.span.first.String(), a.span.last.String()
	a.Lines, a.weight = a.Lines+b.Lines, max(a.weight, b.weight)
	a.Pods = podsOfBoth(a, b)
	if len(b.Quotes) > 0 && len(b.Evidence) > 0 {
		a.Quotes, a.Evidence = append(slices.Clip(a.Quotes), b.Quotes[0]), append(slices.Clip(a.Evidence), b.Evidence[0])
	}
	return a
}

// podsOfBoth is never nil, so that JSON has a list.
func podsOfBoth(a, b Finding) []string {
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Pods, b.Pods))))...)
}

func shareAPod(a, b Finding) bool {
	return slices.ContainsFunc(a.Pods, func(pod string) bool { return slices.Contains(b.Pods, pod) })
}

// joinUnnamed gives a finding that has no node to the node that has the same
// failure in the same pod, as when only the runtime's log lacks a prefix.
func joinUnnamed(all []Finding) []Finding {
	var unnamed, named []Finding
	for _, f := range all {
		if f.Node != "" {
			named = append(named, f)
		}
	}
	for _, f := range all {
		if f.Node != "" {
			continue
		}
		if i := slices.IndexFunc(named, func(other Finding) bool { return sameFailure(f, other) && shareAPod(f, other) }); i >= 0 {
			named[i] = joinFindings(named[i], f)
		} else {
			unnamed = append(unnamed, f)
		}
	}
	return append(unnamed, named...)
}

// judgeNodes judges the nodes on every core, and returns their findings in the nodes' order.
func (a *Analyzer) judgeNodes(nodes []*node) []Finding {
	found := make([][]Finding, len(nodes))
	var claimed atomic.Int64
	var judges sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(nodes)) {
		judges.Go(func() {
			for i := claimed.Add(1) - 1; i < int64(len(nodes)); i = claimed.Add(1) - 1 {
				found[i] = a.judgeNode(nodes[i])
			}
		})
	}
	judges.Wait()
	return slices.Concat(found...)
}

// joinObjectFindings adds findings from objects, but for those that repeat a known one.
func joinObjectFindings(known, added []Finding) []Finding {
	type key struct {
		reason       catalog.Reason
		node, object string
	}
	keyOf := func(f Finding) key { return key{f.Reason, strings.ToLower(shortName(f.Node)), f.Object} }
	index := map[key][]int{}
	for i, f := range known {
		index[keyOf(f)] = append(index[keyOf(f)], i)
	}
	for _, f := range added {
		candidates := slices.Concat(index[keyOf(f)], index[key{reason: f.Reason}])
		at := slices.IndexFunc(candidates, func(i int) bool { return isSameFinding(known[i], f) })
		if at < 0 {
			known = append(known, f)
			continue
		}
		first := &known[candidates[at]]
		first.Node, first.weight = cmp.Or(first.Node, f.Node), max(first.weight, f.weight)
		first.Pods, first.ending = podsOfBoth(*first, f), engine.Ending{} // The objects show it still.
		// An agent's test outranks the log, which cannot show whose fault it is.
		if f.Basis.Tested() && !first.Basis.Tested() {
			first.Basis, first.Shared, first.Message, first.Advice, first.Repair = f.Basis, f.Shared, f.Message, f.Advice, f.Repair
		}
	}
	return known
}

func isSameFinding(known, f Finding) bool {
	untimed := known.span.first.Time.IsZero() || f.span.first.Time.IsZero()
	sameSubject := Options{Nodes: []string{known.Node}}.picks(f.Node) && known.Object == f.Object
	return (sameSubject || known.Node == "" && shareAPod(known, f)) && (untimed || sameFailure(known, f))
}
