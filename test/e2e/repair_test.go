//go:build e2e && linux

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	// patient keeps the cooldown of ten minutes. It allows more attempts, since on a
	// busy machine kubelet 1.15 also loses its race by itself.
	patient = "repair: {settle: 5s, maxAttempts: 12}"
	// brisk lets one node be broken again and again.
	brisk = "repair: {settle: 5s, maxAttempts: 12, cooldown: 1ms, offlineDelay: 1s}"

	cureLimit = 180 * time.Second
)

// cured makes a pod on a broken node, and leaves the rest to the agent.
func (r *rig) cured(t *testing.T, name string) {
	cures, began := r.countEvents(t, "RepairCured"), time.Now()
	r.create(t, name)
	r.running(t, cureLimit, name)
	t.Logf("from the stuck pod to Running: %s", time.Since(began).Round(time.Second))
	r.awaitEvents(t, "RepairCured", cures+1)
	r.awaitHealthy(t)
	r.untouched(t)
}

// forbidFalseHealth fails the test if PodCgroupProblem clears while the pod has no cgroup.
func (r *rig) forbidFalseHealth(t *testing.T, name string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	found := false
	var watch sync.WaitGroup
	watch.Go(func() {
		err := r.WatchNode(ctx, func(node corev1.Node) {
			at := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == cgroupProblem })
			status := node.Status.Conditions[at].Status
			if found = found || status == corev1.ConditionTrue; !found || status != corev1.ConditionFalse {
				return
			}
			pod, err := lab.Get[corev1.Pod](t.Context(), r.Cluster, "/api/v1/namespaces/default/pods/"+name)
			slice := "/sys/fs/cgroup/memory/kubepods.slice/*/*pod" + strings.ReplaceAll(string(pod.UID), "-", "_") + ".slice"
			if err = cmp.Or(err, r.Do(t.Context(), "test -d "+slice)); err != nil {
				t.Errorf("the node reads healthy while %s waits: %v", name, err)
			}
		})
		if !found || !errors.Is(err, context.Canceled) {
			t.Errorf("the watch saw the fault: %v, and ended with %v", found, err)
		}
	})
	return func() {
		cancel()
		watch.Wait()
	}
}

func (r *rig) pauseRepair(t *testing.T, paused bool) {
	labtest.Check(t, r.Annotate(t.Context(), remedy.PauseAnnotation, map[bool]string{true: "to look"}[paused]))
}

func (r *rig) deployOnKubelet115(t *testing.T) {
	r.deploy(t, patient, "API_SERVER="+lab.APIServerFromNode, "REPAIR=on", "CANARY=on")
}

