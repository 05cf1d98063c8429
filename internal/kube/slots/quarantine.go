package slots

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

const (
	quarantinePrefix    = "quarantine-"
	dryQuarantinePrefix = "dry-run-quarantine-"
	// quarantinedForAnnotation holds the reason for which a slot was taken.
	quarantinedForAnnotation = "nodeagent/quarantined-for"
	// capAnnotation holds the cap under which a slot was taken, so that lowering the cap removes no taint.
	capAnnotation = "nodeagent/quarantine-cap"

	// sweepRetry is long enough for a Lease whose request timed out to appear, and then to become Unused.
	sweepRetry = 2 * taintLanded
)

// ErrTaintLate means that the node's slot is too old to be used for a new taint.
var ErrTaintLate = errors.New("its slot is over a minute old and has no taint, so other nodes have their turn first")

// IsQuarantine reports whether a Lease's name is that of a quarantine slot.
func IsQuarantine(name string) bool { return isNumbered(name, quarantinePrefix) }

// Quarantine is the slots that cap taints, as one node uses them. It is not for concurrent use.
type Quarantine struct {
	// MayHold is false while the node is known to hold no slot, and so need not read every number.
	MayHold bool

	pool
	// self reads this node, and no other.
	self *kube.Client
	// sweepAt is when Sweep is next due, or zero if it is not.
	sweepAt time.Time
}

// NewQuarantine reads this node through self, which may be its kubelet's credential, and the Leases and other nodes through client.
func NewQuarantine(self, client *kube.Client, namespace string) *Quarantine {
	return &Quarantine{MayHold: true, pool: pool{client: client, namespace: namespace, prefix: quarantinePrefix}, self: self, sweepAt: time.Now()}
}

// judge reads a slot's holder.
func (q *Quarantine) judge(ctx context.Context, number int, lease *coordinationv1.Lease) (Slot, error) {
	now, reader := q.client.ServerTime(), q.client
	if Holder(lease) == q.self.NodeName {
		reader = q.self
	}
	holder, err := reader.FindNode(ctx, Holder(lease))
	slot := Slot{Lease: lease, number: number, use: UseOf(lease, holder, now)}
	if holder != nil {
		slot.holderLabels = holder.Labels
	}
	return slot, err
}

// count adds a slot to the census, if it is held.
func (q *Quarantine) count(ctx context.Context, c *Census, number int, lease *coordinationv1.Lease) error {
	if !exists(lease) {
		return nil
	}
	slot, err := q.judge(ctx, number, lease)
	// The slot of a deleted node of the same name is not this node's: the garbage collector is about to remove it.
	if Holder(lease) == c.Node.Name && len(lease.OwnerReferences) == 1 && lease.OwnerReferences[0].UID == c.Node.UID {
		c.Own = append(c.Own, slot)
	} else {
		c.others = append(c.others, slot)
	}
	return err
}

// read counts the slots from number 0 until it has enough.
func (q *Quarantine) read(ctx context.Context, node *corev1.Node, enough func(c *Census, read int) bool) (*Census, error) {
	c := &Census{Node: node}
	more := func(number, _ int) bool { return number < quarantine.MaxSlots && !enough(c, number) }
	return c, q.scan(ctx, more, func(number int, lease *coordinationv1.Lease) error {
		if err := q.count(ctx, c, number, lease); err != nil || q.prefix != dryQuarantinePrefix {
			return err
		}
		return q.countReal(ctx, c, number)
	})
}

// ReadAll reads every number, since slots are freed in any order and leave gaps.
func (q *Quarantine) ReadAll(ctx context.Context, node *corev1.Node) (*Census, error) {
	return q.read(ctx, node, func(*Census, int) bool { return false })
}

// readUntilFull keeps the requests of a sick fleet few, since most of its nodes find the cap full. It
// reads a little past the cap, so that a gap does not make each node take a slot and give it back.
func (q *Quarantine) readUntilFull(ctx context.Context, node *corev1.Node, command quarantine.Command) (*Census, error) {
	return q.read(ctx, node, func(c *Census, read int) bool {
		free := read - len(c.Own) - len(c.others)
		return c.RoomForNew(command) != nil || free >= command.Cap+quarantine.DefaultCeiling
	})
}

// FindOwn returns a census in which the node has one slot that it can use, or none. It frees the rest.
func (q *Quarantine) FindOwn(ctx context.Context, node *corev1.Node, command quarantine.Command) (c *Census, err error) {
	// A node whose taint keeps failing waits this long before it takes a new slot, so that others get a turn.
	const othersTurn = time.Minute
	if !q.MayHold && command.Task == quarantine.Taint {
		if c, err = q.readUntilFull(ctx, node, command); err != nil || len(c.Own) == 0 {
			return c, err
		}
		q.MayHold = true
	}
	if c, err = q.ReadAll(ctx, node); err != nil {
		return nil, err
	}
	slices.SortFunc(c.Own, compareAge)
	for ; len(c.Own) > 0; c.Own = c.Own[1:] {
		switch oldest := c.Own[0]; {
		case len(c.Own) > 1:
		case oldest.Tainted(), q.Fresh(oldest):
			q.MayHold = true
			return c, nil
		case q.age(oldest) < taintLanded+othersTurn:
			return nil, ErrTaintLate
		}
		if err := q.free(ctx, c.Own[0].Lease); err != nil {
			return nil, err
		}
	}
	q.MayHold = false
	return c, nil
}

