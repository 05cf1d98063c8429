//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	// healingConfig lets one node be fenced and cured again and again. It leaves every threshold as shipped.
	healingConfig = `{repair: {actions: [restart-kubelet, restart-runtime], settle: 5s, cooldown: 1s},
		quarantine: {probation: 1m, maxProbation: 1m}}`

	healLimit = 120 * time.Second
	widget    = "lab.test/widget"
)

func wantWidget(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{widget: resource.MustParse("1")}
}

// hangDevicePlugin offers the device widget. The kubelet stalls on the first pod that asks for it.
func (r *rig) hangDevicePlugin(t *testing.T) *fault {
	labtest.Check(t, r.InstallStubPlugin(t.Context()))
	return r.inject(t, func(ctx context.Context) (lab.Fix, error) { return r.HangDevicePlugin(ctx, widget) })
}

// cures needs a bystander, and an agent with repair on and healingConfig.
func (r *rig) cures(t *testing.T) {
	plugin := r.hangDevicePlugin(t)
	r.step(t, "a stalled kubelet is restarted", r.stallIsCured)
	r.step(t, "a plugin that hangs again is named, and gets no second restart", func(t *testing.T) { r.secondStallIsHeld(t, plugin) })
	r.step(t, "a frozen containerd is restarted", r.frozenRuntimeIsCured)
	r.step(t, "a frozen containerd that a logging pod hides is not taken for the kubelet", r.hiddenFreezeIsCured)
	r.awaitHealthy(t)
	labtest.Await(t, lab.Patience, "the node to have no taint", func() error {
		node, err := r.GetNode(t.Context())
		if len(node.Spec.Taints) > 0 {
			return fmt.Errorf("it has %v", node.Spec.Taints)
		}
		return err
	})
}

// stall makes a pod that asks for the device, and then one that waits behind it.
func (r *rig) stall(t *testing.T, prefix string) (asker, behind string) {
	asker = r.workloads(t, prefix+"-widget", 1, wantWidget)[0]
	// The kubelet admits pods in the order of their creation, which it knows to the second.
	time.Sleep(time.Second)
	return asker, r.workloads(t, prefix+"-behind", 1)[0]
}

// finishCanaries leaves none running, and none due. One follows each release, and if a fault catches it half started, the
// agent names its stage and not the fault. A request has two canaries, of which the second tests the paths.
func (r *rig) finishCanaries(t *testing.T) {
	tested := r.countEvents(t, "PathsTested")
	r.askCanary(t)
	r.awaitEvents(t, "PathsTested", tested+1)
	r.awaitNoCanary(t)
}

func (r *rig) stallIsCured(t *testing.T) {
	r.finishCanaries(t)
	restarts, began := r.countEvents(t, "RepairStarted"), time.Now()
	asker, behind := r.stall(t, "first")
	started := r.event(t, "RepairStarted", "kubelet.service for KubeletStalled")
	t.Logf("after %s: %s", since(began), started.Message)
	r.running(t, lab.Patience, behind)
	inTime(t, "the stuck pod ran", began, healLimit)

	cure := r.event(t, "RepairCured", "Cured KubeletStalled")
	t.Log(cure.Message)
	// The new kubelet admits the pod that asked, or rejects it if the plugin has yet to register again.
	pods, err := r.Pods(t.Context(), asker)
	labtest.Check(t, err)
	if status := pods[0].Status; status.Reason == "UnexpectedAdmissionError" {
		t.Log(status.Message)
		contains(t, cure.Message, "rejected default/"+asker)
	} else {
		r.running(t, lab.Patience, asker)
	}
	r.delete(t, asker)
	r.awaitGone(t, lab.Patience, asker)

	const stacks = "/var/lib/nodeagent/evidence/*-KubeletStalled.stacks"
	t.Log("lines and bytes of stacks:", labtest.Sh(t, r, "cat "+stacks+" | wc -lc"))
	contains(t, labtest.Sh(t, r, "grep -e devicemanager -e syncLoop "+stacks), "allocate", "syncLoopIteration")
	r.awaitHealthy(t)
	r.awaitEvents(t, "RepairStarted", restarts+1)
	r.untouched(t)
}

func (r *rig) secondStallIsHeld(t *testing.T, plugin *fault) {
	labtest.Check(t, r.HangDevicePluginAgain(t.Context()))
	kubelet := r.kubeletRun(t)
	_, behind := r.stall(t, "second")
	contains(t, r.event(t, "RepairHeld", "DevicePluginHangsAgain").Message, widget)

	// The hold's message advises ending the plugin.
	labtest.Check(t, plugin.fix())
	r.running(t, lab.Patience, behind)
	r.awaitHealthy(t)
	if now := r.kubeletRun(t); now != kubelet {
		t.Errorf("the kubelet was %s, and is now %s", kubelet, now)
	}
}

func (r *rig) frozenRuntimeIsCured(t *testing.T) {
	r.finishCanaries(t)
	kubelet := r.kubeletRun(t)
	frozen := r.inject(t, r.FreezeRuntime)
	stuck := r.workloads(t, "frozen-out", 1)[0]
	started := r.event(t, "RepairStarted", r.RuntimeUnit()+" for RuntimeUnavailable")
	t.Logf("after %s: %s", since(frozen.began), started.Message)
	where, stacks := "with the runtime's stacks beside it", "/var/lib/nodeagent/evidence/*-RuntimeUnavailable.stacks"
	if r.Kind == lab.CRIO {
		stacks = "/tmp/crio-goroutine-stacks-*.log"
		where = stacks
	}
	contains(t, started.Message, where)
	r.running(t, lab.Patience, stuck)
	limit := healLimit
	if r.Kind == lab.CRIO {
		limit += 90 * time.Second // CRI-O ends only when its calls have, so systemd may have to wait out TimeoutStopSec.
	}
	inTime(t, "the stuck pod ran", frozen.began, limit)

	cure := r.event(t, "RepairCured", "Cured RuntimeUnavailable")
	t.Logf("after %s: %s", since(frozen.began), cure.Message)
	contains(t, cure.Message, "restart of the runtime")
	labtest.Sh(t, r, "grep -q goroutine "+stacks)
	// Only CRI-O's kubelet requires its runtime, and so is restarted with it.
	if now := r.kubeletRun(t); (now != kubelet) != (r.Kind == lab.CRIO) {
		t.Errorf("the kubelet was %s, and is now %s", kubelet, now)
	}
	r.untouched(t)
}

// hiddenFreezeIsCured has a pod whose shim keeps the runtime's cgroup busy, so that the freeze looks like a stalled kubelet.
func (r *rig) hiddenFreezeIsCured(t *testing.T) {
	r.running(t, lab.Patience, r.workloads(t, "chatty", 1, lab.Command("sh", "-c", "while echo words; do busybox sleep 0.5; done"))[0])
	r.awaitHealthy(t)
	r.finishCanaries(t)
	kubelet, cures := r.kubeletRun(t), r.countEvents(t, "RepairCured")
	frozen := r.inject(t, r.FreezeRuntime)
	stuck := r.workloads(t, "hidden", 1)[0]
	held := r.event(t, "RepairHeld", "RuntimeNotAnswering")
	t.Logf("after %s: %s", since(frozen.began), held.Message)
	r.running(t, lab.Patience, stuck)
	t.Log("the stuck pod ran after", since(frozen.began))
	r.awaitEvents(t, "RepairCured", cures+1)
	if now := r.kubeletRun(t); now != kubelet {
		t.Errorf("the kubelet was %s, and is now %s", kubelet, now)
	}
	r.untouched(t)
}
