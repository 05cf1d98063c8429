package catalog

import (
	"slices"
	"sync"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// TaintKey is that of the agent's taint, whose value is a reason. cluster-autoscaler strips
// taints with this prefix from its template for new nodes (utils/taints/taints.go).
const TaintKey = "status-taint.cluster-autoscaler.kubernetes.io/nodeagent"

// The reasons that only a view of the whole cluster can give.
const (
	PodsNotStarting        Reason = "PodsNotStarting"
	RolloutOnSickNode      Reason = "RolloutOnSickNode"
	ReplicaSetRewritten    Reason = "ReplicaSetRewritten"
	FailedPodsLeft         Reason = "FailedPodsLeft"
	UnreadyOnOneNode       Reason = "UnreadyOnOneNode"
	WorkloadShort          Reason = "WorkloadShort"
	OperatorStatusMisleads Reason = "OperatorStatusMisleads"
	QuarantineAbandoned    Reason = "QuarantineAbandoned"
)

// A Flaw is what a sign of the kind InObjects looks for.
type Flaw int

// The flaws. Each problem's Described says what its own is.
const (
	PodOnSickNode Flaw = iota + 1
	NoTemplateMatches
	PodIsFailed
	ReadyOnlyElsewhere
	TooFewReady
	TroubleNotAdmitted
	TaintWithoutAgent
)

// A Reporting says how a problem is reported in a workload that is no system workload. The default is not at all.
type Reporting int

// The ways of reporting.
const (
	AsNotice Reporting = iota + 1
	AsFinding
)

// ObjectProblems returns those that the engine looks for in a cluster's objects, with causes first. The list is shared.
var ObjectProblems = sync.OnceValue(func() []*Problem {
	return slices.DeleteFunc(slices.Concat(Problems(), ClusterProblems()), func(p *Problem) bool {
		return p.Condition != SystemPodProblem && p.Signs[0].Kind != InObjects
	})
})

func clusterProblems() []Problem {
	return []Problem{{
		Reason:  PodsNotStarting,
		Title:   "A Ready node with no working agent starts no pods, and says nothing",
		Meaning: "This is how a frozen D-Bus looks from outside, and any cgroup fault under a kubelet whose events do not arrive.",
		Fix:     "Run 'nodeagent check' on the node",
		Needs:   []evidence.Source{evidence.PodsSource, evidence.LogSource},
		Signs:   []Sign{{Kind: PodsStuck, Stage: evidence.StageVolumes | evidence.StageSandbox, Errors: NoError, For: StartGrace, Unless: CgroupsAreMade}},
		Unless:  MayBeExplained,
		Advice:  "Run 'nodeagent check' on the node, or 'nodeagent analyze' on its kubelet's log.",
	}, {
		Reason: RolloutOnSickNode, Signs: []Sign{{Kind: InObjects, Flaw: PodOnSickNode}}, InTenants: AsFinding,
		Title:     "A workload waits for pods that are stuck on a sick node",
		Meaning:   "The scheduler keeps choosing the node, since it is Ready and has room.",
		Described: "One of the workload's pods is among the node's stuck pods, or is Pending on a node that is not Ready.",
		Advice:    "Fix the node. Or cordon it and delete the stuck pods, which then go elsewhere.",
	}, {
		Reason: ReplicaSetRewritten, Signs: []Sign{{Kind: InObjects, Flaw: NoTemplateMatches}}, InTenants: AsFinding,
		Title: "Something rewrites a Deployment's ReplicaSets, so that none matches it",
		Meaning: "An admission plugin changed the ReplicaSet's template, say from an image's tag to its digest, and left the " +
			"Deployment's alone. An old controller then freezes the status, and a new one makes ReplicaSets without end.",
		Described: "The Deployment has ReplicaSets, is not paused, and none has its template. The message names the fields that differ.",
		Advice: "Put the rewritten value in the Deployment itself, or make the plugin change pods and not ReplicaSets. Then " +
			"delete the surplus ReplicaSets.",
	}, {
		Reason: FailedPodsLeft, Signs: []Sign{{Kind: InObjects, Flaw: PodIsFailed}}, InTenants: AsNotice,
		Title: "A workload has Failed pods that nothing will remove",
		Meaning: "A ReplicaSet ignores its Failed pods, and the garbage collector waits for 12,500 of them. An operator that " +
			"counts pods may wait for ever.",
		Described: "A pod of a Deployment, a DaemonSet or a StatefulSet is Failed. For a workload that is no system workload this is only a notice.",
		Advice:    "Read why they failed with 'kubectl describe pod', then run the command that is shown.",
	}, {
		Reason: UnreadyOnOneNode, Signs: []Sign{{Kind: InObjects, Flaw: ReadyOnlyElsewhere}}, InTenants: AsNotice,
		Title:   "A workload is ready on other nodes, and not on this one",
		Meaning: "Its pods are alike, so the node is what differs. One replica can also be at fault, as with its own volume or shard.",
		Described: "A pod has run for startGrace without being ready, no pod of its revision is ready on that node, and some are on two " +
			"other nodes or more. For a workload that is no system workload this is only a notice.",
		Advice: "Ask for a canary with 'kubectl annotate node NODE nodeagent/run-canary=now', and see the paths in 'nodeagent status NODE'. " +
			"If they all work, describe the pod.",
		Causes: []Reason{SystemPodCrashLooping},
	}, {
		Reason: WorkloadShort, Signs: []Sign{{Kind: InObjects, Flaw: TooFewReady}},
		Title:     "A system workload has had too few ready pods for five minutes",
		Meaning:   "No other finding explains it.",
		Described: "Its ready pods are counted, whatever its status says. The time comes from its conditions, its pods, and the last write of its status.",
		Advice:    "Run 'kubectl describe' on the workload and on a pod that is not ready.",
		Causes:    []Reason{PodAdmissionFailed, SystemPodCrashLooping, SystemPodChurning, RolloutOnSickNode, ReplicaSetRewritten, UnreadyOnOneNode},
	}, {
		Reason: OperatorStatusMisleads, Signs: []Sign{{Kind: InObjects, Flaw: TroubleNotAdmitted}},
		Title:     "A ClusterOperator reports health, or an old version, while its workloads are in trouble",
		Meaning:   "Many operators look at their pods only after they change something, so an upgrade can stall with nothing Degraded.",
		Described: "A workload in one of its related namespaces has a finding.",
		Advice:    "Fix the workload that is named. The operator then goes on by itself.",
	}, {
		Reason: QuarantineAbandoned, Signs: []Sign{{Kind: InObjects, Flaw: TaintWithoutAgent}},
		Title:     "A node has the agent's taint, and no agent to remove it",
		Meaning:   "The node stays closed to new pods even if it is well again, and it keeps its slot under the fleet's cap.",
		Described: "The node has the taint, and its agent is missing or silent.",
		Advice: "Bring the agent back, or delete the node. To open it by hand, remove the taint and then its Lease. " +
			"'nodeagent cleanup --only-quarantine' does that for every node.",
	}}
}
