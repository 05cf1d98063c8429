package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// IsQuarantine reports whether a taint is the agent's. It never sets another
// effect, so a taint with its key and another effect is someone else's.
func IsQuarantine(taint corev1.Taint) bool {
	return taint.Key == quarantine.TaintKey && taint.Effect == corev1.TaintEffectNoSchedule
}

// Quarantine returns what a node shows of its quarantine.
func Quarantine(node *corev1.Node) quarantine.Node {
	n := quarantine.Node{Stored: quarantine.Decode(node.Annotations[quarantine.Annotation])}
	if at := slices.IndexFunc(node.Spec.Taints, IsQuarantine); at >= 0 {
		n.Tainted, n.TaintedFor = true, catalog.Reason(node.Spec.Taints[at].Value)
	}
	for _, c := range node.Status.Conditions {
		if c.Status == corev1.ConditionUnknown {
			n.Unknown = append(n.Unknown, catalog.Condition(c.Type))
		}
	}
	return n
}
