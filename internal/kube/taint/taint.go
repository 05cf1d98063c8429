package taint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

var errTaintUndone = errors.New("the taint is not on the node: look for a webhook that undoes it")

// Taint carries out a Taint or a Keep. After a *quarantine.FullError or
// quarantine.ErrLastNode, a node that has no taint has no slot either.
func (q *Quarantine) Taint(ctx context.Context, command quarantine.Command) error {
	if q.isDryRun() {
		return nameOption(q.taint(ctx, command), installDryRun)
	}
	return nameOption(q.taint(ctx, command), installQuarantine)
}

func (q *Quarantine) taint(ctx context.Context, command quarantine.Command) error {
	node, err := q.view.Node()
	if err != nil {
		return err
	}
	census, err := q.slots.FindOwn(ctx, node, command)
	switch {
	case err != nil:
		return err
	case len(census.Own) == 0:
		return q.taintWithNewSlot(ctx, census, command)
	}
	own := census.Own[0]
	if own.Tainted() {
		// A node that is about to be tainted will see this taint, so it is still a spare.
		if err = census.RoomToKeep(own, command.Cap); err == nil {
			err = q.findSpares(ctx, node, command, nil)
		}
	} else if err = q.confirm(ctx, node, own, command); err != nil {
		// An earlier try's taint may yet land, so the slot stays. The error is not wrapped, so that it is not taken for a refusal.
		err = errors.New("its last try has yet to time out, and " + err.Error())
	}
	if err != nil {
		return err
	}
	return q.putTaint(ctx, node, own, command)
}

func (q *Quarantine) taintWithNewSlot(ctx context.Context, census *slots.Census, command quarantine.Command) error {
	// Without this check, a cluster's only worker would create and delete a Lease at every try.
	if q.spares.lacking() && census.RoomForNew(command) == nil {
		if err := q.findSpares(ctx, census.Node, command, census.Counted()); err != nil {
			return err
		}
	}
	own, err := q.slots.Take(ctx, census, command)
	if err != nil {
		return err
	}
	if err = q.confirm(ctx, census.Node, own, command); err == nil {
		if err = q.putTaint(ctx, census.Node, own, command); !certainlyFailed(err) {
			return err
		}
	}
	// A node that already has the taint keeps its slot until Release has removed the taint.
	if !own.Tainted() {
		if err := q.slots.Drop(ctx, own); err != nil {
			return err
		}
	}
	return err
}

// certainlyFailed is false for a write that may yet land, as after a timeout.
func certainlyFailed(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code >= 400 && status.ErrStatus.Code < 500
	}
	return errors.Is(err, errTaintUndone)
}

// confirm decides whether a slot may have its taint. It reads the others only once the slot
// exists, so of two nodes that race, at least one sees the other's, whatever their numbers.
func (q *Quarantine) confirm(ctx context.Context, node *corev1.Node, own slots.Slot, command quarantine.Command) error {
	census, err := q.slots.ReadAll(ctx, node)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(census.Own, func(s slots.Slot) bool { return s.UID == own.UID }) {
		return fmt.Errorf("the Lease %s was deleted as soon as it was made", own.Name)
	}
	if err := census.RoomForNew(command); err != nil {
		return err
	}
	return q.findSpares(ctx, node, command, census.Counted())
}

// putTaint updates the reason of a taint that is there, and for a Taint adds one that is not.
func (q *Quarantine) putTaint(ctx context.Context, holder *corev1.Node, own slots.Slot, command quarantine.Command) error {
	if q.isDryRun() {
		return nil
	}
	node, err := q.editTaints(ctx, func(node *corev1.Node) []corev1.Taint {
		taints := slices.Clone(node.Spec.Taints)
		covered := node.UID == holder.UID && q.slots.Fresh(own) // The slot does not cover a new node of the same name.
		switch at := slices.IndexFunc(taints, cluster.IsQuarantine); {
		case at >= 0:
			taints[at].Value = string(command.Reason)
		case command.Task == quarantine.Taint && covered:
			now := metav1.NewTime(q.client.ServerTime())
			taints = append(taints, corev1.Taint{
				Key: catalog.TaintKey, Value: string(command.Reason), Effect: corev1.TaintEffectNoSchedule, TimeAdded: &now,
			})
		}
		return taints
	})
	switch {
	case err != nil, command.Task != quarantine.Taint, cluster.QuarantineTaint(node) != nil:
		return err
	case !q.slots.Fresh(own):
		return slots.ErrTaintLate
	default:
		return errTaintUndone
	}
}

// Release removes any taint, and only then frees any slot.
func (q *Quarantine) Release(ctx context.Context) error {
	if !q.isDryRun() {
		if _, err := q.editTaints(ctx, Without); err != nil {
			return err
		}
	}
	return q.slots.Free(ctx)
}

// Without returns a node's taints without the agent's.
func Without(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), cluster.IsQuarantine)
}

func (q *Quarantine) editTaints(ctx context.Context, edit func(*corev1.Node) []corev1.Taint) (*corev1.Node, error) {
	node, err := q.client.EditTaints(ctx, q.view.Client, q.client.NodeName, edit)
	if err != nil {
		return nil, kube.Explain(err, "get and patch its node")
	}
	q.view.PutNode(node)
	return node, nil
}
