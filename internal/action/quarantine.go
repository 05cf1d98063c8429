package action

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// A QuarantineAPI is the API server, as far as a quarantine needs it.
type QuarantineAPI interface {
	// Node is from the watch. It reports false if that is not working.
	Node() (quarantine.Node, bool)
	Survey(context.Context) quarantine.Survey
	// Taint returns a *quarantine.FullError if the node can have no place.
	Taint(context.Context, quarantine.Command) error
	Release(context.Context) error
	Move(ctx context.Context, pod evidence.Pod, message string) (moved bool, err error)
}

// A QuarantineRunner taints one node, releases it, and moves its pods. It is not for concurrent use.
type QuarantineRunner struct {
	// Mode is that of quarantine.
	Mode, MovePods, Repair remedy.Mode
	API                    QuarantineAPI
	// Publish stores a plan's state and tells its news, before its intent is carried out.
	Publish func(quarantine.Plan)
	// Now is the clock of the evidence.
	Now func() time.Time

	latest quarantine.Plan
	result quarantine.Result
}

// Step makes the plan for a look, carries out its intent, and returns it. After
// an intent, the next look should come at once.
func (r *QuarantineRunner) Step(ctx context.Context, look restart.Look, policy quarantine.Policy) quarantine.Plan {
	node, known := r.API.Node()
	if !known {
		return quarantine.Plan{}
	}
	if look.Evidence.Now.Before(r.result.Ended) {
		return r.latest // The look cannot show what the last intent did.
	}
	r.latest = quarantine.Next(quarantine.Situation{
		Look: look, Policy: policy, Mode: r.Mode, MovePods: r.MovePods, Repair: r.Repair, Node: node,
		State: r.latest.State, Memory: r.latest.Memory, Last: r.result, Chance: rand.Float64(),
	})
	r.Publish(r.latest)
	r.result = r.do(ctx, r.latest.Command)
	return r.latest
}

func (r *QuarantineRunner) do(ctx context.Context, intent quarantine.Command) quarantine.Result {
	result := quarantine.Result{Command: intent}
	switch intent.Task {
	case quarantine.Ask:
		result.Survey = r.API.Survey(ctx)
	case quarantine.Taint, quarantine.Keep:
		result.Err = r.API.Taint(ctx, intent)
	case quarantine.Release:
		result.Err = r.API.Release(ctx)
	case quarantine.Move:
		result.Moved, result.Err = r.API.Move(ctx, intent.Pod, intent.Message)
	default:
		return result
	}
	result.Ended = r.Now()
	return result
}
