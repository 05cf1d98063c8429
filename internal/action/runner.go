// Package action carries out the intents of package plan, one at a time and off
// the agent's loop. It decides nothing: what it did goes into the next plan.
package action

import (
	"context"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// A Host is the node, as far as an action touches it.
type Host interface {
	Now() restart.Moment
	Risks(context.Context, restart.Unit) restart.Risks
	BusyPods() []string
	RecentLog(context.Context, restart.Unit) []string
	// Restart fails as systemd.Client's TryRestart does.
	Restart(ctx context.Context, unit string) error
	// Quit is Restart for a kubelet that is to log its stacks as it ends.
	Quit(ctx context.Context, unit string) error
	// DumpStacks asks the runtime for its stacks, and waits a few seconds at most.
	DumpStacks(context.Context, restart.Unit) (stacks, whyNone string)
	LoggedStacks(ctx context.Context, unit restart.Unit, since time.Time) string
}

// A Fleet is the API server, as far as an action needs it.
type Fleet interface {
	// Cached is from the watches. It reports false if they are not working.
	Cached() (remedy.Cluster, bool)
	Read(context.Context) remedy.Cluster
	// Peek and Take return a *restart.NoSlotError if the node could have no slot.
	Peek(ctx context.Context, slots int, controlPlane bool) error
	Take(ctx context.Context, slots int, controlPlane bool) error
	// Mark makes the slot outlast this agent. Drop gives up one that Take took
	// and that was not marked before; Free gives up any.
	Mark(ctx context.Context, hold time.Duration, reason catalog.Reason) error
	Drop(context.Context) error
	Free(ctx context.Context, slots int) error
}

// A Runner acts on one node. It is not for concurrent use.
type Runner struct {
	Mode     remedy.Mode
	Offline  bool
	StateDir string
	Host     Host
	Fleet    Fleet
	Tell     func(remedy.Event)

	latest restart.Plan
	result restart.Result
	// log is what Prepare read, for Restart to save.
	log []string
}

// Step makes the plan for a look, carries out its intent, which can take
// minutes, and returns it. After an intent, the next look should come at once.
func (r *Runner) Step(ctx context.Context, look restart.Look) restart.Plan {
	if look.Evidence.Now.Before(r.result.Ended) {
		return r.latest // The look cannot show what the last intent did.
	}
	s := r.situation(look)
	s.Cluster, s.ClusterKnown = r.Fleet.Cached()
	if !look.Evidence.Pods.Known {
		s.BusyPods = r.Host.BusyPods()
	}
	next := restart.Next(s)
	if !reflect.DeepEqual(next.State, s.State) {
		// Nothing may be done or told that is not on disk.
		if s.StateErr = saveState(r.StateDir, next.State); s.StateErr != nil {
			next = restart.Next(s)
		}
	}
	for _, news := range next.News {
		r.Tell(news)
	}
	r.latest, r.result = next, r.do(ctx, next.Intent, look)
	return next
}

// Preview says what an agent with repair on would do now, and changes nothing.
// It returns nil where nothing calls for an action.
func (r *Runner) Preview(ctx context.Context, look restart.Look) *restart.DryRunResult {
	s := r.situation(look)
	_, ask := restart.Preview(s)
	s.Last = r.do(ctx, ask, look)
	result, _ := restart.Preview(s)
	return result
}

// situation reads the state anew each time, since a person may delete it.
func (r *Runner) situation(look restart.Look) restart.Situation {
	s := restart.Situation{Look: look, Mode: r.Mode, Offline: r.Offline, Memory: r.latest.Memory, Last: r.result, Chance: rand.Float64()}
	now, lookAge := r.Host.Now(), time.Since(look.Evidence.Now)
	s.Now = restart.Moment{Time: now.Time.Add(-lookAge), Boot: now.Boot, Uptime: now.Uptime - lookAge}
	s.State, s.StateErr = loadState(r.StateDir)
	return s
}
