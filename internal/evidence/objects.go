package evidence

import "time"

// An Object is the subject of evidence that comes from a list of a cluster's objects.
// It has one field set, and none on a live node.
type Object struct {
	Node     *ListedNode
	Workload *Workload
	Operator *Operator
}

// A ListedNode is what a node's object says of its agent.
type ListedNode struct {
	Name string
	// HasAgent means that an agent has written conditions, last at Heartbeat.
	HasAgent  bool
	Heartbeat time.Time
	// Reported holds the agent's findings. Under each condition, the one that the condition shows is first.
	Reported []Reported
	// Tainted means that it has the agent's taint, whose value is TaintedFor.
	Tainted    bool
	TaintedFor Reason
	// EventsMissing means that a pod has no sandbox, and that its events, which might say why, were not listed.
	EventsMissing bool
}

// Reported is a finding that an agent has left on its node. Message is set if a condition shows it.
type Reported struct {
	Record
	Message string
}

// A ListedPod is one that is not ready, has failed, or is being stopped.
type ListedPod struct {
	Pod
	Node string
	// Since is when it stopped being ready, or was made.
	Since time.Time
	// Failure is the reason in the status of a Failed pod.
	Failure string
	// Place is its file and line, if it was saved.
	Place string
}

// UnknownContainer stands for the containers of a pod that is known only from a row of a table.
const UnknownContainer = "(unknown)"

// A Workload is a Deployment, a DaemonSet or a StatefulSet. A pod that has none of those is its own, of the Kind "Pod".
type Workload struct {
	Kind, Namespace, Name, PriorityClass, Place string
	// Saved means that it comes from files, which may lack the times of its changes.
	Saved, Static bool
	// Recreates is its strategy. Observed means that its controller has seen its latest spec.
	Recreates, Observed bool
	// Wanted is from its spec. Available and Collisions are from its status.
	Wanted, Available, Collisions int
	// Written is when it last changed, and Unavailable since when its status says that it is.
	Written, Unavailable time.Time

	// Ready and Active count its pods. Unhealthy is sorted by name, and leaves out the pods that are being stopped.
	Ready, Active int
	Unhealthy     []*ListedPod
	Churn         []Churn
	Mismatch      *Mismatch
	// SickNodes holds the nodes of the cluster on which pods do not start, by name.
	SickNodes map[string]SickNode
}

func (w *Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Churn is what recent events say of the pods that one controller has lost.
type Churn struct {
	// Controller is KIND/NAME.
	Controller string
	// Left holds when each pod went, and Nodes where. Replaced of those pods were not deleted by the controller.
	Left     []time.Time
	Nodes    []string
	Replaced int
	// Remade counts the times that a StatefulSet made a pod again. Its events give no time for each.
	Remade int
}

// A Mismatch describes a Deployment's ReplicaSets, when none has its template.
type Mismatch struct {
	ReplicaSets int
	// Newest names one, which was Created then. Fields says how its template differs.
	Newest  string
	Created time.Time
	Fields  []string
}

// A SickNode is not Ready, or has a finding that keeps the StuckPods from starting.
type SickNode struct {
	Reason    Reason
	Ready     bool
	StuckPods []string
}

// An Operator is one of OpenShift's ClusterOperators.
type Operator struct {
	// Version is the one that it is at, and Wanted the cluster's.
	Name, Version, Wanted, Place string
	// Healthy means that it says Available, and not Degraded.
	Healthy    bool
	Namespaces []string
	// Troubles has a line for each finding about a workload in its namespaces, and Pods the pods of those findings.
	Troubles, Pods []string
}
