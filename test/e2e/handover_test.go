//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const remediationNeeded = "RemediationNeeded"

// TestHandOver has faults that no step cures, in a cluster of three workers, of which one is a stand-in.
// If the lab has medik8s's controller, that runs too.
func TestHandOver(t *testing.T) {
	r := boot(t, lab.Options{Nodes: 2})
	labtest.Check(t, r.AddStandIn(t.Context()))
	r.kubectlOK(t, "label", "node", lab.StandIn+"-full", "node-role.kubernetes.io/control-plane=")
	r.deployLadder(t, ladderConfig, "API_SERVER="+lab.APIServerFromNode)
	picks := r.startRemediator(t)
	r.step(t, "the same fault on both nodes", func(t *testing.T) { r.sharedFaultIsNotHandedOver(t, picks) })
	r.step(t, "a fault of one node", func(t *testing.T) { r.handsOverOnce(t, picks) })
}

// startRemediator returns a wait for the controller to have picked just those nodes.
func (r *rig) startRemediator(t *testing.T) (picks func(t *testing.T, want string)) {
	controller, err := r.StartNodeHealthCheck(t.Context())
	if missing, ok := errors.AsType[*lab.MissingError](err); ok {
		return func(t *testing.T, _ string) { t.Log("no remediator was tried:", missing) }
	}
	labtest.Check(t, err)
	picks = func(t *testing.T, want string) {
		t.Helper()
		labtest.Await(t, 2*time.Minute, "NodeHealthCheck to pick "+want, func() error {
			observed, err := r.Kubectl(t.Context(), "get", "nodehealthcheck", "nodeagent", "--output", "jsonpath={.status.observedNodes}")
			picked, listErr := r.Kubectl(t.Context(), "get", "selfnoderemediations", "--all-namespaces", "--output", "jsonpath={.items[*].metadata.name}")
			if observed != "3" || picked != want || !controller.Running() {
				return errors.Join(err, listErr, fmt.Errorf("it has picked %q of %q workers:\n%s", picked, observed, controller.Log()))
			}
			return nil
		})
		t.Logf("NodeHealthCheck has picked %q", want)
	}
	picks(t, "")
	return picks
}

// recordHandOver notes each status and time of transition that the condition has, until stop is called.
func (r *rig) recordHandOver(t *testing.T) (stop func() []string) {
	var states []string
	end := r.watchNode(t, func(node *corev1.Node) {
		c := cluster.Remediation(node)
		if state := fmt.Sprint(c.Status, " since ", c.LastTransitionTime); states == nil || states[len(states)-1] != state {
			states = append(states, state)
		}
	})
	return func() []string {
		end()
		return states
	}
}

func (r *rig) sharedFaultIsNotHandedOver(t *testing.T, picks func(*testing.T, string)) {
	var faults []*fault
	var records []func() []string
	for _, n := range r.nodes {
		r.on(n).await(t, lab.Patience, remediationNeeded, corev1.ConditionFalse, "NotHandedOver")
		r.on(n).awaitNoCanary(t)
		records = append(records, r.on(n).recordHandOver(t))
	}
	for _, n := range r.nodes {
		faults = append(faults, r.on(n).inject(t, n.RefuseSandboxes))
	}
	for _, n := range r.nodes {
		r.on(n).workloads(t, "shared-"+n.Name, 1)
	}
	for _, n := range r.nodes {
		labtest.Check(t, r.on(n).awaitFinding(t, lab.Patience, "SandboxFailing", standing{shared: true}))
	}
	time.Sleep(2 * time.Minute) // That is four times the delay, and no step comes before it.
	picks(t, "")
	for i, n := range r.nodes {
		if states := records[i](); len(states) != 1 || r.countEvents(t, "RepairStarted")+r.countEvents(t, "Quarantined") > 0 {
			t.Errorf("%s was acted on, or its condition was %q", n.Name, states)
		}
		labtest.Check(t, faults[i].fix())
	}
	for _, n := range r.nodes {
		r.on(n).awaitHealthy(t)
	}
}

func (r *rig) handsOverOnce(t *testing.T, picks func(*testing.T, string)) {
	r.bystander(t)
	r.awaitNoCanary(t)
	fault := r.inject(t, r.RefuseSandboxes)
	r.workloads(t, "stuck", 1)
	handed := r.await(t, 6*time.Minute, remediationNeeded, corev1.ConditionTrue, "CuresExhausted")
	t.Logf("after %s: %s", since(fault.began), handed.Message)
	contains(t, handed.Message, "SandboxFailing", "passes on node2", "Tried: restarting the runtime, then restarting the kubelet.")
	states := r.recordHandOver(t)
	r.untouched(t)
	picks(t, r.Name)
	labtest.Await(t, lab.Patience, "the repair slot to be free", func() error {
		holder, err := r.Kubectl(t.Context(), "get", "lease", "--namespace", lab.AgentNamespace, "repair-0", "--output", "jsonpath={.spec.holderIdentity}")
		if holder != "" {
			return errors.New(holder + " has it")
		}
		return err
	})

	reboot := func(ctx context.Context) {
		_, err := r.Reboot(ctx)
		labtest.Check(t, err)
	}
	reboot(t.Context())
	t.Log(r.event(t, "RebootDidNotCure", "SandboxFailing").Message)
	picks(t, r.Name)
	if all := states(); len(all) != 1 {
		t.Errorf("across a reboot that did not cure, the condition was %q", all)
	}
	r.awaitEvents(t, "RepairStarted", 2)

	labtest.Check(t, r.EndRefusalAtReboot(t.Context()))
	reboot(t.Context())
	rebooted := time.Now()
	r.await(t, lab.Patience, remediationNeeded, corev1.ConditionFalse, "NotHandedOver")
	t.Log("False after the reboot that cures:", since(rebooted))
	r.awaitQuarantine(t, lab.Patience, "")
	picks(t, "")
	r.awaitEvents(t, "CuresExhausted", 1)
}
