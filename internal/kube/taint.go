package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// Taint carries out a Taint or a Keep. After a *quarantine.FullError or
// quarantine.ErrLastNode, a node that has no taint has no place either.
func (q *Quarantine) Taint(ctx context.Context, intent quarantine.Command) error {
	node, err := q.fleet.view.Node()
	if err != nil {
		return err
	}
	seen, err := q.findOwnPlace(ctx, node, intent)
	switch {
	case err != nil:
		return err
	case len(seen.own) == 0:
		return q.taintWithNewPlace(ctx, seen, intent)
	}
	own := seen.own[0]
	if own.tainted() {
		// A node that is about to be tainted will see this taint, so it is still a spare.
		if err = seen.roomToKeep(own, intent.Cap); err == nil {
			err = q.findSpare(ctx, nil)
		}
	} else if err = q.confirm(ctx, node, own, intent.Cap); err != nil {
		// An earlier try's taint may yet land, so the place stays, and this must not pass for a refusal.
		err = errors.New("its last try has yet to time out, and " + err.Error())
	}
	if err != nil {
		return err
	}
	return q.putTaint(ctx, node, own, intent)
}

// findOwnPlace returns a census in which the node has one place that it can use, or none.
func (q *Quarantine) findOwnPlace(ctx context.Context, node *corev1.Node, intent quarantine.Command) (seen *census, err error) {
	// A node whose taint keeps failing leaves the others this long to take its turn.
	const othersTurn = time.Minute
	if !q.mayHold && intent.Task == quarantine.Taint {
		if seen, err = q.readFirst(ctx, node, intent.Cap); err != nil || len(seen.own) == 0 {
			return seen, err
		}
		q.mayHold = true
	}
	if seen, err = q.readAll(ctx, node); err != nil {
		return nil, err
	}
	slices.SortFunc(seen.own, compareAge)
	for len(seen.own) > 0 {
		oldest := seen.own[0]
		switch age := q.ageOf(oldest); {
		case len(seen.own) > 1:
		case oldest.tainted(), age < taintWithin:
			q.mayHold = true
			return seen, nil
		case age < taintLanded+othersTurn:
			return nil, errTaintLate
		}
		if err := q.freePlace(ctx, oldest.Lease); err != nil {
			return nil, err
		}
		seen.own = seen.own[1:]
	}
	q.mayHold = false
	return seen, nil
}

var (
	errTaintLate   = errors.New("its place is over a minute old and has no taint, so other nodes have their turn first")
	errTaintUndone = errors.New("the taint is not on the node: look for a webhook that undoes it")
)

func (q *Quarantine) ageOf(p place) time.Duration {
	return q.fleet.client.ServerTime().Sub(p.CreationTimestamp.Time)
}

func (q *Quarantine) taintWithNewPlace(ctx context.Context, seen *census, intent quarantine.Command) error {
	// This spares a cluster's only worker a Lease at every try.
	if q.spare.lacking && seen.roomForNew(intent.Cap) == nil {
		if err := q.findSpare(ctx, seen.rivals()); err != nil {
			return err
		}
	}
	own, err := q.takePlace(ctx, seen, intent)
	if err != nil {
		return err
	}
	if err = q.confirm(ctx, seen.node, own, intent.Cap); err == nil {
		if err = q.putTaint(ctx, seen.node, own, intent); !certainlyFailed(err) {
			return err
		}
	}
	// A taint that is there goes before its place does.
	if !own.tainted() {
		if err := q.freePlace(ctx, own.Lease); err != nil {
			return err
		}
		q.mayHold = false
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

// confirm decides whether a place may have its taint. It reads the others only once the place
// exists, so of two nodes that race, at least one sees the other's, whatever their numbers.
func (q *Quarantine) confirm(ctx context.Context, node *corev1.Node, own place, limit int) error {
	seen, err := q.readAll(ctx, node)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(seen.own, func(p place) bool { return p.UID == own.UID }) {
		return fmt.Errorf("the Lease %s was deleted as soon as it was made", own.Name)
	}
	if err := seen.roomForNew(limit); err != nil {
		return err
	}
	return q.findSpare(ctx, seen.rivals())
}

// putTaint updates the reason of a taint that is there, and for a Taint adds one that is not.
func (q *Quarantine) putTaint(ctx context.Context, holder *corev1.Node, own place, intent quarantine.Command) error {
	node, err := q.editTaints(ctx, func(node *corev1.Node) []corev1.Taint {
		taints := slices.Clone(node.Spec.Taints)
		covered := node.UID == holder.UID && q.ageOf(own) < taintWithin // The place does not cover a new node of the same name.
		switch at := slices.IndexFunc(taints, cluster.IsQuarantine); {
		case at >= 0:
			taints[at].Value = string(intent.Reason)
		case intent.Task == quarantine.Taint && covered:
			now := metav1.NewTime(q.fleet.client.ServerTime())
			taints = append(taints, corev1.Taint{
				Key: quarantine.TaintKey, Value: string(intent.Reason), Effect: corev1.TaintEffectNoSchedule, TimeAdded: &now,
			})
		}
		return taints
	})
	switch {
	case err != nil, intent.Task != quarantine.Taint, cluster.Quarantine(node).Tainted:
		return err
	case q.ageOf(own) >= taintWithin:
		return errTaintLate
	default:
		return errTaintUndone
	}
}