func TestKubelet115(t *testing.T) {
	r := boot(t, lab.Options{Kind: lab.Kubelet115})
	r.buildDeb(t)
	r.deployOnKubelet115(t)
	r.step(t, "the canary finds it before any user's pod", r.canaryCuresDelegation)

	r.pauseRepair(t, true)
	labtest.Check(t, r.MakeDeploy(t.Context(), "API_SERVER="+lab.APIServerFromNode, "REPAIR=on"))
	r.kubectlOK(t, "rollout", "status", "--namespace", lab.AgentNamespace, "daemonset/nodeagent", "--timeout", lab.Patience.String())
	labtest.Check(t, r.Configure(t.Context(), patient))
	// No event, attempt or evidence of the first cure may pass for one of the next.
	r.kubectlOK(t, "delete", "--raw", "/api/v1/namespaces/default/events")
	labtest.Sh(t, r, "rm -r /var/lib/nodeagent/repair.json /var/lib/nodeagent/evidence")
	r.awaitHealthy(t)
	r.bystander(t)
	var found corev1.NodeCondition

	r.step(t, "the delegation fault shows in describe node", func(t *testing.T) {
		labtest.Check(t, r.BreakDelegation(t.Context(), 1))
		r.create(t, "stuck")
		found = r.await(t, lab.Patience, cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
		r.event(t, "RepairHeld", "paused for this node: to look")
		for _, client := range []lab.Program{lab.Kubectl, lab.OC} {
			described, err := r.Run(t.Context(), client, "describe", "node", lab.NodeName)
			labtest.Check(t, err)
			contains(t, described, "Ready True", "PodCgroupProblem True", "SystemdProblem False",
				"Warning DelegationMismatch", "Stuck: default/stuck. Restart the kubelet.")
		}
	})

	r.step(t, "neither deleting the pod nor restarting the agent clears it", func(t *testing.T) {
		r.remove(t, "stuck")
		agent, err := r.AwaitAgent(t.Context())
		labtest.Check(t, err)
		stop := r.recordStates(t)
		labtest.Sh(t, r, "pkill -KILL "+lab.AgentProcess)
		labtest.Await(t, lab.Patience, "a new agent", func() error {
			return r.Do(t.Context(), "sleep 1; grep -q 'watching the node' /var/log/pods/nodeagent_"+agent.Name+"_*/nodeagent/1.log")
		})
		time.Sleep(2 * time.Second)
		now := r.await(t, 0, cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
		if states := stop(); len(states) != 3 || !now.LastTransitionTime.Equal(&found.LastTransitionTime) || r.countEvents(t, "DelegationMismatch") != 1 {
			t.Errorf("went through %v, from %v to %v", states, found, now)
		}
	})

	r.step(t, "an edit that waits in the kubelet's config holds the DaemonSet's restart", func(t *testing.T) {
		kubelet, restarts, began := r.kubeletRun(t), r.countEvents(t, "RepairStarted"), time.Now()
		labtest.Sh(t, r, "sed -i '$a maxPods: 100' /var/lib/kubelet/config.yaml")
		r.create(t, "held")
		r.pauseRepair(t, false)
		r.event(t, "RepairHeld", "(ConfigChanged): /var/lib/kubelet/config.yaml has changed since the kubelet started")
		t.Logf("held after %s", since(began))
		r.pauseRepair(t, true)
		r.remove(t, "held")
		if r.kubeletRun(t) != kubelet || r.countEvents(t, "RepairStarted") != restarts {
			t.Error("the kubelet was restarted")
		}
	})

	// The new kubelet runs with the edited config, so the edit no longer holds a restart.
	r.step(t, "a new kubelet clears it", func(t *testing.T) {
		// The new kubelet misjudges systemd too, though no pod has shown that yet. So will the one after it.
		labtest.Check(t, r.BreakDelegation(t.Context(), 2))
		r.await(t, lab.Patience, cgroupProblem, corev1.ConditionFalse, "")
		r.event(t, "PodCgroupsHealthy", "DelegationMismatch has cleared")
	})

	r.step(t, "the agent cures it, though the first restart meets it again", func(t *testing.T) {
		r.pauseRepair(t, false)
		defer r.forbidFalseHealth(t, "web")()
		r.cured(t, "web")
		r.event(t, "RepairFailed", "the new kubelet has the same fault")
		t.Logf("it took %d restarts", r.countEvents(t, "RepairStarted"))
		contains(t, labtest.Sh(t, r, "cat /var/lib/nodeagent/evidence/*"), "Error syncing pod", "Delegation not available for unit type")
	})

	r.step(t, "the host service cures it when the agent's pod cannot start", func(t *testing.T) {
		r.installService(t, brisk, "")
		r.serviceSays(t, "standing by")
		labtest.Check(t, r.BreakDelegation(t.Context(), 1))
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

func (r *rig) label(t *testing.T, key, jsonValue string) {
	patch := fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, key, jsonValue)
	_, err := r.Request(t.Context(), http.MethodPatch, r.NodePath(), patch)
	labtest.Check(t, err)
}

// otherNode returns the slots as the host service of a second node has them.
func (r *rig) otherNode(t *testing.T) *slots.Repair {
	token, err := r.Token(t.Context(), lab.AgentNamespace, "nodeagent-host")
	labtest.Check(t, err)
	client, err := kube.NewClient(r.RESTConfig(token), "node2")
	labtest.Check(t, err)
	return slots.NewRepair(client, lab.AgentNamespace)
}

func TestKubelet120(t *testing.T) {
	r := boot(t, lab.Options{Kind: lab.Kubelet120})
	r.buildDeb(t)
	// This kubelet logs a container's spec as it is, so a command can hold whole lines.
	forged := forgedLines("0123456789abcdef0123456789abcdef")
	r.create(t, "forger", lab.Command("x\n"+forged+"\nTerminationMessagePolicy:\n"+forged+"\n"))
	r.label(t, "disk", `"fast"`)
	r.installService(t, brisk, "--repair-offline")
	r.awaitHealthy(t)
	r.bystander(t)

	r.step(t, "the agent cures a stale D-Bus connection", func(t *testing.T) {
		labtest.Sh(t, r, "systemctl restart dbus")
		r.cured(t, "web")
		r.event(t, "StaleDBusConnection", "Stuck: default/web.")
		if forged := r.countEvents(t, "DelegationMismatch"); forged > 0 {
			t.Errorf("the forger was believed %d times", forged)
		}
		r.remove(t, "forger")
	})

	r.step(t, "a restart that rejects a running pod stops the fleet", func(t *testing.T) {
		r.create(t, "picky", lab.Command("sleep", "555555"), func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"disk": "fast"} })
		r.running(t, lab.Patience, "picky")
		r.label(t, "disk", "null")
		labtest.Sh(t, r, "systemctl restart dbus")
		r.create(t, "late")
		contains(t, r.event(t, "RepairFailed", "rejected running pods: default/picky").Message, "The node keeps its repair slot")
		r.running(t, lab.Patience, "late")
		r.awaitHealthy(t)

		other := r.otherNode(t)
		if hold := restart.SlotHold(other.Take(t.Context(), 1, false)); hold == nil || hold.Code != restart.NoSlot {
			t.Fatalf("another node's attempt got %+v", hold)
		}

		// A person looks into it, and lets repairs go on.
		r.remove(t, "picky")
		labtest.Await(t, lab.Patience, "the rejected pod to end", func() error { return r.Do(t.Context(), "sleep 1; ! pgrep -f 'sleep 55555[5]'") })
		labtest.Sh(t, r, "rm /var/lib/nodeagent/repair.json")
		_, err := r.Kubectl(t.Context(), "delete", "lease", "--namespace", lab.AgentNamespace, "repair-0")
		labtest.Check(t, errors.Join(err, other.Peek(t.Context(), 1, false)))
	})

	r.step(t, "the agent cures a static pod with the API server stopped", func(t *testing.T) {
		r.StopAPIServer()
		labtest.Sh(t, r, "systemctl restart dbus")
		labtest.Check(t, r.AddStaticPod(t.Context(), lab.Pod("etcd", lab.Command("sleep", "424242"))))
		labtest.Await(t, lab.Patience, "the static pod to run", func() error { return r.Do(t.Context(), "sleep 1; pgrep -f 'sleep 42424[2]'") })
		r.untouched(t)
		labtest.Check(t, r.StartAPIServer(t.Context()))
		r.event(t, "RepairStarted", "with no API server")
		r.awaitEvents(t, "RepairCured", 2)
	})
}
