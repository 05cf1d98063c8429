package analyze

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
)

// problems holds one node's matches, for the engine and for the user's rules.
type problems struct {
	// At most one of these is set.
	timeline *engine.Timeline
	packed   *engine.PackedTimeline
	// lastFile is the number of the last file that added to the timeline.
	lastFile int32
	// dated covers the matches whose year is known, and is no guess.
	dated span
	// hits are by the rule's key.
	hits map[string]*ruleHits
}

type ruleHits struct {
	span
	count  int
	latest Quote
}

func (s *source) countOn(n *node, match evidence.Match, at moment, repeats int, over time.Duration) {
	s.matches[Match{Reason: match.Reason, Scope: match.Scope}]++
	if at.dated {
		n.problems.dated.include(at)
	}
	match.Time = at.time
	if match.Matters() && s.hasRoom() {
		s.openTimeline(n).Add(match, repeats, over)
	}
}

func (a *Analyzer) countHit(n *node, key, line string, at moment, place string) {
	n.problems.addHits(key, &ruleHits{span{at, at}, 1, Quote{place, line}})
	for _, rule := range a.settings.Rules {
		if rule.Key() == key {
			a.matches[Match{Reason: rule.Reason, Scope: evidence.NodeScope}]++
			return
		}
	}
}

func (p *problems) addHits(key string, added *ruleHits) {
	hits := p.hits[key]
	if hits == nil {
		p.hits[key] = added
		return
	}
	if !added.last.time.Before(hits.last.time) {
		hits.latest = added.latest
	}
	hits.join(added.span)
	hits.count += added.count
}

func (p *problems) absorb(other problems, settings *engine.Settings) {
	p.timeline = p.takeTimeline(settings)
	p.timeline.Absorb(other.takeTimeline(settings))
	p.dated.join(other.dated)
	for _, key := range slices.Sorted(maps.Keys(other.hits)) {
		p.addHits(key, other.hits[key])
	}
}

// conclude returns what the engine and the user's rules make of a node's lines.
func (a *Analyzer) conclude(n *node) (found []Finding) {
	for _, e := range n.problems.takeTimeline(&a.settings).Episodes() {
		when := span{moment{time: e.First}, moment{time: e.Last}}
		dated := when.meets(n.problems.dated, 0)
		when.first.dated, when.last.dated = dated, dated
		var quotes []Quote
		for _, match := range e.Matches {
			quotes = append(quotes, Quote{text.Escape(match.Place), text.Quote(match.Text)})
		}
		f := n.newFinding(e.Finding, when, e.Lines, quotes)
		if i := slices.IndexFunc(found, func(other Finding) bool { return datedOtherwise(f, other) && sameFailure(f, other) }); i >= 0 {
			found[i] = joinFindings(found[i], f)
		} else {
			found = append(found, f)
		}
	}
	for _, rule := range a.settings.Rules {
		if hits := n.problems.hits[rule.Key()]; hits != nil {
			f := engine.RuleFinding(rule, evidence.Hit{Time: hits.last.time, Text: hits.latest.Text, Count: hits.count})
			found = append(found, n.newFinding(f, hits.span, hits.count, []Quote{{text.Escape(hits.latest.Place), text.Quote(hits.latest.Text)}}))
		}
	}
	return found
}

// datedOtherwise reports whether only one of the two knows its year and its zone.
// The runtime's lines do, and the kubelet's do not, so the engine cannot set them side by side.
func datedOtherwise(a, b Finding) bool { return a.span.first.dated != b.span.first.dated }

// spanBeside gives b's time as a would have written it. Where only one is dated it goes by their clocks, in whatever year.
func spanBeside(a, b Finding) span {
	if !datedOtherwise(a, b) || a.From == "" || b.From == "" {
		return b.span
	}
	start := a.span.first
	move := func(m moment) moment {
		clock := wallClock(m.time).AddDate(start.time.Year()-b.span.first.time.Year(), 0, 0)
		return moment{start.time.Add(clock.Sub(wallClock(start.time))), start.dated}
	}
	return span{move(b.span.first), move(b.span.last)}
}

func sameFailure(a, b Finding) bool {
	const backOff = 6 * time.Minute
	return a.Reason == b.Reason && a.span.meets(spanBeside(a, b), backOff)
}

// joinFindings keeps the words, the year and the zone of the one that knows more of where and when.
func joinFindings(a, b Finding) Finding {
	if a.Node == b.Node && b.span.first.dated || a.Node == "" && b.Node != "" {
		a, b = b, a
	}
	a.span.join(spanBeside(a, b))
	a.From, a.To = a.span.first.String(), a.span.last.String()
	a.Lines += b.Lines
	a.Pods = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Pods, b.Pods))))
	if a.Pods == nil {
		a.Pods = []string{}
	}
	if len(b.Quotes) > 0 && len(b.Evidence) > 0 {
		a.Quotes, a.Evidence = append(slices.Clip(a.Quotes), b.Quotes[0]), append(slices.Clip(a.Evidence), b.Evidence[0])
	}
	return a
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
		sharesAPod := func(other Finding) bool {
			return slices.ContainsFunc(f.Pods, func(pod string) bool { return slices.Contains(other.Pods, pod) })
		}
		if i := slices.IndexFunc(named, func(other Finding) bool { return sameFailure(f, other) && sharesAPod(other) }); i >= 0 {
			named[i] = joinFindings(named[i], f)
		} else {
			unnamed = append(unnamed, f)
		}
	}
	return append(unnamed, named...)
}

// Hits returns the last line that a rule has matched on any node, and the count of all.
func (a *Analyzer) Hits(rule logmatch.Rule) (all evidence.Hit) {
	for _, name := range slices.Sorted(maps.Keys(a.nodes)) {
		hits := a.nodes[name].problems.hits[rule.Key()]
		if hits == nil {
			continue
		}
		all.Count += hits.count
		if !hits.last.time.Before(all.Time) {
			all.Time, all.Text = hits.last.time, hits.latest.Text
		}
	}
	return all
}
