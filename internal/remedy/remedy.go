// Package remedy holds what the agent's remedies share.
package remedy

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

// A Mode is the value of the flag that turns a remedy on.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	DryRun Mode = "dry-run"
	On     Mode = "on"
)

// PauseAnnotation on a node, or on the agent's namespace, stops restarts, taints and moves.
const PauseAnnotation = "nodeagent/pause-repair"

// Cluster is what the API server says of the node and the fleet.
type Cluster struct {
	// Err is why the rest is not known, and Unreachable that no server answered.
	Err         error
	Unreachable bool
	// Pause and Leaving say why, if they apply.
	Pause, Leaving string
	// Update names the config to which OpenShift is moving the node.
	Update       string
	Cordoned     time.Time
	ControlPlane bool
}

// A Step is the reason of a Kubernetes event.
type Step string

// A HoldCode names a reason not to act.
type HoldCode string

// An Event is a step that a remedy has taken. Later releases must read its JSON form.
type Event struct {
	Step    Step           `json:"step"`
	Action  catalog.Repair `json:"action,omitempty"`
	Reason  catalog.Reason `json:"reason"`
	Hold    HoldCode       `json:"hold,omitempty"`
	Message string         `json:"message"`
	Time    time.Time      `json:"time"`
	// Took is how long a cure took.
	Took time.Duration `json:"-"`
}
