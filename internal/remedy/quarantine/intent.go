package quarantine

import (
	"errors"
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Task is a kind of intent.
type Task int

// The tasks. Their order of work keeps the cap whenever the agent dies: a place
// is taken before the taint is put on, and freed only after it is off.
const (
	// Ask makes a Survey, and changes nothing.
	Ask Task = iota + 1
	// Taint takes a place, and then taints the node.
	Taint
	// Keep takes a place if the node has lost its own, and updates the reason of a taint that is there.
	Keep
	// Release removes any taint, and then frees any place.
	Release
	// Move deletes a pod.
	Move
)

// An Command is one piece of work. The zero Command asks for nothing.
type Command struct {
	Task   Task
	Reason catalog.Reason
	// Cap is how many places the fleet has.
	Cap int
	// Pod is the one to move, and Message its event's.
	Pod     evidence.Pod
	Message string
}

// A Result is what came of an intent.
type Result struct {
	Command
	Ended  time.Time
	Survey Survey
	// Moved is false if the pod had changed or gone, and so was left alone.
	Moved bool
	Err   error
}

// A Survey is what the API server says when it is asked outright.
type Survey struct {
	remedy.Cluster
	// Size is the number of nodes in the fleet, or zero if no DaemonSet tells it.
	Size int
}

// FullError means that other nodes hold all of the fleet's places.
type FullError struct {
	Cap     int
	Holders []string
}

func (e *FullError) Error() string {
	return fmt.Sprintf("the fleet's cap of %s is reached, by %s", text.Count(e.Cap, "node"), text.List(e.Holders, 3))
}

// ErrLastNode means that no other node could take ordinary pods.
var ErrLastNode = errors.New("no other node can take ordinary pods")
