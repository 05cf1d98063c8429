//go:build e2e && linux

package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// jumpy makes the agent quicker to blame the node than it is by default.
const jumpy = "thresholds: {sandboxGrace: 15s, logGrace: 15s, podRestarts: 2}"

func TestKubelet134(t *testing.T) {
	r := boot(t, lab.Options{})
	r.buildDeb(t)
	labtest.Check(t, r.RouteServiceIP(t.Context()))
	r.deploy(t, jumpy, "REPAIR=on", "WITH=confinement")

	r.step(t, "no workload raises an alarm", r.noFalseAlarm)
	kubelet := r.kubeletRun(t)

	r.step(t, "a cgroup limit", func(t *testing.T) {
		limit := r.inject(t, r.LimitCgroups)
		r.create(t, "limited")
		got := r.await(t, time.Minute, cgroupProblem, corev1.ConditionTrue, "CgroupLimitReached")
		contains(t, got.Message, "cgroup.max.descendants of /kubepods.slice is 3")
		labtest.Check(t, limit.fix())
		r.running(t, lab.Patience, "limited")
		r.awaitHealthy(t)
	})

	r.step(t, "a frozen bus", func(t *testing.T) {
		labtest.Sh(t, r, "systemctl kill --signal STOP dbus.service")
		began := time.Now()
		r.create(t, "frozen")
		r.await(t, time.Minute, systemdProblem, corev1.ConditionTrue, "DBusUnresponsive")
		t.Logf("DBusUnresponsive after %s", time.Since(began).Round(time.Second))
		got := r.await(t, time.Minute-time.Since(began), cgroupProblem, corev1.ConditionTrue, "PodCgroupMissing")
		t.Logf("PodCgroupMissing after %s", time.Since(began).Round(time.Second))
		contains(t, got.Message, "default/frozen")
		labtest.Sh(t, r, "systemctl kill --signal CONT dbus.service")
		r.running(t, lab.Patience, "frozen")
		r.awaitHealthy(t)
		if r.kubeletRun(t) != kubelet || r.countEvents(t, "RepairStarted") > 0 {
			t.Error("the kubelet was restarted")
		}
	})

	r.step(t, "a driver mismatch, which kills the agent's own pod", func(t *testing.T) {
		r.installService(t, "", "")
		r.serviceSays(t, "standing by")
		r.remove(t, "limited", "frozen")
		mismatch := r.inject(t, r.MismatchCgroupDriver)
		r.create(t, "mismatched")
		got := r.await(t, lab.Patience, cgroupProblem, corev1.ConditionTrue, "CgroupDriverMismatch")
		t.Log(got.Message)
		checked, _ := r.Sh(t.Context(), "nodeagent check --kubeconfig /etc/kubernetes/kubelet.conf --node-name node1 || echo exit $?")
		contains(t, checked, "PodCgroupProblem PROBLEM CgroupDriverMismatch", "slice:prefix:name", "exit 1")
		labtest.Check(t, mismatch.fix())
		r.running(t, lab.Patience, "mismatched")
		r.awaitHealthy(t)
	})
}
