// Package witness makes the requests by which one node asks others to run a test. A few Leases are the
// slots for asking, so they bound how many nodes list others, and how many canaries run on request.
package witness

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
)

// borrowedLasts is how old an answer to another node's request may be.
const borrowedLasts = time.Minute

// An Asker is the API server as a node that asks sees it. It is not for concurrent use.
type Asker struct {
	client    *kube.Client
	namespace string
	own       func() (*corev1.Node, error)
	chooser   chooser
	// slot is the Lease as this node last wrote it.
	slot *coordinationv1.Lease
}

// NewAsker makes every request through client. own gives this node's object.
func NewAsker(client *kube.Client, namespace string, own func() (*corev1.Node, error)) *Asker {
	return &Asker{client: client, namespace: namespace, own: own, chooser: chooser{client: client, next: map[string]string{}}}
}

// Ask takes a slot and names witnesses on it, or else reads those of another node's slot.
func (a *Asker) Ask(ctx context.Context, test evidence.Test) (witness.Round, error) {
	slots, err := a.listSlots(ctx)
	if err != nil {
		return witness.Round{}, err
	}
	var borrowed []string
	for _, slot := range slots {
		c := claimOf(slot, a.client.ServerTime())
		// A slot in this node's name was left by an earlier agent, or by a request that failed.
		if c.holder != "" && c.holder != a.client.NodeName {
			if c.test == test {
				borrowed = c.witnesses
			}
			continue
		}
		a.slot = slot
		if err := a.write(ctx, claim{holder: a.client.NodeName, time: a.client.ServerTime()}); err == nil {
			return a.nameWitnesses(ctx, test)
		} else if !errors.Is(err, witness.ErrSlotLost) {
			return witness.Round{}, err
		}
	}
	return a.borrow(ctx, borrowed), nil
}

// listSlots returns them in a random order. One that has yet to be made has only its name.
func (a *Asker) listSlots(ctx context.Context) (slots []*coordinationv1.Lease, _ error) {
	var list coordinationv1.LeaseList
	err := a.client.CoordinationV1.Get().Namespace(a.namespace).Resource("leases").Param("labelSelector", slotLabel).
		Timeout(kube.RequestTimeout).Do(ctx).Into(&list)
	for _, name := range slotNames() {
		slot := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if at := slices.IndexFunc(list.Items, func(l coordinationv1.Lease) bool { return l.Name == name }); at >= 0 {
			slot = &list.Items[at]
		}
		slots = append(slots, slot)
	}
	shuffle(slots)
	return slots, kube.Explain(err, "list leases in "+a.namespace)
}

func shuffle[T any](items []T) {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

// write replaces the version of the slot that was last seen, or returns ErrSlotLost.
// It makes a slot with PUT too, since RBAC can hold that to a few names, and cannot so hold a POST.
func (a *Asker) write(ctx context.Context, c claim) error {
	written := &coordinationv1.Lease{}
	err := a.client.CoordinationV1.Put().Namespace(a.namespace).Resource("leases").Name(a.slot.Name).
		Timeout(kube.RequestTimeout).Body(c.over(a.slot)).Do(ctx).Into(written)
	if err == nil {
		a.slot = written
	} else if slots.LostRace(err) {
		return witness.ErrSlotLost
	}
	return kube.Explain(err, "create and update the lease "+a.namespace+"/"+a.slot.Name)
}

func (a *Asker) nameWitnesses(ctx context.Context, test evidence.Test) (witness.Round, error) {
	chosen, err := a.chooser.choose(ctx, a.zone())
	if err != nil || len(chosen) == 0 {
		_ = a.write(ctx, claim{}) // The slot expires anyway.
		return witness.Round{Own: true}, err
	}
	c := claim{holder: a.client.NodeName, test: test, time: remedy.Stamp(a.client.ServerTime())}
	round := witness.Round{Own: true, Since: c.time}
	for _, one := range chosen {
		c.witnesses = append(c.witnesses, one.name)
		round.Witnesses = append(round.Witnesses, witness.Witness{Name: one.name, SameZone: one.sameZone})
	}
	if err = a.write(ctx, c); errors.Is(err, witness.ErrSlotLost) {
		return witness.Round{}, nil
	}
	return round, err
}

// borrow reads the witnesses that another node has named. One that cannot be read has not
// answered. That is no error, or the Lease's writer could bring about NoAnswer on this node.
func (a *Asker) borrow(ctx context.Context, names []string) witness.Round {
	round, zone := witness.Round{Since: a.client.ServerTime().Add(-borrowedLasts)}, a.zone()
	for _, name := range names {
		if name == a.client.NodeName {
			continue
		}
		w := witness.Witness{Name: name}
		if node, err := a.client.GetNode(ctx, name); err == nil {
			w.SameZone, w.Answers = inZone(node, zone), answersOf(node, a.client.ServerTime())
		}
		round.Witnesses = append(round.Witnesses, w)
	}
	return round
}

func (a *Asker) zone() string {
	if node, _ := a.own(); node != nil {
		return node.Labels[corev1.LabelTopologyZone]
	}
	return ""
}

// Answers reads a witness's node. One that has gone has none.
func (a *Asker) Answers(ctx context.Context, name string) ([]evidence.Answer, error) {
	node, err := a.client.FindNode(ctx, name)
	if node == nil || err != nil {
		return nil, err
	}
	return answersOf(node, a.client.ServerTime()), nil
}

// answersOf leaves out an answer that is dated in the future, which would otherwise answer every later request.
func answersOf(node *corev1.Node, now time.Time) (answers []evidence.Answer) {
	if json.Unmarshal([]byte(node.Annotations[cluster.WitnessAnnotation]), &answers) != nil {
		return nil
	}
	return slices.DeleteFunc(answers, func(a evidence.Answer) bool { return a.Time.Sub(now) > clockSlack })
}

// FreeSlot ends the request, and fails if another node has written to the slot since this one did.
func (a *Asker) FreeSlot(ctx context.Context, silent []string) error {
	a.chooser.forget(silent)
	return a.write(ctx, claim{})
}

// FleetSize is the number of nodes that have an agent.
func (a *Asker) FleetSize(ctx context.Context) (int, error) {
	return fleet.Size(ctx, a.client, a.namespace)
}
