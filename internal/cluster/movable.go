package cluster

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

// movable reports whether a pod would lose nothing by being deleted, and could be
// replaced on another node. Only a ReplicaSet replaces a pod before it has gone,
// and does not count the deletion as a failure.
func movable(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	replaced := owner != nil && owner.APIVersion == "apps/v1" && owner.Kind == "ReplicaSet"
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	if !replaced || static || pod.Status.Phase != corev1.PodPending || pod.DeletionTimestamp != nil {
		return false
	}
	status, spec := &pod.Status, &pod.Spec
	containers := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses)
	if slices.ContainsFunc(containers, mayHaveRun) {
		return false
	}
	tied := slices.ContainsFunc(spec.Volumes, mayBeLocal) || slices.ContainsFunc(spec.ResourceClaims, sharedClaim)
	wouldReturn := !scheduled(pod) || pinned(spec) || slices.ContainsFunc(spec.Tolerations, ToleratesQuarantine)
	return !tied && !wouldReturn
}

func mayHaveRun(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState != (corev1.ContainerState{}) || c.RestartCount > 0
}

// mayBeLocal is true of every claim: the agent may not read whether its volume is
// local, and an attached one stays until this kubelet gives it up.
func mayBeLocal(v corev1.Volume) bool {
	fromAPI := v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil
	return !fromAPI && v.EmptyDir == nil && v.Image == nil && v.NFS == nil
}

// sharedClaim reports whether a claim outlives the pod, with the devices that it has been given.
func sharedClaim(c corev1.PodResourceClaim) bool { return c.ResourceClaimName != nil }

// scheduled reports whether a scheduler chose the node. PodScheduled does not
// show that, since the kubelet sets that too. But a nodeName from the template is among
// the creator's managed fields, and one from a binding is among nobody's.
func scheduled(pod *corev1.Pod) bool {
	setsNode := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:nodeName"`)
	}
	return len(pod.ManagedFields) > 0 && !slices.ContainsFunc(pod.ManagedFields, setsNode)
}

// pinned reports whether the spec allows one node only, or only those of certain pods.
func pinned(spec *corev1.PodSpec) bool {
	if _, byName := spec.NodeSelector[corev1.LabelHostname]; byName || spec.Affinity == nil {
		return byName
	}
	besidePod := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey == corev1.LabelHostname }
	if pods := spec.Affinity.PodAffinity; pods != nil && slices.ContainsFunc(pods.RequiredDuringSchedulingIgnoredDuringExecution, besidePod) {
		return true
	}
	nodes := spec.Affinity.NodeAffinity
	if nodes == nil || nodes.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	// The terms are alternatives, so it takes all of them to name the one node.
	var names []string
	for _, term := range nodes.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		needs := slices.Concat(term.MatchExpressions, term.MatchFields)
		at := slices.IndexFunc(needs, func(need corev1.NodeSelectorRequirement) bool {
			return need.Operator == corev1.NodeSelectorOpIn && (need.Key == corev1.LabelHostname || need.Key == metav1.ObjectNameField)
		})
		if at < 0 {
			return false
		}
		names = append(names, needs[at].Values...)
	}
	return len(slices.Compact(names)) <= 1
}

// ToleratesQuarantine ignores the toleration's value, since the taint's can change.
// ToleratesQuarantine reports whether the toleration lets a pod past the agent's taint.
func ToleratesQuarantine(t corev1.Toleration) bool {
	return (t.Key == "" || t.Key == catalog.TaintKey) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
}
