package slots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

const (
	// RestartedForAnnotation marks a repair slot whose holder has restarted a unit, with the reason.
	RestartedForAnnotation = "nodeagent/restarted-for"

	repairPrefix    = "repair-"
	dryRepairPrefix = repairPrefix + "dry-run-"
	// controlPlaneName ends the name of the slot that such a node takes besides a numbered one.
	controlPlaneName = "control-plane"
	// unmarkedLife is how long a slot outlives a holder that had not yet acted.
	unmarkedLife = time.Minute
)

// IsRepair reports whether a Lease's name is that of a repair slot.
func IsRepair(name string) bool {
	return name == repairPrefix+controlPlaneName || isNumbered(name, repairPrefix)
}

// RepairHolder returns who holds a repair slot, and until when. It is empty for a slot that is free or has expired.
func RepairHolder(lease *coordinationv1.Lease, now time.Time) (holder string, until time.Time) {
	if lease.Spec.RenewTime != nil {
		until = lease.Spec.RenewTime.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
	}
	if now.After(until) {
		return "", until
	}
	return Holder(lease), until
}

// Repair is the slots that cap restarts, as one node uses them. It is not for concurrent use.
type Repair struct {
	pool
	taken []takenSlot
}

type takenSlot struct {
	lease *coordinationv1.Lease
	// wasMarked means that an earlier repair of this node's has not been cured.
	wasMarked bool
}

// NewRepair returns the repair slots of a namespace.
func NewRepair(client *kube.Client, namespace string) *Repair {
	return &Repair{pool: pool{client: client, namespace: namespace, prefix: repairPrefix}}
}

func (r *Repair) controlPlaneSlot() string { return r.prefix + controlPlaneName }

// hold gives the slot to a holder for a time, and updates lease to the version that was written.
func (r *Repair) hold(ctx context.Context, lease *coordinationv1.Lease, holder string, life time.Duration, mark catalog.Reason) error {
	next := lease.DeepCopy()
	now := metav1.NewMicroTime(r.client.ServerTime())
	next.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, AcquireTime: &now, RenewTime: &now, LeaseDurationSeconds: new(int32(life / time.Second))}
	delete(next.Annotations, RestartedForAnnotation)
	if mark != "" {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, RestartedForAnnotation, string(mark))
	}
	written, err := r.write(ctx, next)
	if LostRace(err) {
		return &restart.NoSlotError{Holders: []string{lease.Name + " has just changed hands"}}
	} else if err == nil {
		*lease = *written
	}
	return err
}

// numbered reads the slots below the limit, and those left from a higher one.
// They are made in order and never deleted, so only a person can leave a gap.
func (r *Repair) numbered(ctx context.Context, limit int) (leases []*coordinationv1.Lease, err error) {
	more := func(number, gap int) bool { return number < limit || gap < widestGap }
	err = r.scan(ctx, more, func(_ int, lease *coordinationv1.Lease) error {
		leases = append(leases, lease)
		return nil
	})
	return leases, err
}

// pick returns the node's own Lease, so that a second try uses up no second slot. Otherwise, while fewer than
// limit are held, it returns the first that is free, so that nodes which race for the last slot race for one Lease.
func (r *Repair) pick(leases []*coordinationv1.Lease, limit int) (*coordinationv1.Lease, error) {
	var free *coordinationv1.Lease
	var holders []string
	for _, lease := range leases {
		switch holder, until := RepairHolder(lease, r.client.ServerTime()); holder {
		case r.client.NodeName:
			return lease, nil
		case "":
			free = cmp.Or(free, lease)
		default:
			holders = append(holders, fmt.Sprintf("%s has the Lease %s/%s until %s", holder, r.namespace, lease.Name, until.UTC().Format(time.RFC3339)))
		}
	}
	if len(holders) >= limit {
		return nil, &restart.NoSlotError{Holders: holders}
	}
	return free, nil
}

// choose finds the slots that this node could have.
func (r *Repair) choose(ctx context.Context, limit int, controlPlane bool) (chosen []*coordinationv1.Lease, err error) {
	if controlPlane {
		lease, err := r.get(ctx, r.controlPlaneSlot())
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, lease)
		if _, err := r.pick(chosen, 1); err != nil {
			return nil, err
		}
	}
	leases, err := r.numbered(ctx, limit)
	if err != nil {
		return nil, err
	}
	lease, err := r.pick(leases, limit)
	if err != nil {
		return nil, err
	}
	return append(chosen, lease), nil
}

// Peek says whether Take would succeed.
func (r *Repair) Peek(ctx context.Context, limit int, controlPlane bool) error {
	_, err := r.choose(ctx, limit, controlPlane)
	return err
}

// Take takes a slot for a minute.
func (r *Repair) Take(ctx context.Context, limit int, controlPlane bool) error {
	r.taken = nil
	chosen, err := r.choose(ctx, limit, controlPlane)
	for _, lease := range chosen {
		holder, _ := RepairHolder(lease, r.client.ServerTime())
		wasMarked := holder == r.client.NodeName && lease.Annotations[RestartedForAnnotation] != ""
		if !wasMarked {
			if err := r.hold(ctx, lease, r.client.NodeName, unmarkedLife, ""); err != nil {
				return errors.Join(err, r.Drop(ctx))
			}
		}
		r.taken = append(r.taken, takenSlot{lease, wasMarked})
	}
	return err
}

// Mark extends what Take took, so that it stays held even if this agent dies in the restart.
func (r *Repair) Mark(ctx context.Context, life time.Duration, reason catalog.Reason) error {
	for _, slot := range r.taken {
		if err := r.hold(ctx, slot.lease, r.client.NodeName, life, reason); err != nil {
			return err
		}
	}
	return nil
}

// Drop undoes Take and Mark, where no restart followed.
func (r *Repair) Drop(ctx context.Context) (err error) {
	for _, slot := range r.taken {
		if !slot.wasMarked {
			err = errors.Join(err, r.releaseByName(ctx, slot.lease.Name))
		}
	}
	r.taken = nil
	return err
}

// Free gives up every slot that this node holds.
func (r *Repair) Free(ctx context.Context, limit int) error {
	leases, err := r.numbered(ctx, limit)
	for _, lease := range leases {
		err = errors.Join(err, r.release(ctx, lease))
	}
	return errors.Join(err, r.releaseByName(ctx, r.controlPlaneSlot()))
}

func (r *Repair) releaseByName(ctx context.Context, name string) error {
	lease, err := r.get(ctx, name)
	if err != nil {
		return err
	}
	return r.release(ctx, lease)
}

func (r *Repair) release(ctx context.Context, lease *coordinationv1.Lease) error {
	if Holder(lease) != r.client.NodeName {
		return nil
	}
	return r.hold(ctx, lease, "", time.Second, "")
}
