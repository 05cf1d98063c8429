//go:build linux

package agent

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/source"
)

const (
	// ongoingEvery is how often an incident with no news is written, so that a reader can tell how long it lasted if its node goes.
	ongoingEvery = 30 * time.Minute
	// ageEvery is how often a node that has records drops the old ones.
	ageEvery = 24 * time.Hour
	// sweepEvery is how often the whole fleet sweeps, on average.
	sweepEvery = time.Hour
)

// A historian writes the node's history. Its callers only change its memory, so a write that fails or hangs holds up nothing.
// A nil historian keeps none.
type historian struct {
	store records.Store
	log   *zap.Logger
	// report tells the metrics whether the last write worked.
	report func(up bool)
	wake   chan struct{}

	mu      sync.Mutex
	journal history.Journal
}

func (h *historian) change(change func(*history.Journal)) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if change(&h.journal); h.journal.HasNews() {
		source.Signal(h.wake)
	}
}

// observe gives the history a tick. node is nil until the last agent's findings have been taken over.
func (a *Agent) observe(t *remedy.Tick, node *corev1.Node) {
	a.historian.change(func(journal *history.Journal) {
		facts := history.Node{Name: a.NodeName, Modes: a.modes(t.Pool)}
		if node != nil {
			facts.UID, facts.Boot, facts.Zone = string(node.UID), node.Status.NodeInfo.BootID, node.Labels[corev1.LabelTopologyZone]
			facts.Pool = cmp.Or(t.Pool.Name, cluster.PoolOf(node))
		}
		journal.Observe(&t.Evidence, &t.Diagnosis, facts)
	})
}

// run writes until ctx ends, and then tries once to write what is left. While there is always
// more to write, or writes fail, the pause between them doubles. A healthy node reads once, and never writes.
func (h *historian) run(ctx context.Context) {
	dirty, failure := true, ""
	defer func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		if h.change(func(j *history.Journal) { dirty = dirty || j.HasNews() || j.Ongoing() }); dirty {
			_, _ = h.write(last)
		}
	}()
	for inARow := 0; ctx.Err() == nil; inARow++ {
		next, err := h.write(ctx)
		limit := 20 * time.Second
		if dirty = err != nil; dirty && ctx.Err() == nil {
			if limit, next = 5*time.Minute, time.Nanosecond; err.Error() != failure {
				h.log.Warn("cannot keep the history, and will keep trying", zap.Error(err))
			}
			failure = err.Error()
		}
		h.report(!dirty)
		pause := remedy.Doubled(time.Second, inARow, limit)
		reach.Pause(ctx, pause+rand.N(pause/2))
		var due <-chan time.Time
		if next > 0 {
			due = time.After(next)
		}
		idleSince := time.Now()
		select {
		case <-ctx.Done():
		case <-due:
		case <-h.wake:
		}
		if time.Since(idleSince) > pause {
			inARow = -1
		}
	}
}

// write returns when the next write is due with no news, or zero for never.
func (h *historian) write(ctx context.Context) (next time.Duration, err error) {
	now := time.Now()
	left, err := h.store.Update(ctx, func(stored history.Stored) (merged history.Stored) {
		h.change(func(j *history.Journal) { merged = j.Merge(stored, now) })
		return merged
	})
	if err != nil {
		return 0, err
	}
	h.change(func(j *history.Journal) {
		if j.Saved(now); j.Ongoing() {
			next = ongoingEvery
		} else if left {
			next = ageEvery
		}
	})
	return next, nil
}

// sweep deletes the expired histories of nodes that have gone. Each agent does so seldom, and the more seldom the larger the fleet.
func (h *historian) sweep(ctx context.Context) {
	const assumedSize = 500
	var size int
	for turn := 0; ; turn++ {
		if reach.Pause(ctx, sweepEvery/2+rand.N(sweepEvery)); ctx.Err() != nil {
			return
		}
		if turn%24 == 0 {
			size, _ = fleet.Size(ctx, h.store.Client, h.store.Namespace)
		}
		if rand.N(cmp.Or(size, assumedSize)) > 0 {
			continue
		}
		if err := h.store.Sweep(ctx); err != nil && ctx.Err() == nil {
			h.log.Warn("cannot delete the expired histories of other nodes", zap.Error(err))
		}
	}
}
