package catalog

import (
	"slices"
	"sync"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Condition is the type of a node condition. It is True for a problem.
type Condition = evidence.Condition

// The conditions that the catalogue feeds.
const (
	PodCgroupProblem      Condition = "PodCgroupProblem"
	SystemdProblem        Condition = "SystemdProblem"
	KubeletSyncProblem    Condition = "KubeletSyncProblem"
	SystemPodProblem      Condition = "SystemPodProblem"
	PodVolumeProblem      Condition = "PodVolumeProblem"
	PodTerminationProblem Condition = "PodTerminationProblem"
	PodNetworkProblem     Condition = "PodNetworkProblem"
)

// ConditionInfo declares a condition.
type ConditionInfo struct {
	Type Condition
	// These are what it says while it is False.
	HealthyReason  Reason
	HealthyMessage string
	// Source is the one that it needs most. Where that is not in use the condition
	// is left out, and where several have failed it is the one that is named.
	Source evidence.Source
	// StopsNewPods means that its problems keep any new pod from starting.
	StopsNewPods bool
	// NeedsKubelet means that a stopped kubelet leaves nothing to judge.
	NeedsKubelet bool
}

// Conditions returns the conditions that the catalogue feeds.
// The list is shared, and must not be changed.
var Conditions = sync.OnceValue(func() []ConditionInfo {
	return []ConditionInfo{{
		Type: PodCgroupProblem, HealthyReason: "PodCgroupsHealthy", HealthyMessage: "No pod is waiting for its cgroup",
		Source: evidence.CgroupsSource, StopsNewPods: true, NeedsKubelet: true,
	}, {
		Type: SystemdProblem, HealthyReason: "SystemdHealthy", HealthyMessage: "systemd answers and makes slices",
		Source: evidence.SystemdSource, StopsNewPods: true,
	}, {
		Type: KubeletSyncProblem, HealthyReason: "KubeletSyncHealthy", HealthyMessage: "No fault of the node's keeps pods from starting",
		Source: evidence.LogSource, StopsNewPods: true, NeedsKubelet: true,
	}, {
		Type: SystemPodProblem, HealthyReason: "SystemPodsHealthy", HealthyMessage: "No system pod is crashing, churning or refused",
		Source: evidence.PodsSource,
	}, {
		Type: PodVolumeProblem, HealthyReason: "PodVolumesHealthy", HealthyMessage: "No fault of the node's keeps volumes from mounting",
		Source: evidence.PodsSource, NeedsKubelet: true,
	}, {
		Type: PodTerminationProblem, HealthyReason: "PodTerminationHealthy", HealthyMessage: "No fault of the node's keeps pods from stopping",
		Source: evidence.PodsSource, NeedsKubelet: true,
	}, {
		Type: PodNetworkProblem, HealthyReason: "PodNetworkHealthy", HealthyMessage: "No fault of the node's is seen to cut running pods off",
		Source: evidence.HostSource,
	}}
})

func infoOf(c Condition) ConditionInfo {
	for _, info := range Conditions() {
		if info.Type == c {
			return info
		}
	}
	return ConditionInfo{}
}

// BuiltIn reports whether the agent writes the condition with no rule's help.
func BuiltIn(c Condition) bool { return infoOf(c).Type != "" || c == RemediationNeeded }

// StopsNewPods reports whether the condition's problems keep any new pod from starting.
func StopsNewPods(c Condition) bool { return infoOf(c).StopsNewPods }

// OfKubernetes reports whether the kubelet or a controller owns the condition.
func OfKubernetes(c Condition) bool {
	return slices.Contains([]Condition{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "OutOfDisk"}, c)
}

// Reserved reports whether a condition stays when a rule that names it goes.
func Reserved(c Condition) bool { return BuiltIn(c) || OfKubernetes(c) }
