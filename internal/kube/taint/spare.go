package taint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// One try reads at most sparePages pages, so that no node lists a large cluster at once.
const (
	sparePageSize = 20
	sparePages    = 25
)

// A spareSearch looks for another node that can take ordinary pods. Each try starts where the last one stopped.
type spareSearch struct {
	client *kube.Client
	// found is asked first, so that a node which stays tainted lists nothing.
	found string
	// next is the page at which the last try stopped.
	next string
	// lacking means that the last try found none.
	lacking bool
}

// takesOrdinaryPods reports whether a Linux pod with no toleration could go to the node, and stay.
func takesOrdinaryPods(node *corev1.Node) bool {
	linux := cmp.Or(node.Labels[corev1.LabelOSStable], node.Status.NodeInfo.OperatingSystem, "linux") == "linux"
	open := !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, kube.Repels)
	return linux && open && cluster.Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue && kube.Leaving(node) == ""
}

// find returns quarantine.ErrLastNode unless there is a spare. It skips the holders of slots, which may be about to be tainted.
func (s *spareSearch) find(ctx context.Context, holders []string) error {
	found := func(node *corev1.Node) bool {
		if node == nil || node.Name == s.client.NodeName || slices.Contains(holders, node.Name) || !takesOrdinaryPods(node) {
			return false
		}
		*s = spareSearch{client: s.client, found: node.Name}
		return true
	}
	if last, err := s.client.FindNode(ctx, s.found); err != nil || found(last) {
		return err
	}
	s.found, s.lacking = "", true
	for range sparePages {
		page, err := s.nodePage(ctx, s.next)
		if err != nil {
			s.next = ""
			return kube.Explain(err, "list nodes")
		}
		for i := range page.Items {
			if found(&page.Items[i]) {
				return nil
			}
		}
		if s.next = page.Continue; s.next == "" {
			return quarantine.ErrLastNode
		}
	}
	return fmt.Errorf("none of %d other nodes can take ordinary pods: the next try reads on", sparePages*sparePageSize)
}

func (s *spareSearch) nodePage(ctx context.Context, token string) (*corev1.NodeList, error) {
	request := s.client.CoreV1.Get().Resource("nodes").Param("limit", strconv.Itoa(sparePageSize))
	if token != "" {
		request = request.Param("continue", token)
	}
	page := &corev1.NodeList{}
	err := request.Timeout(kube.RequestTimeout).Do(ctx).Into(page)
	if offered := kube.ContinueAfter(err); offered != "" {
		page.Continue, err = offered, nil
	}
	return page, err
}
