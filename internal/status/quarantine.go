package status

import (
	"cmp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Quarantine is the state of a node's taint and probation.
type Quarantine struct {
	Tainted   bool `json:"tainted"`
	Probation bool `json:"probation,omitempty"`
	// Reason and Since are those of the taint, or of the probation.
	Reason catalog.Reason `json:"reason,omitempty"`
	Since  time.Time      `json:"since,omitzero"`
	// HandOver is the message of RemediationNeeded, while that is True.
	HandOver string `json:"handOver,omitempty"`
	// Last is the agent's latest step.
	Last *remedy.Event `json:"last,omitempty"`
}

// Hold says what keeps the agent from tainting the node, if anything does.
func (q *Quarantine) Hold() remedy.HoldCode {
	if q.Last == nil || q.Last.Step != quarantine.StepHeld {
		return ""
	}
	return q.Last.Hold
}

// A TaintSlot is one that a node holds under the fleet's cap on taints.
type TaintSlot struct {
	Name   string `json:"name"`
	Holder string `json:"holder"`
	// Unused means that its holder is known to have no taint, and has had time to get one.
	// SwitchedOff means that it has long been NotReady. Neither slot counts against the cap.
	Unused      bool `json:"unused,omitempty"`
	SwitchedOff bool `json:"switchedOff,omitempty"`
}

// quarantineOf trusts the taint over the annotation, since a person may have added or removed the taint.
func quarantineOf(object *cluster.Node, now time.Time) *Quarantine {
	const shownFor = 24 * time.Hour
	state, q := quarantine.Decode(object.Annotations[quarantine.Annotation]), &Quarantine{}
	if taint := cluster.QuarantineTaint(&object.Node); taint != nil {
		q.Tainted, q.Reason, q.Since = true, catalog.Reason(text.Quote(taint.Value)), state.Since
		if taint.TimeAdded != nil {
			q.Since = taint.TimeAdded.UTC()
		}
	} else if state.Phase == quarantine.OnProbation && !state.DryRun {
		q.Probation, q.Reason, q.Since = true, catalog.Reason(text.Quote(string(state.Reason))), state.Since
	}
	if c := cluster.Remediation(&object.Node); c.Status == corev1.ConditionTrue {
		q.HandOver = cmp.Or(c.Message, c.Reason, string(c.Type))
	}
	last := state.Last
	outdated := last.Step == quarantine.StepTainted && !q.Tainted || last.Step == quarantine.StepLifted && now.Sub(last.Time) > shownFor
	if last.Step != "" && !outdated {
		q.Last = &last
	}
	if *q == (Quarantine{}) {
		return nil
	}
	return q
}

func (j *judge) addTaintSlot(lease *coordinationv1.Lease) {
	slot := TaintSlot{Name: lease.Name, Holder: text.Quote(slots.Holder(lease))}
	if holder := j.snapshot.Nodes[slot.Holder]; holder != nil {
		use := slots.UseOf(lease, &holder.Node, j.now)
		slot.Unused, slot.SwitchedOff = use == slots.Unused, use == slots.SwitchedOff
	}
	j.report.TaintSlots = append(j.report.TaintSlots, slot)
}
