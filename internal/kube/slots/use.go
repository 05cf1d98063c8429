package slots

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube"
)

const (
	// taintWithin is how long after taking a slot its holder may still send the taint.
	taintWithin = time.Minute
	// taintLanded is the age of a slot by which that request has either landed or failed.
	taintLanded = taintWithin + 3*kube.RequestTimeout
	// switchedOffAfter is longer than a reboot, through which a node's slot still counts.
	switchedOffAfter = 5 * time.Minute
)

// A Use says whether a quarantine slot counts against the cap, and why. Its Lease does not
// expire, and only its holder may delete it, so other nodes judge it by the holder's state.
type Use int

// Only the first two count.
const (
	Tainted Use = iota
	// New means that the holder's taint may be on its way.
	New
	// Unused means that the holder has no taint, and can get none without a new Lease.
	Unused
	// SwitchedOff means that Kubernetes keeps pods off the holder anyway, so its taint costs the fleet no capacity.
	SwitchedOff
)

// UseOf judges a quarantine slot by its holder, which is nil if there is no such node.
// now is the API server's time from before the holder was read.
func UseOf(lease *coordinationv1.Lease, holder *corev1.Node, now time.Time) Use {
	otherNode := func(owner metav1.OwnerReference) bool { return holder.UID != "" && owner.UID != holder.UID } // A snapshot keeps no UID.
	if holder == nil || slices.ContainsFunc(lease.OwnerReferences, otherNode) || !hasTaint(lease, holder) {
		if now.Sub(lease.CreationTimestamp.Time) < taintLanded {
			return New
		}
		return Unused
	}
	if since := downSince(holder); !since.IsZero() && now.Sub(since) >= switchedOffAfter {
		return SwitchedOff
	}
	return Tainted
}

// downSince is zero unless the node is not Ready and Kubernetes keeps pods off it for that. The time is
// the control plane's, which stamps these taints (SwapNodeControllerTaint in pkg/controller/util/node)
// and a Ready of Unknown. A Ready of False has the node's own time, which may be wrong.
func downSince(node *corev1.Node) time.Time {
	ready := cluster.Condition(node, corev1.NodeReady)
	for _, taint := range node.Spec.Taints {
		switch {
		case ready.Status == corev1.ConditionTrue, !kube.Repels(taint):
		case taint.Key != corev1.TaintNodeUnreachable && taint.Key != corev1.TaintNodeNotReady:
		case taint.TimeAdded != nil:
			return taint.TimeAdded.Time
		case ready.Status == corev1.ConditionUnknown:
			return ready.LastTransitionTime.Time
		}
	}
	return time.Time{}
}
