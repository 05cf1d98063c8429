// Package remedy runs what the agent does about its findings. Each remedy is a folder below this one.
// A remedy only decides. The Runner stores its state, sends its events and carries out its commands.
package remedy

import (
	"context"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Remedy acts on one node. The runner never calls it concurrently.
type Remedy interface {
	// Observe reads what the remedy needs besides the tick, such as its policy and the node's object.
	// The runner skips a remedy that is not ready, and logs any error.
	Observe(context.Context, Tick) (ready bool, _ error)
	// Reconcile decides the next step. It does no I/O and reads no clock, and changes only the remedy's own memory.
	Reconcile(Tick) Plan
}

// A Command is one piece of I/O. It keeps what it learns in its own fields, for the next Reconcile.
type Command interface {
	// Do may take minutes. It calls report for a step that must show before it returns.
	Do(ctx context.Context, report func(Plan)) error
}

// A Tick is the node at one moment, and what the engine made of it.
type Tick struct {
	Evidence evidence.Evidence
	engine.Diagnosis
	Pool Pool

	// The runner fills in the rest. Age is how long ago the evidence was read.
	Age time.Duration
	// Last is the result of the remedy's last command, which ended before the evidence was read.
	Last Result
	// StoreErr means that the last plan's files could not be written, so that the runner dropped that plan.
	StoreErr error
	// Chance is a random number from 0 to 1, which spreads a fleet's requests.
	Chance float64
}

// A Result is what came of a command. Command is nil if the last plan had none.
type Result struct {
	Command Command
	Err     error
	Ended   time.Time
}

// Fresh reports whether an answer from the host or the API server is recent enough to act on.
func (r Result) Fresh(now time.Time) bool { return now.Sub(r.Ended) <= 10*time.Second }

// A Plan is what to do now. The runner handles its fields in order.
type Plan struct {
	// Files holds content by path. If a file cannot be written durably, nothing else in the plan happens.
	Files  map[string][]byte
	Events []Event
	// Annotations are kept on the node, or off it where the value is empty.
	Annotations map[string]string
	// Answered is an annotation with which a person asked for something. It is removed after the answer is stored.
	Answered string
	Status   Status
	Command  Command
	// Again is how soon the remedy wants another tick. With zero it waits for the agent's next.
	// A command or an event always brings a tick at once.
	Again time.Duration
}

// Soon is Plan.Again for a remedy whose next step is seconds away.
const Soon = 2 * time.Second

// Status is how a remedy stands, for its metrics.
type Status struct {
	// Remedy is the remedy's name. It is empty in a plan that reports no status.
	Remedy string
	// Hold is what stands in the way, if anything does.
	Hold HoldCode
	// Since is when the node got the taint or the repair slot that it has now, for Reason.
	Since  time.Time
	Reason catalog.Reason
	// Result is the latest result of a remedy that tests the node.
	Result evidence.CanaryResult
	// Verdict is the condition of a remedy that keeps one.
	Verdict engine.Verdict
}
