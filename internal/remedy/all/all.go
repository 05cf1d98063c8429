// Package all registers every remedy with a runner, for the agent and for the tests that stand in for it.
package all

import (
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/handover"
	"github.com/nodeagent/nodeagent/internal/remedy/move"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
)

// Options hold the remedies' modes, and their ways to the API server and the host.
type Options struct {
	Canary, Quarantine, MovePods remedy.Mode
	CanaryAPI                    canary.API
	WitnessAPI                   witness.API
	QuarantineAPI                QuarantineAPI
	Restart                      restart.Options
	// Config returns the config that is in force. It is called concurrently.
	Config func() *config.Config
}

// A QuarantineAPI serves the taint, and the two remedies that follow it.
type QuarantineAPI interface {
	move.API
	handover.API
}

// NewRunner returns a runner with every remedy that the options call for.
func NewRunner(out remedy.Output, o Options) *remedy.Runner {
	runner := remedy.NewRunner(out)
	o.Restart.Taints = o.Quarantine != remedy.Off
	ladder := restart.New(o.Restart, func() restart.Policy { return o.Config().Repair })
	policy := func() quarantine.Policy { return o.Config().Quarantine }
	taints := quarantine.New(o.Quarantine, o.QuarantineAPI, policy)
	handOver := handover.New(taints, o.QuarantineAPI, func() handover.Policy { return o.Config().HandOver }, ladder.Progress)
	if o.Canary == remedy.On {
		runner.Add(canary.New(o.CanaryAPI, func() canary.Policy { return o.Config().Canary }))
		witnesses := witness.New(o.WitnessAPI)
		witnesses.Wish = handOver.Wish
		runner.Add(witnesses)
		// Other nodes know by this annotation that the agent would answer. The canary puts its answers there.
		out.Annotate(cluster.WitnessAnnotation, "[]")
	} else {
		out.Annotate(cluster.CanaryAnnotation, "")
		out.Annotate(cluster.WitnessAnnotation, "")
		out.Annotate(cluster.PathsAnnotation, "")
	}
	runner.Add(taints, move.New(taints, o.QuarantineAPI, o.MovePods, o.Restart.Mode, policy), handOver)
	if o.Restart.Mode != remedy.Off {
		runner.Add(ladder)
	}
	return runner
}
