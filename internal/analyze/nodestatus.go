package analyze

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// An outage is a state that Kubernetes shows by itself, and that the live agent therefore leaves alone.
// Whoever has only the log must still be told of it.
type outage int

const (
	unregistered outage = iota
	cutOff
	notReady
	underPressure
	outageCount
)

func (o outage) reason() catalog.Reason {
	return [...]catalog.Reason{catalog.NodeNotRegistered, catalog.APIServerUnreachable, catalog.NodeNotReady, catalog.NodeUnderPressure}[o]
}

// A statusSign is a line that shows an outage, or its end.
type statusSign struct {
	outage outage
	// wording is the same for the lines of one kind.
	wording string
	ended   bool
}

// tellsOfNodeStatus reports whether a file of the kubelet's source logs signs that are no errors.
func tellsOfNodeStatus(file string) bool {
	return strings.Contains(file, " kubelet_node_status.go") || strings.Contains(file, " eviction_manager.go")
}

// statusSignIn goes by a record's first words, which no pod can choose. They are from
// pkg/kubelet/kubelet_node_status.go, kubelet.go and eviction/eviction_manager.go,
// and from component-helpers/apimachinery/lease/controller.go.
func statusSignIn(record kubeletlog.Record) (statusSign, bool) {
	// Old kubelets have the error in the message.
	message, said := record.Message, cmp.Or(record.Err, record.Message)
	starts := func(words string) bool {
		return len(message) >= len(words) && strings.EqualFold(message[:len(words)], words)
	}
	switch {
	case starts("Successfully registered node"):
		return statusSign{outage: unregistered, ended: true}, true
	case starts("Fast updating node status as it just became ready"):
		return statusSign{outage: notReady, ended: true}, true
	case starts("Unable to register node"):
		return statusSign{outage: unregistered, wording: "register"}, true
	case starts("Error getting node") && strings.HasSuffix(said, "not found"),
		starts(`node "`) && strings.HasSuffix(message, `" not found`):
		return statusSign{outage: unregistered, wording: "absent"}, true
	case starts("Error updating node status") && strings.HasSuffix(said, `" not found`):
		return statusSign{outage: unregistered, wording: "deleted"}, true
	case starts("Error updating node status"):
		return statusSign{outage: cutOff, wording: "status"}, true
	case starts("Failed to ensure lease exists"), starts("Failed to ensure node lease exists"),
		starts("Failed to update lease") && !strings.Contains(said, "Operation cannot be fulfilled"),
		starts("Failed to update node lease") && !strings.Contains(said, "Operation cannot be fulfilled"):
		return statusSign{outage: cutOff, wording: "lease"}, true
	case starts("Container runtime network not ready"):
		return statusSign{outage: notReady, wording: "network"}, true
	case starts("Container runtime not ready"), starts("Skipping pod synchronization"):
		return statusSign{outage: notReady, wording: "runtime"}, true
	case record.IsSyncError() && strings.HasPrefix(record.Err, "network is not ready"):
		return statusSign{outage: notReady, wording: "pod"}, true
	case starts("Eviction manager: must evict pod(s)"):
		return statusSign{outage: underPressure, wording: "evict"}, true
	case starts("Eviction manager: eviction thresholds have been met"), starts("Eviction manager: unable to evict any pods"):
		return statusSign{outage: underPressure, wording: "nothing to evict"}, true
	default:
		return statusSign{}, false
	}
}

// A statusLog holds what one node's kubelet has said of its own standing.
type statusLog struct {
	runs [outageCount]runs
	// ended holds the last line that said an outage was over.
	ended [outageCount]*logformat.Moment
	// death is the latest line that ended the kubelet.
	death *run
}

func (l *statusLog) died(at logformat.Moment, words Quote) {
	if l.death == nil || at.Time.After(l.death.last.Time) {
		l.death = &run{span: span{at, at}, lines: 1, quotes: []wordingQuote{{Quote: words}}}
	}
}

func (l *statusLog) add(sign statusSign, at logformat.Moment, quote func() Quote) {
	if sign.ended {
		l.end(sign.outage, at)
	} else {
		l.runs[sign.outage].add(at).quote(sign.wording, quote)
	}
}

func (l *statusLog) end(o outage, at logformat.Moment) {
	if l.ended[o] == nil || at.Time.After(l.ended[o].Time) {
		l.ended[o] = &at
	}
}

func (l *statusLog) absorb(other *statusLog) {
	if death := other.death; death != nil {
		l.died(death.last, death.quotes[0].Quote)
	}
	for o := range outageCount {
		l.runs[o].absorb(other.runs[o])
		if at := other.ended[o]; at != nil {
			l.end(o, *at)
		}
	}
}

// Every start of a kubelet, and every restart of an API server, logs these lines for a while.
const (
	// outageProved is for an outage that ended, and outageNoticed for one that did not.
	outageProved  = 5 * time.Minute
	outageNoticed = 2 * time.Minute
)

// lastsToTheEnd reports whether the log stops before the kubelet would have said it again.
func (l *statusLog) lastsToTheEnd(o outage, r *run, logEnd logformat.Moment) bool {
	// A request to the API server can take 10 s, and is made every 10 s, as is the check for pressure.
	silence := 30 * time.Second
	if o == notReady {
		silence = 15 * time.Second // The network is checked every 5 s.
	}
	ended := l.ended[o]
	if o == cutOff {
		ended = l.ended[unregistered]
	}
	return logEnd.Time.Sub(r.last.Time) <= silence && (ended == nil || ended.Time.Before(r.last.Time))
}

// outages returns what the log shows, but for what the other findings explain.
func (n *node) outages(others []Finding) (found []Finding) {
	for o := range outageCount {
		problem, _ := catalog.Describe(o.reason())
		for _, r := range n.status.runs[o] {
			open := n.status.lastsToTheEnd(o, r, n.kubeletSpan.last)
			f := n.findingOf(problem, r, "")
			switch {
			case r.lines < 3:
				continue
			case r.length() >= outageProved, open && r.length() >= outageNoticed:
				f.weight = weighsAsProblem
			case open && (r.length() >= 10*time.Second || r.lines >= 10):
				f.weight = weighsAsDoubt
			case r.length() < outageNoticed:
				continue
			}
			if open {
				f.Message = problem.Title + ", and the log ends before that does. " + problem.Fix + "."
			}
			explains := func(other Finding) bool {
				covers := other.span.meets(f.span, 0) && other.span.length() >= f.span.length()/2
				return covers && other.weight >= f.weight && slices.Contains(problem.Causes, other.Reason)
			}
			if !slices.ContainsFunc(others, explains) && !slices.ContainsFunc(found, explains) {
				found = append(found, f)
			}
		}
	}
	return found
}

// lastDeath is a doubt if the log ends with it, unless a finding already tells of that moment.
func (n *node) lastDeath(others []Finding) []Finding {
	// A dying kubelet may still print its stacks.
	const lastBreath = 2 * time.Second
	death := n.status.death
	if death == nil || n.kubeletSpan.last.Time.Sub(death.last.Time) > lastBreath {
		return nil
	}
	if slices.ContainsFunc(others, func(f Finding) bool { return f.weight == weighsAsProblem && f.span.meets(death.span, lastBreath) }) {
		return nil
	}
	problem, _ := catalog.Describe(catalog.KubeletDied)
	f := n.findingOf(problem, death, "")
	f.weight = weighsAsDoubt
	return []Finding{f}
}
