package quarantine

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// API is the API server, as far as a quarantine needs it.
type API interface {
	// Node reads from the watch. It reports false if that is not working.
	Node() (Node, bool)
	Survey(context.Context) Survey
	Taints
	// DryRun returns requests that leave the node alone, and take slots that only other dry runs count.
	DryRun() Taints
}

// Taints are the writes of a quarantine. Their order keeps the cap whenever the agent
// dies: a slot is taken before the taint is put on, and freed only after it is off.
type Taints interface {
	// Taint returns a *FullError or ErrLastNode if the node can have no slot.
	Taint(context.Context, Command) error
	// Release removes any taint, and then frees any slot.
	Release(context.Context) error
	// Sweep frees a slot that an earlier agent left with no claim. It makes requests only until it has once succeeded.
	Sweep(context.Context) error
}

// Node is what the node's object shows.
type Node struct {
	// Tainted means that it has the agent's taint, for TaintedFor.
	Tainted    bool
	TaintedFor catalog.Reason
	Stored     State
	// Unknown lists the conditions that have that status.
	Unknown []catalog.Condition
}

// A Survey is what the API server says when it is asked directly, since a watch may lag.
type Survey struct {
	remedy.Cluster
	// Size is the number of nodes in the fleet, or zero if no DaemonSet tells it.
	Size int
}

// Hold returns what stops both a taint and a move, or nil.
func (s Survey) Hold() *remedy.Hold {
	switch {
	case s.Err != nil:
		return Failure(s.Err)
	case s.Pause != "":
		return &remedy.Hold{Code: remedy.Paused, Message: s.Pause}
	case s.Leaving != "":
		return &remedy.Hold{Code: remedy.NodeLeaving, Message: s.Leaving}
	}
	return nil
}

// Failure returns the hold for a request that failed.
func Failure(err error) *remedy.Hold { return &remedy.Hold{Code: RequestFailed, Message: err.Error()} }

// Ask is the command that makes a Survey. It changes nothing.
type Ask struct {
	API    API
	Survey Survey
}

// Do implements remedy.Command.
func (c *Ask) Do(ctx context.Context, _ func(remedy.Plan)) error {
	c.Survey = c.API.Survey(ctx)
	return nil
}

// A Command asks API.Taint for a taint with this reason, in a fleet that has Cap slots.
type Command struct {
	Task   Task
	Reason catalog.Reason
	Cap    int
	Groups []remedy.Group
}

// A Task says whether a Command may add a taint.
type Task int

// The tasks.
const (
	// Taint takes a slot, and then taints the node.
	Taint Task = iota + 1
	// Keep takes a slot if the node has lost its own, and updates the reason of a taint that is there.
	Keep
)

type taint struct {
	api Taints
	Command
}

func (c *taint) Do(ctx context.Context, _ func(remedy.Plan)) error {
	return c.api.Taint(ctx, c.Command)
}

type release struct{ api Taints }

func (c *release) Do(ctx context.Context, _ func(remedy.Plan)) error { return c.api.Release(ctx) }

// FullError means that other nodes hold all the slots of the fleet, or of a group.
type FullError struct {
	Cap     int
	Holders []string
	Group   string
}

func (e *FullError) Error() string {
	limit, holders := text.Count(e.Cap, "node"), text.List(e.Holders, 3)
	if e.Group != "" {
		return fmt.Sprintf("the cap of %s for %s is reached, by %s", limit, e.Group, holders)
	}
	return fmt.Sprintf("the fleet's cap of %s is reached, by %s", limit, holders)
}

// ErrLastNode means that no other node could take ordinary pods.
var ErrLastNode = errors.New("no other node can take ordinary pods")

// refusal returns the hold for an error by which the fleet allows no taint. The node then holds no slot.
func refusal(err error) *remedy.Hold {
	if full, ok := errors.AsType[*FullError](err); ok && full.Group != "" {
		return &remedy.Hold{Code: CapReached, Message: err.Error() + ". If they share its fault, fix that; or raise that maxNodes"}
	} else if ok {
		return &remedy.Hold{Code: CapReached, Message: err.Error() + ". If they share its fault, fix that; or raise quarantine.maxNodes"}
	} else if errors.Is(err, ErrLastNode) {
		return &remedy.Hold{Code: OnlyNode, Message: err.Error()}
	}
	return nil
}
