//go:build linux

package agent

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// A turn is a look, with the config that was then in force.
type turn struct {
	restart.Look
	canary engine.CanaryState
	config config.Config
}

// A worker plans and carries out one kind of action. Each runs apart, so that the
// node is still watched, and still fenced, while a restart is awaited.
type worker struct {
	turns chan turn
	busy  atomic.Bool
}

// A step takes one turn. It reports whether it changed anything, which calls for
// a look at once, and whether it is busy, which calls for quick ones.
type step func(context.Context, turn) (acted, busy bool)

func (a *Agent) startWorker(ctx context.Context, running *sync.WaitGroup, take step) {
	w := &worker{turns: make(chan turn, 1)}
	a.workers = append(a.workers, w)
	running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case t := <-w.turns:
				acted, busy := take(ctx, t)
				if wasBusy := w.busy.Swap(busy); acted || busy && !wasBusy {
					a.nudge()
				}
			}
		}
	})
}

// act hands the latest look to every worker. It reports whether any is busy.
func (a *Agent) act(t turn) (busy bool) {
	for _, w := range a.workers {
		select {
		case <-w.turns: // Only the latest is of use.
		default:
		}
		w.turns <- t
		busy = busy || w.busy.Load()
	}
	return busy
}
