//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const pullsStuck = "ImagePullsStuck"

func TestRegistry(t *testing.T) {
	one := boot(t, lab.Options{Nodes: 2})
	two := one.on(one.nodes[1])
	program, err := lab.BuildAgent(t.Context(), t.TempDir())
	labtest.Check(t, err)
	labtest.Check(t, lab.DeployPulled(t.Context(), one.nodes, lab.BothRestarts, append(lab.EveryAction(), "API_SERVER="+lab.APIServerFromNode)...))
	for _, r := range []*rig{one, two} {
		r.awaitHealthy(t)
		agent, err := r.AwaitAgent(t.Context())
		labtest.Check(t, err)
		contains(t, agent.Status.ContainerStatuses[0].ImageID, lab.ImageRegistry+"/nodeagent@sha256:")
	}
	twoWasTainted := two.recordTaint(t)

	var fixes []lab.Fix
	cutOff := func(t *testing.T, r *rig) time.Time {
		fix, err := r.CutOffRegistry(t.Context())
		labtest.Check(t, err)
		fixes = append(fixes, fix)
		began := time.Now()
		// They are bare pods, so they stay on a node that is tainted.
		for _, name := range unrelated("puller-"+string(rune('a'+len(fixes))), faults.EnoughWorkloads) {
			r.create(t, name, lab.PullAlways)
		}
		return began
	}

	one.step(t, "a node that alone cannot reach the registry is tainted", func(t *testing.T) {
		otherAlarms := two.recordAlarms(t)
		began := cutOff(t, one)
		one.await(t, 90*time.Second, syncProblem, corev1.ConditionTrue, pullsStuck)
		t.Log("named after", since(began))
		one.awaitPullFinding(t, 90*time.Second-time.Since(began), pullFinding{tainted: true})
		t.Log("tainted after", since(began))
		if alarms := otherAlarms(); len(alarms) > 0 {
			t.Errorf("the healthy node's agent raised %q", alarms)
		}
	})
	one.step(t, "when neither can, the fault is the cluster's", func(t *testing.T) {
		began := cutOff(t, two)
		for _, r := range []*rig{two, one} {
			r.awaitPullFinding(t, lab.Patience, pullFinding{shared: true})
			t.Log(r.Name, "has a shared finding and no taint after", since(began))
		}
		// The exit code is not zero when status has a problem to tell of.
		status := exec.CommandContext(t.Context(), "sh", "-c", `"$@" || true`, "sh", program, "status", "--kubeconfig", one.Kubeconfig)
		printed, err := one.lab.Output(status)
		labtest.Check(t, err)
		contains(t, printed, "The cluster: "+pullsStuck, "node1, node2")
		if strings.Contains(printed, "Node node") {
			t.Errorf("status blames a node:\n%s", printed)
		}
	})
	one.step(t, "both clear when the registry is back", func(t *testing.T) {
		oneWasTainted := one.recordTaint(t)
		for _, fix := range fixes {
			labtest.Check(t, fix(t.Context()))
		}
		fixed := time.Now()
		for _, r := range []*rig{one, two} {
			r.await(t, time.Minute-time.Since(fixed), syncProblem, corev1.ConditionFalse, "")
			t.Log(r.Name, "is clear after", since(fixed))
		}
		if oneWasTainted() {
			t.Error("node1 was tainted again")
		}
	})
	if twoWasTainted() {
		t.Error("node2 was tainted")
	}
}

// A pullFinding is how a node with ImagePullsStuck stands.
type pullFinding struct{ shared, tainted bool }

func (r *rig) awaitPullFinding(t *testing.T, limit time.Duration, want pullFinding) {
	t.Helper()
	labtest.Await(t, limit, fmt.Sprintf("%s to have %s with %+v", r.Name, pullsStuck, want), func() error {
		node, err := r.GetNode(t.Context())
		records := cluster.Records(&node)
		at := slices.IndexFunc(records, func(record evidence.Record) bool { return record.Reason == pullsStuck })
		if at < 0 {
			return errors.Join(err, fmt.Errorf("its findings are %+v", records))
		}
		if got := (pullFinding{records[at].Shared, cluster.QuarantineTaint(&node) != nil}); got != want {
			return fmt.Errorf("it has %+v: %s", got, records[at].Detail)
		}
		return nil
	})
}

// recordTaint notes whether the node has the agent's taint at any time until stop is called.
func (r *rig) recordTaint(t *testing.T) (stop func() bool) {
	ctx, cancel := context.WithCancel(t.Context())
	var tainted atomic.Bool
	var watch sync.WaitGroup
	watch.Go(func() {
		err := r.WatchNode(ctx, func(node corev1.Node) {
			if cluster.QuarantineTaint(&node) != nil {
				tainted.Store(true)
			}
		})
		if ctx.Err() == nil {
			t.Errorf("the watch of the node broke: %v", err)
		}
	})
	t.Cleanup(watch.Wait)
	return func() bool {
		cancel()
		watch.Wait()
		return tainted.Load()
	}
}