func (q *Quarantine) age(s Slot) time.Duration {
	return q.client.ServerTime().Sub(s.CreationTimestamp.Time)
}

// Fresh reports whether the slot's holder may still send a taint for it.
func (q *Quarantine) Fresh(s Slot) bool { return q.age(s) < taintWithin }

// Take creates the Lease with the lowest free number, so that nodes which race for the last slot race for one name.
func (q *Quarantine) Take(ctx context.Context, c *Census, command quarantine.Command) (Slot, error) {
	for number := range quarantine.MaxSlots {
		if err := c.RoomForNew(command); err != nil {
			return Slot{}, err
		}
		if c.has(number) {
			continue
		}
		lease, err := q.write(ctx, q.newLease(c.Node, number, command))
		if !LostRace(err) {
			q.MayHold = true
			if err != nil {
				q.sweepAt = time.Now().Add(sweepRetry) // The request may yet land.
			}
			return Slot{Lease: lease, number: number, use: UseOf(lease, c.Node, lease.CreationTimestamp.Time)}, err
		}
		if lease, err = q.get(ctx, q.name(number)); err == nil {
			err = q.count(ctx, c, number, lease)
		}
		if err != nil {
			return Slot{}, err
		}
		// The winner may be an earlier request of this node's own, which came late.
		if at := slices.IndexFunc(c.Own, func(s Slot) bool { return s.number == number }); at >= 0 {
			q.MayHold = true
			return c.Own[at], nil
		}
	}
	full := &quarantine.FullError{Cap: command.Cap, Holders: c.holders(func(Slot) bool { return true })}
	return Slot{}, fmt.Errorf("no Lease is free, so delete those that 'nodeagent status' shows not to count: %w", full)
}

func (q *Quarantine) newLease(node *corev1.Node, number int, command quarantine.Command) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:        q.name(number),
			Annotations: map[string]string{quarantinedForAnnotation: string(command.Reason), capAnnotation: strconv.Itoa(command.Cap)},
			// The garbage collector frees the slot of a node that is deleted.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &node.Name, AcquireTime: new(metav1.NewMicroTime(q.client.ServerTime()))},
	}
}

func (q *Quarantine) free(ctx context.Context, lease *coordinationv1.Lease) error {
	if err := Delete(ctx, q.client, lease); !apierrors.IsNotFound(err) {
		return kube.Explain(err, "delete leases in "+q.namespace)
	}
	return nil
}

// Drop undoes Take, where no taint followed.
func (q *Quarantine) Drop(ctx context.Context, own Slot) error {
	err := q.free(ctx, own.Lease)
	q.MayHold = err != nil
	return err
}

// Free gives up every slot that this node holds.
func (q *Quarantine) Free(ctx context.Context) error {
	err := q.eachOwn(ctx, quarantine.MaxSlots, func(lease *coordinationv1.Lease) error { return q.free(ctx, lease) })
	q.MayHold = err != nil
	return err
}

// Sweep frees a slot of the node's that has no taint, such as one that an earlier agent left. It makes
// requests only at first and after a failure. It stops at a wide gap, since then the numbers are not running out.
func (q *Quarantine) Sweep(ctx context.Context) error {
	if q.sweepAt.IsZero() || time.Now().Before(q.sweepAt) {
		return nil
	}
	again := false
	err := q.eachOwn(ctx, widestGap, func(lease *coordinationv1.Lease) error {
		slot, err := q.judge(ctx, 0, lease)
		if err == nil && slot.use == Unused {
			return q.free(ctx, lease)
		}
		q.MayHold, again = true, again || slot.use == New
		return err
	})
	if q.sweepAt = (time.Time{}); again || err != nil {
		q.sweepAt = time.Now().Add(sweepRetry)
	}
	return err
}

// eachOwn visits the Leases in the node's name, until maxGap numbers in a row are free.
func (q *Quarantine) eachOwn(ctx context.Context, maxGap int, visit func(*coordinationv1.Lease) error) error {
	more := func(number, gap int) bool { return number < quarantine.MaxSlots && gap < maxGap }
	return q.scan(ctx, more, func(_ int, lease *coordinationv1.Lease) error {
		if Holder(lease) != q.client.NodeName {
			return nil
		}
		return visit(lease)
	})
}
