package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// Quarantine is the API server as a quarantine sees it. It is not for concurrent use.
type Quarantine struct {
	fleet *Fleet
	spare spareSearch
	// started means that the node's annotation has been read, as the last agent left it.
	started bool
	// mayHold is false while the node is known to hold no place, and so need not read every number.
	mayHold bool
	// sweepAt is when Sweep is next due, or zero if it is not.
	sweepAt time.Time
}

// NewQuarantine reads nodes through the view's client, and writes through client,
// which may have other credentials.
func NewQuarantine(view *View, client *Client, namespace string) *Quarantine {
	return &Quarantine{fleet: NewFleet(view, client, namespace), mayHold: true, sweepAt: time.Now()}
}

// Node is what the watch shows. It reports false if that is not working.
func (q *Quarantine) Node() (quarantine.Node, bool) {
	node, err := q.fleet.view.Node()
	if err != nil {
		return quarantine.Node{}, false
	}
	shown := cluster.Quarantine(node)
	if !q.started {
		q.started, q.mayHold = true, shown.Tainted || shown.Stored.Claim > 0
	}
	return shown, true
}

// Survey asks the API server.
func (q *Quarantine) Survey(ctx context.Context) quarantine.Survey {
	survey := quarantine.Survey{Cluster: q.fleet.Read(ctx)}
	if survey.Err != nil {
		return survey
	}
	// A fleet of host services has no DaemonSet.
	size, err := q.fleet.client.FleetSize(ctx, q.fleet.namespace)
	if !apierrors.IsNotFound(err) {
		survey.Size, survey.Err = size, err
	}
	return survey
}

// Release removes any taint, and only then frees any place.
func (q *Quarantine) Release(ctx context.Context) error {
	if _, err := q.editTaints(ctx, withoutQuarantine); err != nil {
		return err
	}
	err := q.eachOwnLease(ctx, quarantine.MaxSlots, func(lease *coordinationv1.Lease) error { return q.freePlace(ctx, lease) })
	q.mayHold = err != nil
	return err
}

// Sweep frees a place of the node's that has no taint, such as one whose claim was lost with the
// annotation. Call it before each plan: it makes requests only until it has once succeeded.
// It stops at a gap, since no Lease beyond one can be what uses up the numbers.
func (q *Quarantine) Sweep(ctx context.Context) error {
	const retryAfter = 2 * taintLanded
	if _, known := q.Node(); !known || q.sweepAt.IsZero() || time.Now().Before(q.sweepAt) {
		return nil
	}
	q.sweepAt = time.Time{}
	err := q.eachOwnLease(ctx, widestGap, func(lease *coordinationv1.Lease) error {
		use, err := q.useOf(ctx, lease)
		if err == nil && use == PlaceUnused {
			return q.freePlace(ctx, lease)
		}
		if q.mayHold = true; use == PlaceNew {
			q.sweepAt = time.Now().Add(retryAfter)
		}
		return err
	})
	if err != nil {
		q.sweepAt = time.Now().Add(retryAfter)
	}
	return err
}

func withoutQuarantine(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), cluster.IsQuarantine)
}

// editTaints shows the view what came of the edit, so that the next plan need not wait for the watch.
func (q *Quarantine) editTaints(ctx context.Context, edit func(*corev1.Node) []corev1.Taint) (*corev1.Node, error) {
	view := q.fleet.view
	node, err := q.fleet.client.editTaints(ctx, view.client, view.client.node, edit)
	if err != nil {
		return nil, explain(err, "get and patch its node")
	}
	view.mu.Lock()
	defer view.mu.Unlock()
	view.putNode(node)
	return node, nil
}

// editTaints replaces the whole list, which is atomic in the API. The patch names
// the version that was read, so it fails, and is made again, if anyone else has written.
func (c *Client) editTaints(
	ctx context.Context, reader *Client, name string, edit func(*corev1.Node) []corev1.Taint,
) (node *corev1.Node, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node = &corev1.Node{}
		if err := reader.core.Get().Resource("nodes").Name(name).Timeout(requestTimeout).Do(ctx).Into(node); err != nil {
			return err
		}
		taints := edit(node)
		if slices.Equal(taints, node.Spec.Taints) {
			return nil
		}
		list, err := json.Marshal(taints)
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"taints":%s}}`, node.ResourceVersion, list)
		node = &corev1.Node{}
		return c.core.Patch(types.MergePatchType).Resource("nodes").Name(name).Timeout(requestTimeout).Body(patch).Do(ctx).Into(node)
	})
	// A mutating webhook can put back what the patch took away.
	if err == nil && len(edit(node)) < len(node.Spec.Taints) {
		err = errors.New("the taint is still there: look for a webhook that puts it back")
	}
	return node, err
}

// Move deletes a pod with its own grace period, unless it has changed since it
// was judged. It reports whether it did.
func (q *Quarantine) Move(ctx context.Context, pod evidence.Pod, message string) (moved bool, err error) {
	client := q.fleet.client
	options := fmt.Appendf(nil, `{"preconditions":{"uid":%q,"resourceVersion":%q}}`, pod.UID, pod.MovableAt)
	err = client.core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SetHeader("Content-Type", "application/json").Body(options).Timeout(requestTimeout).Do(ctx).Error()
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, explain(err, "delete pods")
	}
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", pod.UID, time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.UID)},
		Source:         corev1.EventSource{Component: component, Host: client.node},
		Type:           corev1.EventTypeNormal, Reason: string(quarantine.StepMoved), Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	// This one is for the pod's owners. The node's event is the record, and is retried.
	_ = client.core.Post().Namespace(pod.Namespace).Resource("events").Timeout(requestTimeout).Body(event).Do(ctx).Error()
	return true, nil
}
