package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

const (
	// SlotPrefix starts the name of every repair slot's Lease.
	SlotPrefix = "repair-"
	// MarkAnnotation on a Lease holds the reason for which its holder restarted
	// its kubelet.
	MarkAnnotation = "nodeagent/restarted-for"

	// controlPlaneSlot is taken besides a numbered one.
	controlPlaneSlot = SlotPrefix + "control-plane"
	// unmarkedLife is how long a slot outlives a holder that had not yet acted.
	unmarkedLife = time.Minute
	// widestGap is how many missing Leases in a row end the search for higher slots.
	widestGap = 5
)

// Slots are the Leases that limit repairs across the fleet. Every write names
// the version that was read, so two nodes cannot both win one.
type Slots struct {
	client    *Client
	namespace string
	taken     []takenSlot
}

type takenSlot struct {
	lease *coordinationv1.Lease
	// wasMarked means that an earlier repair of this node's has not been cured.
	wasMarked bool
}

// SlotHolder returns who holds a slot, and until when. It is empty for a free one.
func SlotHolder(lease *coordinationv1.Lease, now time.Time) (holder string, until time.Time) {
	if lease.Spec.RenewTime != nil {
		until = lease.Spec.RenewTime.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
	}
	if now.After(until) {
		return "", until
	}
	return ptr.Deref(lease.Spec.HolderIdentity, ""), until
}

func (s *Slots) get(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	err := s.client.leases.Get().Namespace(s.namespace).Resource("leases").Name(name).Timeout(requestTimeout).Do(ctx).Into(lease)
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	return lease, explain(err, "get leases in "+s.namespace)
}

func (s *Slots) write(ctx context.Context, lease *coordinationv1.Lease, holder string, life time.Duration, mark catalog.Reason) error {
	next := lease.DeepCopy()
	now := metav1.NewMicroTime(s.client.ServerTime())
	seconds := int32(life / time.Second)
	next.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, AcquireTime: &now, RenewTime: &now, LeaseDurationSeconds: &seconds}
	delete(next.Annotations, MarkAnnotation)
	if mark != "" {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, MarkAnnotation, string(mark))
	}
	request := s.client.leases.Post()
	if lease.ResourceVersion != "" {
		request = s.client.leases.Put().Name(lease.Name)
	}
	written := &coordinationv1.Lease{}
	err := request.Namespace(s.namespace).Resource("leases").Timeout(requestTimeout).Body(next).Do(ctx).Into(written)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return &restart.NoSlotError{Holders: []string{lease.Name + " has just changed hands"}}
	} else if err != nil {
		return explain(err, "create and update leases in "+s.namespace)
	}
	*lease = *written
	return nil
}

// numbered reads the slots below the limit, and those left from a higher one.
// An agent may not list Leases, but they are made in order, so only a person
// who deletes one leaves a gap.
func (s *Slots) numbered(ctx context.Context, limit int) (leases []*coordinationv1.Lease, err error) {
	for i, gap := 0, 0; i < limit || gap < widestGap; i++ {
		lease, err := s.get(ctx, fmt.Sprint(SlotPrefix, i))
		if err != nil {
			return nil, err
		}
		leases = append(leases, lease)
		gap++
		if lease.ResourceVersion != "" {
			gap = 0
		}
	}
	return leases, nil
}

// pick returns the node's own Lease, so that a second try uses up no second
// slot. Otherwise, while fewer than limit are held, it returns the first that
// is free, so that nodes which race for the last place race for one Lease.
func (s *Slots) pick(leases []*coordinationv1.Lease, limit int) (*coordinationv1.Lease, error) {
	var free *coordinationv1.Lease
	var holders []string
	for _, lease := range leases {
		switch holder, until := SlotHolder(lease, s.client.ServerTime()); holder {
		case s.client.node:
			return lease, nil
		case "":
			free = cmp.Or(free, lease)
		default:
			holders = append(holders, fmt.Sprintf("%s has the Lease %s/%s until %s", holder, s.namespace, lease.Name, until.UTC().Format(time.RFC3339)))
		}
	}
	if len(holders) >= limit {
		return nil, &restart.NoSlotError{Holders: holders}
	}
	return free, nil
}

// choose finds the slots that this node could have.
func (s *Slots) choose(ctx context.Context, slots int, controlPlane bool) (chosen []*coordinationv1.Lease, err error) {
	if controlPlane {
		lease, err := s.get(ctx, controlPlaneSlot)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, lease)
		if _, err := s.pick(chosen, 1); err != nil {
			return nil, err
		}
	}
	leases, err := s.numbered(ctx, slots)
	if err != nil {
		return nil, err
	}
	lease, err := s.pick(leases, slots)
	if err != nil {
		return nil, err
	}
	return append(chosen, lease), nil
}

// Peek says whether Take would succeed.
func (s *Slots) Peek(ctx context.Context, slots int, controlPlane bool) error {
	_, err := s.choose(ctx, slots, controlPlane)
	return err
}

// Take takes a slot for a minute.
func (s *Slots) Take(ctx context.Context, slots int, controlPlane bool) error {
	s.taken = nil
	chosen, err := s.choose(ctx, slots, controlPlane)
	for _, lease := range chosen {
		holder, _ := SlotHolder(lease, s.client.ServerTime())
		wasMarked := holder == s.client.node && lease.Annotations[MarkAnnotation] != ""
		if !wasMarked {
			if err := s.write(ctx, lease, s.client.node, unmarkedLife, ""); err != nil {
				return errors.Join(err, s.Drop(ctx))
			}
		}
		s.taken = append(s.taken, takenSlot{lease, wasMarked})
	}
	return err
}

// Mark holds what Take took for hours, whatever becomes of this agent.
func (s *Slots) Mark(ctx context.Context, hold time.Duration, reason catalog.Reason) error {
	for _, slot := range s.taken {
		if err := s.write(ctx, slot.lease, s.client.node, hold, reason); err != nil {
			return err
		}
	}
	return nil
}

// Drop undoes Take and Mark, where no restart followed.
func (s *Slots) Drop(ctx context.Context) (err error) {
	for _, slot := range s.taken {
		if !slot.wasMarked {
			err = errors.Join(err, s.release(ctx, slot.lease.Name))
		}
	}
	s.taken = nil
	return err
}

// Free gives up every slot that this node holds.
func (s *Slots) Free(ctx context.Context, slots int) error {
	leases, err := s.numbered(ctx, slots)
	for _, lease := range leases {
		if ptr.Deref(lease.Spec.HolderIdentity, "") == s.client.node {
			err = errors.Join(err, s.write(ctx, lease, "", time.Second, ""))
		}
	}
	return errors.Join(err, s.release(ctx, controlPlaneSlot))
}

func (s *Slots) release(ctx context.Context, name string) error {
	lease, err := s.get(ctx, name)
	if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != s.client.node {
		return err
	}
	return s.write(ctx, lease, "", time.Second, "")
}
