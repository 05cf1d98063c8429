package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

const (
	// placePrefix starts the name of a place under the fleet's cap on taints. Its Lease does
	// not expire, and only its holder may delete it, so others judge by the holder whether it counts.
	placePrefix = "quarantine-"
	// PlaceAnnotation on such a Lease holds the reason for which it was taken.
	PlaceAnnotation = "nodeagent/quarantined-for"
	// capAnnotation holds the cap under which it was taken, so that a lower one removes no taint.
	capAnnotation = "nodeagent/quarantine-cap"

	// taintWithin is the age of a place after which its holder sends no taint for it.
	taintWithin = time.Minute
	// taintLanded is the age by which such a request has either landed or failed.
	taintLanded = taintWithin + 3*requestTimeout
	// switchedOffAfter outlasts a reboot, through which a node keeps its place.
	switchedOffAfter = 5 * time.Minute
)

// A PlaceUse says whether a place counts against the cap, and why.
type PlaceUse int

// Only the first two count.
const (
	PlaceTainted PlaceUse = iota
	// PlaceNew means that its holder's taint may be on its way.
	PlaceNew
	// PlaceUnused means that its holder has no taint, and can get none without a new Lease.
	PlaceUnused
	// PlaceSwitchedOff means that Kubernetes keeps pods off its holder, so the taint costs the fleet no room.
	PlaceSwitchedOff
)

// IsPlace reports whether a Lease's name is that of a place.
func IsPlace(name string) bool {
	number, prefixed := strings.CutPrefix(name, placePrefix)
	_, err := strconv.ParseUint(number, 10, 16)
	return prefixed && err == nil
}

// PlaceHolder names the node that holds a place.
func PlaceHolder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// heldBy is false for the place of a deleted node of the same name, which the
// garbage collector is about to take away.
func heldBy(lease *coordinationv1.Lease, node *corev1.Node) bool {
	return PlaceHolder(lease) == node.Name && len(lease.OwnerReferences) == 1 && lease.OwnerReferences[0].UID == node.UID
}

// UseOfPlace judges a place by its holder, which is nil if there is no such node.
// now is the API server's time from before the holder was read.
func UseOfPlace(lease *coordinationv1.Lease, holder *corev1.Node, now time.Time) PlaceUse {
	namesake := func(owner metav1.OwnerReference) bool { return holder.UID != "" && owner.UID != holder.UID } // A snapshot keeps no UID.
	if holder == nil || slices.ContainsFunc(lease.OwnerReferences, namesake) || !cluster.Quarantine(holder).Tainted {
		if now.Sub(lease.CreationTimestamp.Time) < taintLanded {
			return PlaceNew
		}
		return PlaceUnused
	}
	if since := downSince(holder); !since.IsZero() && now.Sub(since) >= switchedOffAfter {
		return PlaceSwitchedOff
	}
	return PlaceTainted
}

