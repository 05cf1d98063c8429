package analyze

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Verdict is the one word for all the input. It decides the exit code.
type Verdict string

// A problem outranks a doubt.
const (
	OK      Verdict = "ok"
	Problem Verdict = "problem"
	Unknown Verdict = "unknown"
)

// A Report is all that the inputs showed. Its JSON form is a promise to scripts.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Summary is the verdict in a sentence.
	Summary  string    `json:"summary"`
	Findings []Finding `json:"findings"`
	Matches  []Match   `json:"matches"`
	// Notices are worth knowing, and are no problem by themselves.
	Notices      []Finding `json:"notices"`
	KubeletLines int       `json:"kubeletLines"`
	Warnings     []string  `json:"warnings"`
	// Incomplete means that some of the input could not be read.
	Incomplete bool `json:"incomplete"`
	// Doubts say why there may be a problem that is not among the findings.
	Doubts   []string `json:"doubts"`
	Coverage Coverage `json:"coverage"`
}

// A Match counts the lines of one reason.
type Match struct {
	Reason catalog.Reason `json:"reason"`
	Scope  evidence.Scope `json:"scope"`
	Count  int            `json:"count"`
}

// A Finding is a problem on one node, for a time.
type Finding struct {
	engine.Finding
	Node string `json:"node,omitempty"`
	// Object is "KIND NAMESPACE/NAME" for a workload or an operator, and Command, if set, fixes it.
	Object  string `json:"object,omitempty"`
	Command string `json:"command,omitempty"`
	// From and To are in RFC 3339, or as "Jan 02 15:04:05" where the log gives no year.
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
	Lines int    `json:"lines"`
	// Ended means that the log shows a recovery, and EndedBy is a time at which it was over. False means only that it shows none.
	Ended   bool   `json:"ended"`
	EndedBy string `json:"endedBy,omitempty"`
	// Quotes are the lines behind its evidence, each with its file and line.
	Quotes []Quote `json:"quotes"`

	span   span
	ending engine.Ending
	weight engine.Weight
}

// A Quote is a line of evidence, with the file and line that it is from.
type Quote struct {
	Place string `json:"place"`
	Text  string `json:"text"`
}

func newFinding(node string, found engine.Finding, when span, lines int, quotes []Quote) Finding {
	return Finding{
		Finding: found, Node: node, From: when.first.String(), To: when.last.String(),
		Lines: lines, Quotes: append([]Quote{}, quotes...), span: when, weight: found.Weight(),
	}
}

// When describes the finding's time for a person.
func (f Finding) When() string {
	lines := text.Count(f.Lines, "line")
	switch f.From {
	case "":
		return "not in the input (" + lines + ")"
	case f.To:
		return f.From + " (" + lines + ")" + describeEnd(f)
	default:
		return fmt.Sprintf("%s to %s (%s, %s)", f.From, f.To, text.Age(f.span.length()), lines) + describeEnd(f)
	}
}

// Extent gives the time from the first of some findings to the last, and whether they have ended.
func Extent(findings []Finding) string {
	var whole span
	for _, f := range findings {
		whole.join(f.span)
	}
	switch first, last := whole.first.String(), whole.last.String(); first {
	case "":
		return "at a time that is not in the input"
	case last:
		return "at " + first + describeEnd(findings...)
	default:
		return "from " + first + " to " + last + describeEnd(findings...)
	}
}

// Report concludes from what has been read. Nothing may be read after it.
func (a *Analyzer) Report() Report {
	if a.seen.overflowed && a.files.Repeated > 0 {
		a.warn("the input", "its files overlap, and have too many lines to compare them all, so some may count twice")
	}
	fromObjects := a.judgeObjects()
	nodes := a.joinNodes()
	a.markMissingLogs(nodes)
	r := Report{
		Findings: []Finding{}, Matches: a.sortedMatches(), Notices: []Finding{}, KubeletLines: a.kubeletLines,
		Warnings: append([]string{}, a.warnings...), Incomplete: a.files.lost > 0, Doubts: []string{}, Coverage: a.coverage(nodes),
	}
	all := a.judgeNodes(nodes)
	for _, f := range joinObjectFindings(joinUnnamed(all), fromObjects.findings) {
		if f = f.withEnding(); f.weight == engine.Problem {
			r.Findings = append(r.Findings, f)
		} else {
			r.Notices = append(r.Notices, f)
		}
	}
	r.Doubts = append(r.Doubts, a.doubts(r, nodes, fromObjects)...)
	r.decide()
	return r
}

