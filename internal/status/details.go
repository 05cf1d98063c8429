package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Details are what a report about one node adds.
type Details struct {
	// Traits are such as "kubelet v1.34.1".
	Traits     []string         `json:"traits"`
	Conditions []engine.Verdict `json:"conditions"`
	Cordoned   bool             `json:"cordoned,omitempty"`
	Taints     []string         `json:"taints,omitempty"`
	// Pause is set while repair is paused for this node.
	Pause string `json:"pause,omitempty"`
	// Events are the node's own, oldest first. They include the agent's holds and actions.
	Events []Event `json:"events"`
}

// An Event is one of a node's. Time is when it last happened.
type Event struct {
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
	Count   int       `json:"count"`
	Message string    `json:"message"`
}

// About narrows a report to the node whose events the snapshot kept. The slots
// all stay, since another node's may be what holds its repair. It reports false
// if there is no such node.
func (r Report) About(snapshot *cluster.Snapshot) (Report, bool) {
	name := snapshot.EventsOfNode
	at := slices.IndexFunc(r.Nodes, func(n *Node) bool { return n.Name == name })
	if at < 0 {
		return r, false
	}
	node := *r.Nodes[at]
	node.Details = detailsOf(snapshot, name)
	elsewhere := func(f Finding) bool { return !slices.Contains(f.Nodes, name) }
	r.Nodes = []*Node{&node}
	r.Findings = slices.DeleteFunc(slices.Clone(r.Findings), elsewhere)
	r.Notices = slices.DeleteFunc(slices.Clone(r.Notices), elsewhere)
	r.Groups = slices.DeleteFunc(slices.Clone(r.Groups), func(g Group) bool { return !slices.Contains(g.Nodes, name) })
	r.Incidents = slices.DeleteFunc(slices.Clone(r.Incidents), func(i Incident) bool { return !slices.Contains(i.Nodes, name) })
	return r, true
}

func detailsOf(snapshot *cluster.Snapshot, name string) *Details {
	details := &Details{Traits: []string{}, Conditions: []engine.Verdict{}, Events: []Event{}}
	for i := range snapshot.NodeEvents {
		e := &snapshot.NodeEvents[i]
		details.Events = append(details.Events, Event{cluster.LastSeen(e).UTC(), text.Quote(e.Reason), cluster.Count(e), text.Quote(e.Message)})
	}
	slices.SortStableFunc(details.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	object := cmp.Or(snapshot.Nodes[name], &cluster.Node{})
	details.Cordoned, details.Pause = object.Spec.Unschedulable, pauseOf(object.Annotations)
	for i, value := range object.Traits {
		if value != "" {
			details.Traits = append(details.Traits, cluster.TraitNames[i]+" "+text.Quote(value))
		}
	}
	for _, taint := range object.Spec.Taints {
		details.Taints = append(details.Taints, taint.ToString())
	}
	for _, c := range object.Status.Conditions {
		details.Conditions = append(details.Conditions, engine.Verdict{
			Condition: catalog.Condition(c.Type), Status: engine.Status(c.Status),
			Reason: catalog.Reason(c.Reason), Message: text.Quote(c.Message),
		})
	}
	return details
}
