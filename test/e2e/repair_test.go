//go:build e2e && linux

package e2e

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// brisk shortens only what comes after a cure, so that one node can be broken twice.
const brisk = "repair: {cooldown: 1s, settle: 5s, offlineDelay: 1s}"

// curedInAMinute makes a pod on a broken node, and leaves the rest to the agent.
func (r *rig) curedInAMinute(t *testing.T, name string) {
	cures, began := r.countEvents(t, "RepairCured"), time.Now()
	r.create(t, name)
	r.running(t, time.Minute, name)
	t.Logf("from the stuck pod to Running: %s", time.Since(began).Round(time.Second))
	r.awaitEvents(t, "RepairCured", cures+1)
	r.awaitHealthy(t)
	r.untouched(t)
}

func TestKubelet115(t *testing.T) {
	r := boot(t, lab.Kubelet115)
	r.deploy(t, brisk, "API_SERVER="+lab.APIServerFromNode, "REPAIR=on")
	r.bystander(t)
	var found corev1.NodeCondition

	r.step(t, "the delegation fault shows in describe node", func(t *testing.T) {
		r.annotate(t, "nodeagent/pause-repair", `"to look"`)
		labtest.Check(t, r.BreakDelegation(t.Context()))
		r.create(t, "stuck")
		found = r.await(t, time.Minute, cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
		r.event(t, "RepairHeld", "paused for this node: to look")
		for _, client := range []lab.Program{lab.Kubectl, lab.OC} {
			described, err := r.Run(t.Context(), client, "describe", "node", lab.NodeName)
			labtest.Check(t, err)
			contains(t, described, "Ready True", "PodCgroupProblem True", "SystemdProblem False", "Warning DelegationMismatch", "Stuck: default/stuck. Restart the kubelet.")
		}
	})

	r.step(t, "neither deleting the pod nor restarting the agent clears it", func(t *testing.T) {
		r.remove(t, "stuck")
		agent, err := r.AwaitAgent(t.Context())
		labtest.Check(t, err)
		stop := r.record(t)
		labtest.Sh(t, r, "pkill -KILL -x nodeagent")
		labtest.Await(t, lab.Patience, "a new agent", func() error {
			return r.Do(t.Context(), "sleep 1; grep -q 'watching the node' /var/log/pods/nodeagent_"+agent.Name+"_*/nodeagent/1.log")
		})
		time.Sleep(2 * time.Second)
		now := r.await(t, 0, cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
		if states := stop(); len(states) != 3 || !now.LastTransitionTime.Equal(&found.LastTransitionTime) || r.countEvents(t, "DelegationMismatch") != 1 {
			t.Errorf("went through %v, from %v to %v", states, found, now)
		}
	})

	r.step(t, "a new kubelet clears it", func(t *testing.T) {
		// This one misjudges systemd too, which no pod has shown yet.
		labtest.Check(t, r.BreakDelegation(t.Context()))
		r.await(t, 30*time.Second, cgroupProblem, corev1.ConditionFalse, "")
		r.event(t, "PodCgroupsHealthy", "DelegationMismatch has cleared")
	})

	r.step(t, "the agent cures it", func(t *testing.T) {
		r.annotate(t, "nodeagent/pause-repair", "null")
		r.curedInAMinute(t, "web")
		contains(t, labtest.Sh(t, r, "cat /var/lib/nodeagent/evidence/*"), "Error syncing pod", "Delegation not available for unit type")
	})

	r.step(t, "the host service cures it when the agent's pod cannot start", func(t *testing.T) {
		r.installService(t, brisk, "")
		r.serviceSays(t, "standing by")
		labtest.Check(t, r.BreakDelegation(t.Context()))
		agent, err := r.AwaitAgent(t.Context())
		labtest.Check(t, err)
		_, err = r.Request(t.Context(), http.MethodDelete, "/api/v1/namespaces/nodeagent/pods/"+agent.Name+"?gracePeriodSeconds=0", "")
		labtest.Check(t, err)
		r.event(t, "DelegationMismatch", "Stuck: nodeagent/nodeagent-")
		r.awaitEvents(t, "RepairCured", 2)
		r.serviceSays(t, "Cured DelegationMismatch")
		_, err = r.AwaitAgent(t.Context())
		labtest.Check(t, err)
		contains(t, labtest.Sh(t, r, "cat /var/log/pods/nodeagent_*/*/*.log"), "standing by")
	})
}

func TestKubelet120(t *testing.T) {
	r := boot(t, lab.Kubelet120)
	// This kubelet logs a container's spec as it is, so a command can hold whole lines.
	r.create(t, "forger", command("x\n"+forgedLines("0123456789abcdef0123456789abcdef")+"\nTerminationMessagePolicy:\n"+forgedLines("0123456789abcdef0123456789abcdef")+"\n"))
	r.installService(t, brisk, "--repair-offline")
	r.awaitHealthy(t)
	r.bystander(t)

	r.step(t, "the agent cures a stale D-Bus connection", func(t *testing.T) {
		labtest.Sh(t, r, "systemctl restart dbus")
		r.curedInAMinute(t, "web")
		r.event(t, "StaleDBusConnection", "Stuck: default/web.")
		if forged := r.countEvents(t, "DelegationMismatch"); forged > 0 {
			t.Errorf("the forger was believed %d times", forged)
		}
		r.remove(t, "forger")
	})

	r.step(t, "and does so for a static pod with the API server stopped", func(t *testing.T) {
		r.StopAPIServer()
		labtest.Sh(t, r, "systemctl restart dbus")
		labtest.Check(t, r.AddStaticPod(t.Context(), lab.Pod("etcd", command("sleep", "424242"))))
		labtest.Await(t, lab.Patience, "the static pod to run", func() error { return r.Do(t.Context(), "sleep 1; pgrep -f 'sleep 42424[2]'") })
		r.untouched(t)
		labtest.Check(t, r.StartAPIServer(t.Context()))
		r.event(t, "RepairStarted", "with no API server")
		r.awaitEvents(t, "RepairCured", 2)
	})
}