// downSince is zero unless the node is not Ready and Kubernetes keeps pods off it for that. The time is
// the control plane's, which stamps these taints (SwapNodeControllerTaint in pkg/controller/util/node)
// and a Ready of Unknown. A Ready of False has the node's own time, which may be wrong.
func downSince(node *corev1.Node) time.Time {
	ready := cluster.ReadyCondition(node)
	for _, taint := range node.Spec.Taints {
		switch {
		case ready.Status == corev1.ConditionTrue, !repels(taint):
		case taint.Key != corev1.TaintNodeUnreachable && taint.Key != corev1.TaintNodeNotReady:
		case taint.TimeAdded != nil:
			return taint.TimeAdded.Time
		case ready.Status == corev1.ConditionUnknown:
			return ready.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// lease returns nil for a number that is free. An agent may not list Leases, and the
// client's limit of five requests a second would make a taint wait 20 s for them all.
func (q *Quarantine) lease(ctx context.Context, number int) (*coordinationv1.Lease, error) {
	lease, namespace := &coordinationv1.Lease{}, q.fleet.namespace
	err := q.fleet.client.leases.Get().Namespace(namespace).Resource("leases").Name(fmt.Sprint(placePrefix, number)).
		Throttle(nil).Timeout(requestTimeout).Do(ctx).Into(lease)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return lease, explain(err, "get leases in "+namespace)
}

// getNode returns nil if there is no such node.
func (q *Quarantine) getNode(ctx context.Context, name string) (*corev1.Node, error) {
	if name == "" {
		return nil, nil
	}
	node := &corev1.Node{}
	err := q.fleet.view.client.core.Get().Resource("nodes").Name(name).Throttle(nil).Timeout(requestTimeout).Do(ctx).Into(node)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return node, explain(err, "get the node "+name)
}

func (q *Quarantine) useOf(ctx context.Context, lease *coordinationv1.Lease) (PlaceUse, error) {
	now := q.fleet.client.ServerTime()
	holder, err := q.getNode(ctx, PlaceHolder(lease))
	return UseOfPlace(lease, holder, now), err
}

// takePlace creates the Lease with the lowest free number, so that nodes which
// race for the last place race for one name, which the API server gives to one.
func (q *Quarantine) takePlace(ctx context.Context, c *census, intent quarantine.Command) (place, error) {
	for number := range quarantine.MaxSlots {
		if err := c.roomForNew(intent.Cap); err != nil {
			return place{}, err
		}
		if c.has(number) {
			continue
		}
		lease, err := q.createPlace(ctx, c.node, number, intent)
		if !apierrors.IsAlreadyExists(err) {
			q.mayHold = true
			if err != nil {
				q.sweepAt = time.Now().Add(2 * taintLanded) // The request may yet land.
			}
			return place{Lease: lease, number: number, use: UseOfPlace(lease, c.node, lease.CreationTimestamp.Time)}, err
		}
		if err := q.readPlace(ctx, c, number); err != nil {
			return place{}, err
		}
		// The winner may be an earlier request of this node's own, which came late.
		if at := slices.IndexFunc(c.own, func(p place) bool { return p.number == number }); at >= 0 {
			q.mayHold = true
			return c.own[at], nil
		}
	}
	full := &quarantine.FullError{Cap: intent.Cap, Holders: c.holders(func(place) bool { return true })}
	return place{}, fmt.Errorf("no Lease is free, so delete those that 'nodeagent status' shows not to count: %w", full)
}

func (q *Quarantine) createPlace(ctx context.Context, node *corev1.Node, number int, intent quarantine.Command) (*coordinationv1.Lease, error) {
	client, namespace := q.fleet.client, q.fleet.namespace
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:        fmt.Sprint(placePrefix, number),
			Annotations: map[string]string{PlaceAnnotation: string(intent.Reason), capAnnotation: strconv.Itoa(intent.Cap)},
			// The garbage collector frees the place of a node that is deleted.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &node.Name, AcquireTime: new(metav1.NewMicroTime(client.ServerTime()))},
	}
	created := &coordinationv1.Lease{}
	err := client.leases.Post().Namespace(namespace).Resource("leases").Timeout(requestTimeout).Body(lease).Do(ctx).Into(created)
	return created, explain(err, "create leases in "+namespace)
}

func (q *Quarantine) freePlace(ctx context.Context, lease *coordinationv1.Lease) error {
	if err := q.fleet.client.deleteLease(ctx, lease); !apierrors.IsNotFound(err) {
		return explain(err, "delete leases in "+q.fleet.namespace)
	}
	return nil
}

// eachOwnLease visits the Leases in the node's name, until it has met so many free numbers in a row.
func (q *Quarantine) eachOwnLease(ctx context.Context, mostFree int, visit func(*coordinationv1.Lease) error) error {
	for number, free := 0, 0; number < quarantine.MaxSlots && free < mostFree; number++ {
		lease, err := q.lease(ctx, number)
		if err != nil {
			return err
		}
		if free++; lease == nil {
			continue
		}
		if free = 0; PlaceHolder(lease) == q.fleet.client.node {
			if err := visit(lease); err != nil {
				return err
			}
		}
	}
	return nil
}
