//go:build e2e && linux

package e2e

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// TestCRIO checks what a recording cannot: what the agent's actions do to a node with CRI-O. It skips without CRI-O.
func TestCRIO(t *testing.T) {
	r := twoNodes(t, lab.CRIO)
	r.bystander(t)
	r.step(t, "the node is like OpenShift's, and check finds it well", r.likeOpenShift)
	r.step(t, "a frozen CRI-O is restarted before its watchdog acts", r.frozenRuntimeIsCured)
	r.awaitQuarantine(t, lab.Patience, "")
	r.hangDevicePlugin(t)
	r.step(t, "a stalled kubelet is restarted", r.stallIsCured)
	r.awaitQuarantine(t, lab.Patience, "")
	if deaths := r.countEvents(t, "RuntimeDied"); deaths > 0 {
		t.Errorf("the agent took its own restarts for %d deaths", deaths)
	}
	r.step(t, "a kill by the watchdog gives an event", r.watchdogKills)
	r.step(t, "analyze reads a reserved name from CRI-O's log", r.reservedNameIsLogged)
}

func (r *rig) likeOpenShift(t *testing.T) {
	contains(t, labtest.Sh(t, r, `crio --version; systemctl show crio --property WatchdogUSec; systemctl is-active dbus-broker
		stat --file-system --format %T /sys/fs/cgroup; ls -d /sys/fs/cgroup/kubepods.slice/*/*/crio-conmon-*.scope /run/crun/*/status`),
		"1.34.", "WatchdogUSec=1min", "cgroup2fs")
	agent, err := r.AwaitAgent(t.Context())
	labtest.Check(t, err)
	contains(t, r.kubectlOK(t, "exec", "--namespace", lab.AgentNamespace, agent.Name, "--", "nodeagent", "check"),
		"PodCgroupProblem ok", "SystemdProblem ok", "KubeletSyncProblem ok")
}

func (r *rig) watchdogKills(t *testing.T) {
	r.pauseRepair(t, true) // The agent could otherwise win the race with the watchdog.
	kubelet := r.kubeletRun(t)
	r.inject(t, func(ctx context.Context) (lab.Fix, error) { return r.FreezeCRIOAgain(ctx, 1) })
	t.Log(r.event(t, "RuntimeDied", "systemd's watchdog killed it").Message)
	r.allRunning(t, r.workloads(t, "afterwards", 1))
	r.await(t, lab.Patience, syncProblem, corev1.ConditionFalse, "")
	if r.kubeletRun(t) == kubelet {
		t.Error("the kubelet was not restarted with CRI-O")
	}
	r.untouched(t)
}

// reservedNameIsLogged restarts the kubelet, which then asks for the name again without its wait of two minutes.
func (r *rig) reservedNameIsLogged(t *testing.T) {
	logged := func(pattern string) (lines string) {
		labtest.Await(t, lab.Patience, "CRI-O to log "+pattern, func() (err error) {
			lines, err = r.Sh(t.Context(), "sleep 1; journalctl --quiet --unit crio --grep '"+pattern+"'")
			return err
		})
		return lines
	}
	r.inject(t, r.HoldContainerNames)
	r.workloads(t, "reserved", 1)
	logged("Creating container: default/reserved-a")
	labtest.Sh(t, r, "systemctl restart kubelet")
	line := logged("reserved-a.* not yet finished")
	t.Log(line)
	analyze := exec.CommandContext(t.Context(), "go", "run", "../../cmd/nodeagent", "analyze", "--output", "json", "-")
	analyze.Stdin = strings.NewReader(line)
	report, _ := analyze.CombinedOutput() // One line gives no verdict, which is exit code 2.
	contains(t, string(report), "ContainerNameReserved")
}
