// Package cleanup removes what the agent has left in a cluster.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/kube/taint"
	"github.com/nodeagent/nodeagent/internal/kube/witness"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const annotationPrefix = "nodeagent/"

// RunningAgents counts the agent's pods that have yet to end.
func RunningAgents(ctx context.Context, c *kube.Client, namespace string) (count int, err error) {
	err = c.Pods(ctx, namespace, func(pod *corev1.Pod) {
		if pod.Labels[cluster.AppLabel] == cluster.AgentApp && pod.Status.Phase == corev1.PodRunning {
			count++
		}
	})
	return count, err
}

// Options say what Run removes, and how it reports that.
type Options struct {
	Namespace string
	DryRun    bool
	// OnlyQuarantine removes only the taints and their slots.
	OnlyQuarantine bool
	Removed        func(what string)
	// Kept is called for each thing that is left on purpose, with the kubectl command that removes it.
	Kept func(what, command string)
}

type cleaner struct {
	Options
	client   *kube.Client
	failures []error
}

// Run removes the agent's taints, conditions, annotations, leases and canaries
// from the whole cluster. It goes on past a failure.
//
// It leaves pauses and repair slots that are in use, since it cannot see whether
// a host service still runs, and they hold that service's repairs back.
func Run(ctx context.Context, c *kube.Client, options Options) error {
	l := &cleaner{Options: options, client: c}
	nodesErr := c.Nodes(ctx, "", func(node *corev1.Node) { l.cleanNode(ctx, node) })
	leasesErr := c.Leases(ctx, l.Namespace, func(lease *coordinationv1.Lease) { l.cleanLease(ctx, lease) })
	var canariesErr error
	if !l.OnlyQuarantine {
		canariesErr = c.Pods(ctx, evidence.CanaryNamespace, func(pod *corev1.Pod) { l.cleanCanary(ctx, pod) })
		if apierrors.IsForbidden(canariesErr) {
			canariesErr = nil // The user may have no rights in the canary's namespace, and deleting that removes the canaries too.
		}
		namespace, _ := kube.GetJSON[metav1.PartialObjectMetadata](ctx, c, "/api/v1/namespaces/"+l.Namespace) // The namespace may be gone already.
		l.keepPause("namespace", namespace.ObjectMeta)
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
		l.try(strings.Join(names, ", ")+" from node "+node.Name, func() error {
			_, err := l.client.PatchStatus(ctx, node.Name, patch)
			return err
		})
	}
	l.keepPause("node", node.ObjectMeta)
}

func (l *cleaner) untaint(ctx context.Context, node string) error {
	_, err := l.client.EditTaints(ctx, l.client, node, taint.Without)
	return err
}

func (l *cleaner) cleanLease(ctx context.Context, lease *coordinationv1.Lease) {
	switch holder, _ := slots.RepairHolder(lease, l.client.ServerTime()); {
	case slots.IsQuarantine(lease.Name):
		l.try("the lease "+lease.Name, func() error { return l.freeSlot(ctx, lease) })
	case (witness.IsSlot(lease.Name) || slots.IsDryRun(lease.Name)) && !l.OnlyQuarantine:
		l.try("the lease "+lease.Name, func() error { return slots.Delete(ctx, l.client, lease) })
	case !slots.IsRepair(lease.Name) || l.OnlyQuarantine:
	case holder != "":
		l.Kept("the slot that "+holder+" holds", "delete lease --namespace "+l.Namespace+" "+lease.Name)
	default:
		l.try("the lease "+lease.Name, func() error { return slots.Delete(ctx, l.client, lease) })
	}
}

// freeSlot first lifts any taint that the holder has got since the nodes were listed, so that no taint is left without a slot.
func (l *cleaner) freeSlot(ctx context.Context, lease *coordinationv1.Lease) error {
	if holder := slots.Holder(lease); holder != "" {
		if err := l.untaint(ctx, holder); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return slots.Delete(ctx, l.client, lease)
}

// cleanCanary deletes by force, since the kubelet may be stuck and a canary has nothing to lose.
func (l *cleaner) cleanCanary(ctx context.Context, pod *corev1.Pod) {
	if !cluster.Summarise(pod).Canary {
		return
	}
	l.try("the canary of node "+pod.Name, func() error {
		return l.client.DeletePod(ctx, pod.Namespace, pod.Name, *metav1.NewDeleteOptions(0))
	})
}

// removal returns the patch that cleans a node, and the names of what it removes.
func removal(node *corev1.Node) (patch kube.StatusPatch, names []string) {
	fromRules := strings.Split(node.Annotations[cluster.RuleConditionsAnnotation], ",")
	for _, c := range node.Status.Conditions {
		kind := catalog.Condition(c.Type)
		ruled := slices.Contains(fromRules, string(kind)) && !catalog.Reserved(kind)
		if catalog.BuiltIn(kind) || ruled {
			patch.Status.Conditions = append(patch.Status.Conditions, kube.ConditionPatch{Type: string(kind), Directive: "delete"})
			names = append(names, string(kind))
		}
	}
	for key := range node.Annotations {
		if strings.HasPrefix(key, annotationPrefix) && key != remedy.PauseAnnotation {
			patch.Annotate(key, "")
			names = append(names, key)
		}
	}
	slices.Sort(names)
	return patch, names
}
