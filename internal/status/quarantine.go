package status

import (
	"cmp"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Quarantine is where a node stands in its own.
type Quarantine struct {
	Tainted   bool `json:"tainted"`
	Probation bool `json:"probation,omitempty"`
	// Reason and Since are those of the taint, or of the probation.
	Reason catalog.Reason `json:"reason,omitempty"`
	Since  time.Time      `json:"since,omitzero"`
	// Last is the agent's latest step.
	Last *remedy.Event `json:"last,omitempty"`
}

// Hold is what stands in the way, if anything does.
func (q *Quarantine) Hold() remedy.HoldCode {
	if q.Last == nil || q.Last.Step != quarantine.StepHeld {
		return ""
	}
	return q.Last.Hold
}

// A Place is one that a node holds under the fleet's cap on taints.
type Place struct {
	Name   string `json:"name"`
	Holder string `json:"holder"`
	// Unused means that its holder is known to have no taint, and has had time to get one.
	// SwitchedOff means that it has long been NotReady. Neither place counts against the cap.
	Unused      bool `json:"unused,omitempty"`
	SwitchedOff bool `json:"switchedOff,omitempty"`
}

// addQuarantine believes the taint over the annotation, which a person may have outdated.
func (j *judge) addQuarantine(n *Node, object *cluster.Node) {
	const newsLife = 24 * time.Hour
	state, q := quarantine.Decode(object.Annotations[quarantine.Annotation]), &Quarantine{}
	if taint := cluster.QuarantineTaint(&object.Node); taint != nil {
		q.Tainted, q.Reason, q.Since = true, catalog.Reason(text.Quote(taint.Value)), state.Since
		if taint.TimeAdded != nil {
			q.Since = taint.TimeAdded.UTC()
		}
	} else if state.Phase == quarantine.OnProbation {
		q.Probation, q.Reason, q.Since = true, catalog.Reason(text.Quote(string(state.Reason))), state.Since
	}
	last := state.Last
	outdated := last.Step == quarantine.StepTainted && !q.Tainted || last.Step == quarantine.StepLifted && j.now.Sub(last.Time) > newsLife
	if last.Step != "" && !outdated {
		q.Last = &last
	}
	if *q != (Quarantine{}) {
		n.Quarantine = q
	}
	if q.Tainted && n.Agent != Reporting && !j.disabled(catalog.QuarantineAbandoned) {
		const format = "It has the agent's taint for %s, and its agent is %s. Nothing will remove the taint."
		f := findingBy(evidence.OnMeasurement, catalog.QuarantineAbandoned, fmt.Sprintf(format, cmp.Or(q.Reason, "no reason"), n.Agent))
		f.Since, f.Place = n.Heartbeat, object.Place
		f.Command = "kubectl taint node " + text.Quote(n.Name) + " " + catalog.TaintKey + ":NoSchedule-"
		n.Findings = append(n.Findings, f)
	}
}

func (j *judge) addPlace(lease *coordinationv1.Lease) {
	place := Place{Name: lease.Name, Holder: text.Quote(slots.Holder(lease))}
	if holder := j.snapshot.Nodes[place.Holder]; holder != nil {
		use := slots.UseOf(lease, &holder.Node, j.now)
		place.Unused, place.SwitchedOff = use == slots.Unused, use == slots.SwitchedOff
	}
	j.report.Places = append(j.report.Places, place)
}
