package remedy

import "time"

// PauseAnnotation on a node, or on the agent's namespace, stops restarts, taints and moves.
const PauseAnnotation = "nodeagent/pause-repair"

// Cluster is what the API server says of the node and the fleet.
type Cluster struct {
	// Err is why the rest is not known. Unreachable adds that no server answered.
	Err         error
	Unreachable bool
	// Pause says who has paused the remedies, and Leaving why the node is going away. Each is empty if it does not apply.
	Pause, Leaving string
	// Update names the config to which OpenShift is moving the node.
	Update       string
	Cordoned     time.Time
	ControlPlane bool
}
