package taint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	// selector narrows the list, and fits says whether a node will do.
	selector string
	fits     func(*corev1.Node) bool
	// found is asked first, so that a node which stays tainted lists nothing.
	found string
	// next is the page at which the last try stopped.
	next string
	// lacking means that the last try found none.
	lacking bool
}

// spares holds a search for each group of the node's by its name, and the fleet's under none.
type spares map[string]*spareSearch

func (s spares) lacking() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s)), func(search *spareSearch) bool { return search.lacking })
}

// findSpares returns quarantine.ErrLastNode unless the fleet, and each group that has a cap, keeps a node that is open.
func (q *Quarantine) findSpares(ctx context.Context, own *corev1.Node, command quarantine.Command, holders []string) error {
	earlier := q.spares
	q.spares = spares{}
	find := func(name, selector string, fits func(*corev1.Node) bool) error {
		search := earlier[name]
		if search == nil || search.selector != selector {
			search = &spareSearch{client: q.client, selector: selector}
		}
		q.spares[name], search.fits = search, fits
		return search.find(ctx, holders)
	}
	if err := find("", "", takesOrdinaryPods); err != nil {
		return err
	}
	for _, group := range command.Groups {
		// A pool often has a taint of its own, which its pods tolerate.
		tolerated := Without(own)
		if err := find(group.Name, group.Selector, func(node *corev1.Node) bool { return group.Has(node.Labels) && takesPods(node, tolerated) }); err != nil {
			return fmt.Errorf("in %s, %w", group.Name, err)
		}
	}
	return nil
}

func takesOrdinaryPods(node *corev1.Node) bool { return takesPods(node, nil) }

// takesPods reports whether a Linux pod that tolerates only those taints could go to the node, and stay.
func takesPods(node *corev1.Node, tolerated []corev1.Taint) bool {
	linux := cmp.Or(node.Labels[corev1.LabelOSStable], node.Status.NodeInfo.OperatingSystem, "linux") == "linux"
	repels := func(taint corev1.Taint) bool {
		return kube.Repels(taint) && !slices.ContainsFunc(tolerated, func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value })
	}
	open := !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, repels)
	return linux && open && cluster.Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue && kube.Leaving(node) == ""
}

// find returns quarantine.ErrLastNode unless there is a spare. It skips the holders of slots, which may be about to be tainted.
func (s *spareSearch) find(ctx context.Context, holders []string) error {
	found := func(node *corev1.Node) bool {
		if node == nil || node.Name == s.client.NodeName || slices.Contains(holders, node.Name) || !s.fits(node) {
			return false
		}
		s.found, s.next, s.lacking = node.Name, "", false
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
	if s.selector != "" {
		request = request.Param("labelSelector", s.selector)
	}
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
