package slots

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// IsDryRun reports whether a Lease's name is that of a dry run's slot. A dry run counts those and the real ones, and a real run only the real.
func IsDryRun(name string) bool {
	return strings.HasPrefix(name, dryQuarantinePrefix) || strings.HasPrefix(name, dryRepairPrefix)
}

// DryRun returns the slots that the same node takes in a dry run.
func (q *Quarantine) DryRun() *Quarantine {
	dry := NewQuarantine(q.self, q.client, q.namespace)
	dry.prefix, dry.byName = dryQuarantinePrefix, true
	return dry
}

// countReal adds the real slot of that number to a dry run's census, under a number that no dry run takes.
func (q *Quarantine) countReal(ctx context.Context, c *Census, number int) error {
	lease, err := q.get(ctx, pool{prefix: quarantinePrefix}.name(number))
	if err != nil || Holder(lease) == c.Node.Name {
		return err
	}
	return q.count(ctx, c, quarantine.MaxSlots+number, lease)
}

// hasTaint reports whether a slot's holder has its taint, or in a dry run would have.
func hasTaint(lease *coordinationv1.Lease, holder *corev1.Node) bool {
	if !IsDryRun(lease.Name) {
		return cluster.QuarantineTaint(holder) != nil
	}
	state := quarantine.Decode(holder.Annotations[quarantine.Annotation])
	return state.DryRun && state.Phase == quarantine.Tainted
}

// TakeDry takes a dry run's slot for that long, out of those that real repairs leave.
func (r *Repair) TakeDry(ctx context.Context, limit int, controlPlane bool, life time.Duration) error {
	leases, err := r.numbered(ctx, limit)
	if err != nil {
		return err
	}
	held := slices.DeleteFunc(leases, func(lease *coordinationv1.Lease) bool {
		holder, _ := RepairHolder(lease, r.client.ServerTime())
		return holder == "" || holder == r.client.NodeName
	})
	if len(held) >= limit {
		return &restart.NoSlotError{Holders: []string{held[0].Name + " has just changed hands"}}
	}
	dry := &Repair{pool: pool{client: r.client, namespace: r.namespace, prefix: dryRepairPrefix}}
	chosen, err := dry.choose(ctx, limit-len(held), controlPlane)
	for _, lease := range chosen {
		err = errors.Join(err, dry.hold(ctx, lease, r.client.NodeName, life, ""))
	}
	return err
}
