package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const annotationPrefix = "nodeagent/"

// RunningAgents counts the agent's pods that have yet to end.
func (c *Client) RunningAgents(ctx context.Context, namespace string) (count int, err error) {
	err = listTyped(ctx, c.core, namespace, "pods", cluster.AppLabel+"="+cluster.AgentApp, func(page *corev1.PodList) {
		count += len(slices.DeleteFunc(page.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning }))
	})
	return count, err
}

// CleanUpOptions say what CleanUp removes, and whom it tells.
type CleanUpOptions struct {
	Namespace string
	DryRun    bool
	// OnlyQuarantine leaves all but the taints and their places.
	OnlyQuarantine bool
	Removed        func(what string)
	// Kept hears of what is left on purpose, with the kubectl command that removes it.
	Kept func(what, command string)
}

type cleaner struct {
	CleanUpOptions
	client   *Client
	failures []error
}

// CleanUp removes the agent's taints, conditions, annotations, leases and canaries
// from the whole cluster. It goes on past a failure.
//
// It leaves what holds a repair back, a pause or a slot in use, since it cannot
// see whether a host service still runs.
func (c *Client) CleanUp(ctx context.Context, options CleanUpOptions) error {
	l := &cleaner{CleanUpOptions: options, client: c}
	nodesErr := c.Nodes(ctx, "", func(node *corev1.Node) { l.cleanNode(ctx, node) })
	leasesErr := c.Leases(ctx, l.Namespace, func(lease *coordinationv1.Lease) { l.cleanLease(ctx, lease) })
	var canariesErr error
	if !l.OnlyQuarantine {
		canariesErr = c.Pods(ctx, evidence.CanaryNamespace, func(pod *corev1.Pod) { l.cleanCanary(ctx, pod) })
		if apierrors.IsForbidden(canariesErr) {
			canariesErr = nil // A role may well lack a namespace that only the canary brings, and its pods go with it.
		}
		space, _ := GetJSON[metav1.PartialObjectMetadata](ctx, c, "/api/v1/namespaces/"+l.Namespace) // It may have gone with the manifests.
		l.keepPause("namespace", space.ObjectMeta)
	}
	if len(l.failures) > 1 {
		l.failures = []error{fmt.Errorf("%w (and %d more)", l.failures[0], len(l.failures)-1)}
	}
	return errors.Join(append(l.failures, nodesErr, leasesErr, canariesErr)...)
}

func (l *cleaner) try(what string, remove func() error) {
	if l.DryRun {
		l.Removed(what)
	} else if err := remove(); err == nil {
		l.Removed(what)
	} else if !apierrors.IsNotFound(err) {
		l.failures = append(l.failures, fmt.Errorf("cannot remove %s: %w", what, err))
	}
}

func (l *cleaner) keepPause(kind string, object metav1.ObjectMeta) {
	if _, paused := object.Annotations[remedy.PauseAnnotation]; paused {
		l.Kept("the pause on "+kind+" "+object.Name, "annotate "+kind+" "+object.Name+" "+remedy.PauseAnnotation+"-")
	}
}

func (l *cleaner) cleanNode(ctx context.Context, node *corev1.Node) {
	if slices.ContainsFunc(node.Spec.Taints, cluster.IsQuarantine) {
		l.try("the taint from node "+node.Name, func() error { return l.untaint(ctx, node.Name) })
	}
	if l.OnlyQuarantine {
		return
	}
	if patch, names := removal(node); len(names) > 0 {
		l.try(strings.Join(names, ", ")+" from node "+node.Name, func() error { return l.client.patchNode(ctx, node.Name, patch) })
	}
	l.keepPause("node", node.ObjectMeta)
}

func (l *cleaner) untaint(ctx context.Context, node string) error {
	_, err := l.client.editTaints(ctx, l.client, node, withoutQuarantine)
	return err
}

func (l *cleaner) cleanLease(ctx context.Context, lease *coordinationv1.Lease) {
	switch holder, _ := SlotHolder(lease, l.client.ServerTime()); {
	case IsPlace(lease.Name):
		l.try("the lease "+lease.Name, func() error { return l.freePlace(ctx, lease) })
	case !isSlot(lease.Name) || l.OnlyQuarantine:
	case holder != "":
		l.Kept("the slot that "+holder+" holds", "delete lease --namespace "+l.Namespace+" "+lease.Name)
	default:
		l.try("the lease "+lease.Name, func() error { return l.client.deleteLease(ctx, lease) })
	}
}

// freePlace looks at the holder again, so that no taint is left without its place.
func (l *cleaner) freePlace(ctx context.Context, lease *coordinationv1.Lease) error {
	if holder := PlaceHolder(lease); holder != "" {
		if err := l.untaint(ctx, holder); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return l.client.deleteLease(ctx, lease)
}

// cleanCanary does not wait for a kubelet that may be stuck: a canary holds nothing.
func (l *cleaner) cleanCanary(ctx context.Context, pod *corev1.Pod) {
	if !cluster.Summarise(pod).Canary {
		return
	}
	l.try("the canary of node "+pod.Name, func() error {
		return l.client.core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
			Param("gracePeriodSeconds", "0").Timeout(requestTimeout).Do(ctx).Error()
	})
}

func isSlot(name string) bool {
	number, prefixed := strings.CutPrefix(name, SlotPrefix)
	return name == controlPlaneSlot || prefixed && strings.Trim(number, "0123456789") == ""
}

// deleteLease fails if a node has taken the slot since it was read.
func (c *Client) deleteLease(ctx context.Context, lease *coordinationv1.Lease) error {
	options := fmt.Appendf(nil, `{"preconditions":{"resourceVersion":%q}}`, lease.ResourceVersion)
	return c.leases.Delete().Namespace(lease.Namespace).Resource("leases").Name(lease.Name).
		SetHeader("Content-Type", "application/json").Body(options).Timeout(requestTimeout).Do(ctx).Error()
}

// removal returns the patch that cleans a node, and the names of what it removes.
func removal(node *corev1.Node) (patch statusPatch, names []string) {
	fromRules := strings.Split(node.Annotations[cluster.RuleConditionsAnnotation], ",")
	for _, c := range node.Status.Conditions {
		kind := catalog.Condition(c.Type)
		ruled := slices.Contains(fromRules, string(kind)) && !catalog.Reserved(kind)
		if catalog.BuiltIn(kind) || ruled {
			patch.Status.Conditions = append(patch.Status.Conditions, conditionPatch{Type: string(kind), Directive: "delete"})
			names = append(names, string(kind))
		}
	}
	for key := range node.Annotations {
		if strings.HasPrefix(key, annotationPrefix) && key != remedy.PauseAnnotation {
			patch.annotate(key, "")
			names = append(names, key)
		}
	}
	slices.Sort(names)
	return patch, names
}

func (c *Client) patchNode(ctx context.Context, name string, patch statusPatch) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return c.core.Patch(types.StrategicMergePatchType).Resource("nodes").Name(name).SubResource("status").
		Timeout(requestTimeout).Body(body).Do(ctx).Error()
}
