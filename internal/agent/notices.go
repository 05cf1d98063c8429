//go:build linux

package agent

import (
	"maps"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// notices turns the findings that have no condition into events: one when a
// finding appears or takes in a new pod, and at most one a minute for a reason.
type notices struct {
	// known holds what has been reported, for as long as it is found.
	known map[notice]bool
	sent  map[catalog.Reason]time.Time
}

type notice struct {
	reason catalog.Reason
	// about is a pod's UID, or the time of a line.
	about string
}

func (n *notices) due(now time.Time, findings []engine.Finding) (events []kube.Event) {
	// The last agent has already reported whatever is there at the first tick.
	first := n.known == nil
	if first {
		n.sent = map[catalog.Reason]time.Time{}
	}
	maps.DeleteFunc(n.sent, func(_ catalog.Reason, at time.Time) bool { return now.Sub(at) >= time.Minute })
	known := map[notice]bool{}
	for _, f := range findings {
		if f.Condition != "" {
			continue
		}
		_, sentLately := n.sent[f.Reason]
		due := false
		for _, part := range partsOf(f) {
			old := first || n.known[part]
			// A part that comes within the minute stays unknown, so that it is reported when the minute is over.
			known[part] = old || !sentLately
			due = due || !old && !sentLately
		}
		if due {
			n.sent[f.Reason] = now
			events = append(events, kube.Event{Warning: true, Reason: string(f.Reason), Message: f.Message, Time: now})
		}
	}
	n.known = known
	return events
}

func partsOf(f engine.Finding) []notice {
	parts := []notice{{reason: f.Reason}}
	for _, victim := range f.Victims {
		parts = append(parts, notice{f.Reason, victim.UID})
	}
	if problem, _ := catalog.Lookup(f.Reason); f.FromRule || problem.EachTime {
		parts = append(parts, notice{f.Reason, f.Seen.String()})
	}
	return parts
}
