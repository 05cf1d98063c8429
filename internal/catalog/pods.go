package catalog

import (
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons of SystemPodProblem. None leads to a restart.
const (
	PodAdmissionFailed    Reason = "PodAdmissionFailed"
	SystemPodCrashLooping Reason = "SystemPodCrashLooping"
	SystemPodChurning     Reason = "SystemPodChurning"
)

func systemPodProblems() []Problem {
	return []Problem{{
		Reason: PodAdmissionFailed, Condition: SystemPodProblem, InTenants: AsNotice,
		Title: "The kubelet refused a system pod",
		Fix:   "Make room, then delete the Failed pod",
		Meaning: "The pod was bound to the node, but did not fit it. It stays Failed, even after its owner wants it no more, " +
			"and can hold up an operator that counts pods.",
		Advice: "Free what the message says is short, or lower the pod's requests. Then run 'kubectl delete pod' on the Failed pod. " +
			"After a kubelet restart, suspect a device plugin that had not registered, or a node label that has changed.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("UnexpectedAdmissionError|Predicate failed on Pod|Failed to admit pod|Pod admission denied|"+
				"Allocate failed due to|"+
				"Node didn't have enough resource|no set of running pods found to reclaim|Pod was rejected|TopologyAffinityError|"+
				"Resources cannot be allocated with Topology|Update plugin resources failed|OutOfcpu|OutOfmemory|OutOfpods|"+
				"Predicate NodeAffinity failed|Predicate MatchNodeSelector failed").
				Unless("healthy devices|unregistered device|no longer healthy|node is shutting down|"+pluginFails).
				From("kubernetes/kubernetes", "pkg/kubelet/allocation/allocation_manager.go", "canAdmitPod").
				From("kubernetes/kubernetes", "pkg/kubelet/lifecycle/predicate.go", "Error").
				Example("Pod was rejected: Node didn't have enough resource: cpu, requested: 500, used: 1800, capacity: 2000"),
		},
		Needs: []evidence.Source{evidence.PodsSource},
		Signs: []Sign{{Kind: Counted, Count: RefusedSystemPods}},
	}, {
		Reason: SystemPodCrashLooping, Condition: SystemPodProblem,
		Title:   "A system pod keeps crashing",
		Fix:     "Read its log with 'kubectl logs --previous'",
		Meaning: "Its owner, and the operator above that, may still report that all is well.",
		Advice: "Run 'kubectl logs --previous' on the pod. If its other replicas run, compare this node with theirs. Exit code " +
			"137 is a kill, most often for memory.",
		Needs: []evidence.Source{evidence.PodsSource},
		Signs: []Sign{{Kind: Counted, Count: SystemPodRestarts}},
	}, {
		Reason: SystemPodChurning, Condition: SystemPodProblem,
		Title:   "A system pod keeps being replaced, with no change to its template",
		Fix:     "Find what deletes it",
		Meaning: "Something deletes or evicts the pod again and again. Each new one looks healthy, so no status shows it.",
		Advice: "See the events of its namespace for evictions and preemption, and the API server's audit log for who deletes it. " +
			"Two controllers that fight, a descheduler and a taint that comes and goes are the usual causes.",
		Needs: []evidence.Source{evidence.PodsSource},
		Signs: []Sign{{Kind: Counted, Count: SystemPodReplacements}},
	}}
}
