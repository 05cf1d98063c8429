package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
)

// Canaries is the API server as one node's canary sees it.
type Canaries struct {
	View *View
	// Client makes the pods. It may have other credentials than the view's.
	Client *Client
	// Namespace is the agent's own.
	Namespace string
}

// Create makes the node's canary.
func (c Canaries) Create(ctx context.Context) (uid string, err error) {
	node, err := c.View.Node()
	if err != nil {
		return "", err
	}
	return c.Client.CreateCanary(ctx, node)
}

// Delete removes it.
func (c Canaries) Delete(ctx context.Context, uid string, force bool) error {
	return c.Client.DeleteCanary(ctx, uid, force)
}

// FleetSize is the number of nodes that have an agent.
func (c Canaries) FleetSize(ctx context.Context) (int, error) {
	return c.Client.FleetSize(ctx, c.Namespace)
}

// CanaryNode reads what bears on the canary from a node, which may be nil.
func CanaryNode(node *corev1.Node) (facts canary.Node) {
	if node == nil {
		return facts
	}
	_, facts.Asked = node.Annotations[cluster.RunCanaryAnnotation]
	facts.MostPods = int(node.Status.Allocatable.Pods().Value())
	if facts.Closed = leaving(node); facts.Closed == "" && node.Spec.Unschedulable {
		facts.Closed = "the node is cordoned"
	}
	// Memory pressure alone admits a pod that tolerates it, as the canary does. Source: kubernetes/kubernetes, pkg/kubelet/eviction, Admit.
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		if conditionOf(node, string(pressure)).Status == corev1.ConditionTrue {
			facts.Pressure = string(pressure)
		}
	}
	return facts
}