func (a *Analyzer) sortedMatches() []Match {
	matches := []Match{}
	for match, count := range a.matches {
		match.Count = count
		matches = append(matches, match)
	}
	rank := map[evidence.Scope]int{evidence.WorkloadScope: 1, evidence.NoiseScope: 2}
	slices.SortFunc(matches, func(a, b Match) int {
		return cmp.Or(rank[a.Scope]-rank[b.Scope], b.Count-a.Count, cmp.Compare(a.Reason, b.Reason))
	})
	return matches
}

func (a *Analyzer) doubts(r Report, nodes []*node, fromObjects objectReport) (doubts []string) {
	switch {
	case len(fromObjects.complaints) > 0:
		doubts = append(doubts, "Kubernetes says that "+text.List(fromObjects.complaints, 3))
	case r.KubeletLines > 0, fromObjects.healthy:
	case a.objects.Count > 0:
		doubts = append(doubts, "to show that a node is healthy takes its kubelet's log, or its pods and its agent's conditions")
	case r.Coverage.Outside > 0:
		doubts = append(doubts, "--node, --since or --until leave out every line of a kubelet's")
	default:
		doubts = append(doubts, "the input holds no line of a kubelet's")
	}
	doubts = append(doubts, fromObjects.doubts(r.Findings)...)
	if r.Incomplete {
		doubts = append(doubts, "some of the input could not be read")
	}
	doubts = append(doubts, a.missingLogs(nodes)...)
	for _, reason := range slices.Sorted(maps.Keys(a.lonePods)) {
		if a.lonePods[reason] && !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Reason == reason }) {
			doubts = append(doubts, fmt.Sprintf("one workload keeps failing as in %s, which its own volume can cause too: "+
				"add the kubelet's log, or the events of the node's other pods", reason))
		}
	}
	where := map[catalog.Reason][]string{}
	for _, f := range r.Notices {
		if name := cmp.Or(f.Node, "the node"); f.weight == engine.Doubt && !slices.Contains(where[f.Reason], name) {
			where[f.Reason] = append(where[f.Reason], name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(where)) {
		switch names := text.List(where[reason], 3); reason {
		case catalog.KubeletErrorsRecur:
			doubts = append(doubts, "errors that may be a node's fault recur on "+names+", but the log does not show whose pods they hit")
		case catalog.KubeletDied:
			doubts = append(doubts, "the log of "+names+" ends with the kubelet's death")
		case catalog.UnknownErrors:
			doubts = append(doubts, "errors that are not known keep hitting several workloads on "+names)
		default:
			doubts = append(doubts, fmt.Sprintf("the log of %s ends with %s, too soon to tell it from a start-up", names, reason))
		}
	}
	return doubts
}

// decide gives the verdict, once all the findings and doubts are in.
func (r *Report) decide() {
	read := text.Count(r.KubeletLines, "kubelet line")
	switch {
	case len(r.Findings) > 0:
		r.Verdict, r.Summary = Problem, text.Count(len(r.Findings), "problem")+r.onNodes()
		if r.KubeletLines > 0 {
			r.Summary += " in " + read
		}
		r.Summary = strings.TrimSuffix(r.Summary, ",") + countEnded(r.Findings)
	case len(r.Doubts) > 0:
		r.Verdict, r.Summary = Unknown, "Cannot tell: "+strings.Join(r.Doubts, "; ")
	case r.KubeletLines == 0:
		r.Verdict, r.Summary = OK, "No problem in the objects, and every node's agent agrees"
	default:
		r.Verdict, r.Summary = OK, "No problem of a node's in "+read
		if len(r.Notices) > 0 {
			r.Summary += ", but see " + text.Count(len(r.Notices), "notice")
		}
	}
	r.Summary += "."
}

// onNodes says how many of the nodes are sick. It is empty if there is only one node.
func (r *Report) onNodes() string {
	sick, all := map[string]bool{}, map[string]bool{}
	for _, f := range r.Findings {
		if f.Node != "" {
			sick[f.Node], all[f.Node] = true, true
		}
	}
	for _, n := range r.Coverage.Nodes {
		if n.Name != "" {
			all[n.Name] = true
		}
	}
	if len(all) < 2 || len(sick) == 0 {
		return ""
	}
	return fmt.Sprintf(", on %d of %d nodes,", len(sick), len(all))
}
