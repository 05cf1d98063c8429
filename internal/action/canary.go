package action

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy/canary"
)

// CanaryAPI is the API server, as far as the canary needs it.
type CanaryAPI interface {
	Create(context.Context) (uid string, err error)
	Delete(ctx context.Context, uid string, force bool) error
	FleetSize(context.Context) (int, error)
}

// A CanaryRunner makes and removes one node's canaries. It is not for concurrent use.
type CanaryRunner struct {
	api       CanaryAPI
	place     float64
	fleetSize int
	sizeRead  time.Time
	memory    canary.Memory
	result    canary.Result
}

// NewCanaryRunner draws the node's turn among the fleet.
func NewCanaryRunner(api CanaryAPI) *CanaryRunner {
	return &CanaryRunner{api: api, place: rand.Float64()}
}

// Step completes the situation with what it remembers, makes the plan and carries out its intent.
func (r *CanaryRunner) Step(ctx context.Context, s canary.Situation) canary.Plan {
	// A DaemonSet that has only just been made does not know its size yet.
	if age := time.Since(r.sizeRead); age > 6*time.Hour || r.fleetSize == 0 && age > 10*time.Minute {
		r.fleetSize, _ = r.api.FleetSize(ctx) // The plan has a default for a size that is not known.
		r.sizeRead = time.Now()
	}
	s.FleetSize, s.Place, s.Memory, s.Last = r.fleetSize, r.place, r.memory, r.result
	next := canary.Next(s)
	r.memory, r.result = next.Memory, canary.Result{Intent: next.Intent}
	switch task := next.Intent.Task; task {
	case canary.Create:
		r.result.UID, r.result.Err = r.api.Create(ctx)
	case canary.Delete, canary.ForceDelete:
		r.result.Err = r.api.Delete(ctx, next.Intent.UID, task == canary.ForceDelete)
	}
	return next
}

// Err is why the last request failed, if it did.
func (r *CanaryRunner) Err() error { return r.result.Err }
