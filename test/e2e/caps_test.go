//go:build e2e && linux

package e2e

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// capsConfig lets the fleet taint both nodes, so that only a pool's cap or a zone's can hold the second back.
const capsConfig = `{quarantine: {maxNodes: 3, maxNodesPer: [{label: zone, maxNodes: 1}], probation: 1m},
	repair: {actions: [restart-runtime], settle: 5s, stepGrace: 20s}, handOver: {after: 20s}, pools: [
		{name: trial, selector: pool=trial, maxNodes: 1, quarantine: dry-run, repair: "off", handOver: "off"},
		{name: small, selector: pool=small, maxNodes: 1, repair: "off", handOver: "off"},
		{name: large, selector: pool=large, repair: "off", handOver: "off"}]}`

// TestCapsAndAlerts has two sick nodes beside a stand-in, and a real Prometheus with the shipped rules.
func TestCapsAndAlerts(t *testing.T) {
	r := boot(t, lab.Options{Nodes: 2})
	labtest.Check(t, r.AddStandIn(t.Context()))
	labtest.Check(t, r.NodeNamed(lab.StandIn).Cordon(t.Context(), false))
	label := func(t *testing.T, labels ...string) {
		r.kubectlOK(t, append([]string{"label", "--overwrite", "nodes", "--all"}, labels...)...)
	}
	label(t, "pool=trial")
	r.deploy(t, capsConfig, append(lab.EveryAction(), "API_SERVER="+lab.APIServerFromNode)...)
	second, alerts := r.on(r.nodes[1]), r.startPrometheus(t)
	r.awaitNoCanary(t)
	first := r.inject(t, r.FillRun)

	r.step(t, "a dry run meets its pool's cap", func(t *testing.T) {
		tainted := r.recordTaint(t)
		r.event(t, "QuarantineDryRun", "Would taint the node for FilesystemFull")
		second.isHeldBy(t, "the cap of 1 node for the pool trial is reached, by "+r.Name)
		if fired := alerts.fired(t, r.Name); tainted() || len(fired) > 0 {
			t.Errorf("the dry run has tainted the node, or raised %q", fired)
		}
	})
	r.step(t, "a pool's cap", func(t *testing.T) {
		label(t, "pool=small")
		labtest.Check(t, r.awaitFinding(t, lab.Patience, "FilesystemFull", standing{tainted: true}))
		second.isHeldBy(t, "the cap of 1 node for the pool small is reached, by "+r.Name)
	})
	r.step(t, "a zone's cap, and the slot passes on", func(t *testing.T) {
		label(t, "pool=large", "zone=a")
		tainted, fault := second.recordTaint(t), second.inject(t, second.LimitCgroups)
		r.event(t, "QuarantineHeld", "the cap of 1 node for zone=a is reached, by "+r.Name)
		if tainted() {
			t.Error("the zone has two tainted nodes")
		}
		labtest.Check(t, first.fix())
		labtest.Check(t, second.awaitFinding(t, 2*lab.Patience, "CgroupLimitReached", standing{tainted: true}))
		labtest.Check(t, fault.fix())
		r.awaitQuarantine(t, lab.Patience, "")
		second.awaitHealthy(t)
	})
	r.step(t, "a fault that nothing cures raises the alert of each action", func(t *testing.T) {
		label(t, "pool-", "zone-")
		r.awaitNoCanary(t)
		r.inject(t, r.RefuseSandboxes)
		r.scheduleHere(t, "shop")
		r.await(t, 2*lab.Patience, remediationNeeded, corev1.ConditionTrue, "CuresExhausted")
		alerts.await(t, r.Name, "NodeAgentMovedPods", "NodeAgentRepairStarted", "NodeAgentTainted", "NodeHandedOver")
		if fired := alerts.fired(t, second.Name); len(fired) != 1 || fired[0] != "NodeAgentTainted" {
			t.Errorf("%s was only tainted, and has raised %q", second.Name, fired)
		}
	})
}

// isHeldBy gives the node a fault until its taint is seen to be held back in those words.
func (r *rig) isHeldBy(t *testing.T, words string) {
	tainted, fault := r.recordTaint(t), r.inject(t, r.LimitCgroups)
	labtest.Await(t, lab.Patience, "status to say "+words, func() error {
		printed, _, err := r.RunAgent(t.Context(), "status", r.Name)
		if err == nil && !strings.Contains(strings.Join(strings.Fields(printed), " "), words) {
			return errors.New(printed)
		}
		return err
	})
	labtest.Check(t, fault.fix())
	if r.awaitHealthy(t); tainted() {
		t.Error("the node was tainted beyond the cap")
	}
}
