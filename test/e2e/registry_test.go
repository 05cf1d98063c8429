//go:build e2e && linux

package e2e

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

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
		labtest.Check(t, one.awaitFinding(t, 90*time.Second-time.Since(began), pullsStuck, standing{tainted: true}))
		t.Log("tainted after", since(began))
		if alarms := otherAlarms(); len(alarms) > 0 {
			t.Errorf("the healthy node's agent raised %q", alarms)
		}
	})
	one.step(t, "when neither can, the fault is the cluster's", func(t *testing.T) {
		began := cutOff(t, two)
		for _, r := range []*rig{two, one} {
			labtest.Check(t, r.awaitFinding(t, lab.Patience, pullsStuck, standing{shared: true}))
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
