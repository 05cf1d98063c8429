//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/test/lab"
)

// A standing is how a node with a finding stands.
type standing struct{ shared, tainted bool }

func (r *rig) awaitFinding(t *testing.T, limit time.Duration, reason string, want standing) error {
	return lab.Await(t.Context(), limit, fmt.Sprintf("%s to have %s with %+v", r.Name, reason, want), func() error {
		node, err := r.GetNode(t.Context())
		records := cluster.Records(&node)
		at := slices.IndexFunc(records, func(record evidence.Record) bool { return string(record.Reason) == reason })
		if at < 0 {
			return errors.Join(err, fmt.Errorf("its findings are %+v", records))
		}
		if got := (standing{records[at].Shared, cluster.QuarantineTaint(&node) != nil}); got != want {
			return fmt.Errorf("it has %+v: %s", got, records[at].Detail)
		}
		return nil
	})
}

// watchNode shows see each version of the node, until stop is called.
func (r *rig) watchNode(t *testing.T, see func(*corev1.Node)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var watch sync.WaitGroup
	watch.Go(func() {
		if err := r.WatchNode(ctx, func(node corev1.Node) { see(&node) }); ctx.Err() == nil {
			t.Errorf("the watch of the node broke: %v", err)
		}
	})
	t.Cleanup(watch.Wait)
	return func() {
		cancel()
		watch.Wait()
	}
}

// recordTaint notes whether the node has the agent's taint at any time until stop is called.
func (r *rig) recordTaint(t *testing.T) (stop func() bool) {
	tainted := false
	end := r.watchNode(t, func(node *corev1.Node) { tainted = tainted || cluster.QuarantineTaint(node) != nil })
	return func() bool {
		end()
		return tainted
	}
}

// recordBlame notes a finding that is not shared, if the node has one at any time until stop is called.
func (r *rig) recordBlame(t *testing.T) (stop func() string) {
	blame := ""
	end := r.watchNode(t, func(node *corev1.Node) {
		for _, record := range cluster.Records(node) {
			if !record.Shared && record.Condition != podProblem {
				blame = string(record.Reason) + ": " + record.Detail
			}
		}
	})
	return func() string {
		end()
		return blame
	}
}
