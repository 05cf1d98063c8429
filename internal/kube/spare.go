package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// One try reads at most sparePages pages, so that no node lists a large cluster at once.
const (
	sparePageSize = 20
	sparePages    = 25
)

// A spareSearch is what one search for another node that can take ordinary pods leaves to the next.
type spareSearch struct {
	// found is asked first, so that a node which stays tainted lists nothing.
	found string
	// next is the page at which the last try stopped.
	next string
	// lacking means that the last try found none.
	lacking bool
}

func repels(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute
}

// takesOrdinaryPods reports whether a Linux pod with no toleration could go to the node, and stay.
func takesOrdinaryPods(node *corev1.Node) bool {
	linux := cmp.Or(node.Labels[corev1.LabelOSStable], node.Status.NodeInfo.OperatingSystem, "linux") == "linux"
	open := !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, repels)
	return linux && open && cluster.ReadyCondition(node).Status == corev1.ConditionTrue && leaving(node) == ""
}

// findSpare returns quarantine.ErrLastNode unless another node can take ordinary
// pods. The placed nodes may be about to be tainted, and are passed over.
func (q *Quarantine) findSpare(ctx context.Context, placed []string) error {
	search := &q.spare
	found := func(node *corev1.Node) bool {
		if node == nil || node.Name == q.fleet.client.node || slices.Contains(placed, node.Name) || !takesOrdinaryPods(node) {
			return false
		}
		*search = spareSearch{found: node.Name}
		return true
	}
	if last, err := q.getNode(ctx, search.found); err != nil || found(last) {
		return err
	}
	search.found, search.lacking = "", true
	for range sparePages {
		page, err := q.nodePage(ctx, search.next)
		if err != nil {
			search.next = ""
			return explain(err, "list nodes")
		}
		for i := range page.Items {
			if found(&page.Items[i]) {
				return nil
			}
		}
		if search.next = page.Continue; search.next == "" {
			return quarantine.ErrLastNode
		}
	}
	return fmt.Errorf("none of %d other nodes can take ordinary pods: the next try reads on", sparePages*sparePageSize)
}

func (q *Quarantine) nodePage(ctx context.Context, token string) (*corev1.NodeList, error) {
	request := q.fleet.view.client.core.Get().Resource("nodes").Param("limit", strconv.Itoa(sparePageSize))
	if token != "" {
		request = request.Param("continue", token)
	}
	page := &corev1.NodeList{}
	err := request.Timeout(requestTimeout).Do(ctx).Into(page)
	// A token from an earlier try may have outlived its snapshot. The server then offers to go on from the present.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
		page.Continue, err = status.ErrStatus.Continue, nil
	}
	return page, err
}
