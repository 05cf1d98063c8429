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
	// known holds what has been told, for as long as it is found.
	known map[notice]bool
	told  map[catalog.Reason]time.Time
}

type notice struct {
	reason catalog.Reason
	// about is a pod's UID, or the time of a rule's match.
	about string
}

func (n *notices) due(now time.Time, findings []engine.Finding) (events []kube.Event) {
	// What is there at the first tick, the last agent has told.
	first := n.known == nil
	if first {
		n.told = map[catalog.Reason]time.Time{}
	}
	maps.DeleteFunc(n.told, func(_ catalog.Reason, at time.Time) bool { return now.Sub(at) >= time.Minute })
	known := map[notice]bool{}
	for _, f := range findings {
		if f.Condition != "" {
			continue
		}
		_, toldLately := n.told[f.Reason]
		news := false
		for _, part := range partsOf(f) {
			old := first || n.known[part]
			// What is new too soon stays unknown, and is told when the minute is over.
			known[part] = old || !toldLately
			news = news || !old && !toldLately
		}
		if news {
			n.told[f.Reason] = now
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
	if f.FromRule {
		parts = append(parts, notice{f.Reason, f.Seen.String()})
	}
	return parts
}
