//go:build linux

package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeagent/nodeagent/test/lab"
)

func (d *demo) twoFaults(ctx context.Context) {
	d.stall(ctx)
	d.act("5. The runtime starts to refuse sandboxes, in words that the agent has never seen", func() {
		d.do(func() error { _, err := d.node.RefuseSandboxesUntilRestart(ctx); return err })
		d.create(ctx, lab.Pod("mail"))
		d.showEvents(ctx, "", "SandboxFailing")
		d.kubectl(ctx, "get", "pods")
	})
	d.act("6. The agent tries the first step of the ladder, and the same test shows the cure", func() {
		d.showEvents(ctx, "SandboxFailing", "RepairStarted", "RepairCured", "QuarantineLifted")
		d.awaitRunning(ctx, "mail")
		d.kubectl(ctx, "get", "pods")
	})
}

func (d *demo) stall(ctx context.Context) {
	const device = "lab.test/widget"
	// The agent never taints a cluster's only node.
	d.do(func() error { return d.node.AddStandIn(ctx) })
	d.act("1. Deploy the agent, beside a pod that must not suffer", func() {
		d.create(ctx, lab.Pod("database"))
		d.deploy(ctx, "CANARY=on", "QUARANTINE=on", "REPAIR=on")
		d.awaitRunning(ctx, "database")
	})
	d.act("2. One pod asks a hung plugin for a device, and the next waits behind it", func() {
		d.do(func() error { return d.node.InstallStubPlugin(ctx) })
		d.do(func() error { _, err := d.node.HangDevicePlugin(ctx, device); return err })
		d.create(ctx, lab.Pod("trainer", func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{device: resource.MustParse("1")}
		}))
		time.Sleep(time.Second) // The kubelet knows the order of pods to the second.
		d.create(ctx, lab.Pod("web"))
		d.kubectl(ctx, "get", "pods")
	})
	d.act("3. The node is still Ready. The agent finds the fault, and keeps new pods off it", func() {
		d.showEvents(ctx, "", "KubeletStalled", "Quarantined")
		d.kubectl(ctx, "describe", "node", lab.NodeName)
	})
	d.act("4. It restarts the kubelet, checks the cure, and lifts the taint", func() {
		d.showEvents(ctx, "", "RepairStarted", "RepairCured", "QuarantineLifted")
		d.awaitRunning(ctx, "web")
		d.awaitCondition(ctx, syncProblem, corev1.ConditionFalse, "")
		d.kubectl(ctx, "get", "pods")
		d.kubectl(ctx, "describe", "node", lab.NodeName)
	})
}

func (d *demo) foundingBug(ctx context.Context) {
	d.act("1. Deploy the agent with repair paused, so that there is time to look", func() {
		d.kubectl(ctx, "annotate", "node", lab.NodeName, pause+"=demo")
		d.deploy(ctx, "REPAIR=on")
	})
	d.act("2. Restart the kubelet so that it misjudges systemd, and make a pod", func() {
		d.do(func() error { return d.node.BreakDelegation(ctx, 1) })
		d.create(ctx, lab.Pod("web"))
		d.awaitCondition(ctx, cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
	})
	d.act("3. The node is Ready, the pod is stuck, and the agent says why", func() {
		d.showEvents(ctx, "", "DelegationMismatch", "RepairHeld")
		d.kubectl(ctx, "get", "pods")
		d.kubectl(ctx, "describe", "node", lab.NodeName)
	})
	d.act("4. Lift the pause: the agent restarts the kubelet, and checks the cure", func() {
		d.kubectl(ctx, "annotate", "node", lab.NodeName, pause+"-")
		d.awaitRunning(ctx, "web")
		d.showEvents(ctx, "", "RepairStarted", "RepairCured")
		d.awaitCondition(ctx, cgroupProblem, corev1.ConditionFalse, "")
		d.kubectl(ctx, "get", "pods")
		d.kubectl(ctx, "describe", "node", lab.NodeName)
	})
}
