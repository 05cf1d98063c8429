package canarypod

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
)

// Node reads what decides whether a canary may run from a node, which may be nil.
func Node(node *corev1.Node) (facts canary.Node) {
	if node == nil {
		return facts
	}
	_, facts.Asked = node.Annotations[cluster.RunCanaryAnnotation]
	facts.MostPods = int(node.Status.Allocatable.Pods().Value())
	if facts.Closed = kube.Leaving(node); facts.Closed == "" && node.Spec.Unschedulable {
		facts.Closed = "the node is cordoned"
	}
	// Memory pressure alone admits a pod that tolerates it, as the canary does. Source: kubernetes/kubernetes, pkg/kubelet/eviction, Admit.
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		if cluster.Condition(node, pressure).Status == corev1.ConditionTrue {
			facts.Pressure = string(pressure)
		}
	}
	return facts
}
