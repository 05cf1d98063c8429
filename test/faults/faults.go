//go:build linux

// Package faults lists what can be broken on a node of the lab, with the pods that each fault hits.
// The drill, the recordings and 'make lab' all take theirs from here.
package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
)

// A Fault is one row of the drill.
type Fault struct {
	Key, Title string
	// Reasons are those that the agent should raise for it. A look-alike has none, and must raise nothing.
	Reasons []string
	// Lasts is how long it takes a person to fix it.
	Lasts time.Duration
	Make  Maker
	// Only is the one kind of node that can have it. If it is empty, any with kubelet 1.34 can, but for Except.
	Only, Except lab.Kind
	// Curable means that the agent cures it by a restart.
	Curable bool
	// AtStop means that it shows only when its pods are deleted.
	AtStop bool
	// EndsAgent means that it stops the agent's pod, and only the host service can name it.
	EndsAgent bool
	// Workloads is how many a look-alike makes, if not the usual number.
	Workloads int
	// Every is the time between its workloads, if not the usual.
	Every time.Duration
}

// A Maker makes a fault on a node that Prepare has readied, and whose agent came by lab.DeployPulled.
type Maker func(context.Context, *lab.Node) (Use, lab.Fix, error)

// IsLookAlike reports whether the fault is a workload's own.
func (f Fault) IsLookAlike() bool { return len(f.Reasons) == 0 }

// Fits reports whether a node of that kind can have the fault.
func (f Fault) Fits(kind lab.Kind) bool {
	return f.Only == kind || f.Only == "" && !kind.IsOld() && kind != f.Except
}

const (
	// usual is long enough for the kubelet to notice a frozen runtime by itself.
	usual = 150 * time.Second
	long  = 210 * time.Second
	// Longest lets several workloads wait for longer than the agent allows a pull.
	Longest = 5 * time.Minute
)

// All returns the faults, in an order in which one node can have them.
func All() []Fault {
	named := strings.Fields
	secret := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "none"}}
	return []Fault{
		{Key: "plugin", Title: "A device plugin never answers", Reasons: named("KubeletStalled"), Lasts: usual, Make: hangPlugin, Curable: true},
		{Key: "runtime", Title: "The runtime is frozen", Reasons: named("RuntimeUnavailable"), Lasts: usual, Make: forAll((*lab.Node).FreezeRuntime), Curable: true},
		{Key: "network", Title: "The network plugin is gone", Reasons: named("SandboxFailing"), Lasts: usual, Make: forAll((*lab.Node).RemoveNetworkPlugin)},
		{Key: "flaky", Title: "The network plugin fails every other pod", Reasons: named("SandboxFailing"), Lasts: usual, Make: forAll((*lab.Node).FailEveryOtherPod)},
		{Key: "most", Title: "The network plugin fails four times in five", Reasons: named("SandboxFailing"), Lasts: usual, Make: forAll((*lab.Node).FailMostSandboxes)},
		{Key: "addresses", Title: "The pods' addresses have leaked", Reasons: named("SandboxFailing"), Lasts: usual, Make: forAll((*lab.Node).LeakAddresses)},
		{Key: "bus", Title: "D-Bus is frozen", Reasons: named("DBusUnresponsive"), Lasts: usual, Make: forAll((*lab.Node).FreezeBus)},
		{Key: "cgroups", Title: "A cgroup limit is reached", Reasons: named("CgroupLimitReached"), Lasts: usual, Make: forAll((*lab.Node).LimitCgroups)},
		{Key: "run", Title: "`/run` is full", Reasons: named("FilesystemFull"), Lasts: usual, Make: forAll((*lab.Node).FillRun)},
		{Key: "read-only", Title: "The pods folder is read-only", Reasons: named("FilesystemReadOnly"), Lasts: usual, Make: forAll((*lab.Node).MakePodsFolderReadOnly)},
		{Key: "refusal", Title: "The runtime refuses containers", Reasons: named("ContainerStartFailing"), Lasts: usual, Make: forAll((*lab.Node).RefuseContainers)},
		{Key: "stop", Title: "Pods cannot stop", Reasons: named("PodsNotStopping"), Lasts: long, Make: holdPods, AtStop: true},
		{Key: "unmount", Title: "No in-memory volume can be unmounted", Reasons: named("PodsNotStopping"), Lasts: long,
			Make: forPods(mountMemory, (*lab.Node).RefuseUnmounts), AtStop: true},
		{Key: "tmpfs", Title: "No in-memory volume can be mounted", Reasons: named("MountsStuck"), Lasts: long, Make: forPods(mountMemory, (*lab.Node).RefuseMemoryMounts)},
		{Key: "driver", Title: "A CSI driver is not registered", Reasons: named("VolumeDriverMissing"), Lasts: usual, Make: missDriver},
		{Key: "mounts", Title: "Mounts hang", Reasons: named("MountsStuck"), Lasts: long, Make: hangMounts},
		{Key: "layer", Title: "An image's layer is gone", Reasons: named("ImageStoreDamaged"), Lasts: usual, Make: loseLayer},
		{Key: "registry", Title: "The node cannot reach the registry", Reasons: named("ImagePullsStuck"), Lasts: long, Make: forPods(lab.PullAlways, (*lab.Node).CutOffRegistry)},
		{Key: "pulls", Title: "Pulls hang", Reasons: named("ImagePullsStuck"), Lasts: Longest, Make: hangPulls},

		{Key: "conmon", Title: "conmon fails", Reasons: named("ContainerStartFailing"), Lasts: usual, Make: forAll((*lab.Node).BreakConmon), Only: lab.CRIO},
		{Key: "reserved", Title: "Names stay reserved after slow starts", Reasons: named("ContainerStartFailing"), Lasts: long,
			Make: forAll((*lab.Node).HoldContainerNames), Only: lab.CRIO},
		{Key: "store", Title: "The image store is full", Reasons: named("FilesystemFull"), Lasts: usual, Make: forAll((*lab.Node).FillImageStore), Only: lab.CRIO},
		{Key: "watchdog", Title: "CRI-O's watchdog kills it three times", Reasons: named("RuntimeCrashLooping"), Lasts: Longest, Make: freezeAgain, Only: lab.CRIO},

		{Key: "command", Title: "A bad command", Lasts: usual, Make: ownFault(lab.Command("/none"))},
		{Key: "secret", Title: "A missing Secret", Lasts: long, Make: ownFault(lab.Mount(secret))},
		{Key: "init", Title: "A slow init container", Lasts: usual, Make: ownFault(lab.SlowInit)},
		{Key: "name", Title: "A wrong image name", Lasts: usual, Make: pullSlowly("mistyped")},
		{Key: "finalizer", Title: "A finalizer", Lasts: usual, AtStop: true, Make: ownFault(func(pod *corev1.Pod) { pod.Finalizers = []string{"lab.test/keep"} })},
		{Key: "grace", Title: "A long grace period", Lasts: usual, AtStop: true,
			Make: ownFault(func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(180)) })},
		{Key: "large", Title: "A large image is arriving", Lasts: Longest, Make: pullSlowly(lab.LargeImageTag)},

		{Key: "reboot", Title: "The runtime refuses containers from boot", Reasons: named("ContainerStartFailing"), Lasts: long, Make: refuseFromBoot, EndsAgent: true},
		// The kubelet asks CRI-O for its driver, and ignores its own config.
		{Key: "mismatch", Title: "The cgroup drivers differ", Reasons: named("CgroupDriverMismatch"), Lasts: usual, Make: forAll((*lab.Node).MismatchCgroupDriver),
			EndsAgent: true, Except: lab.CRIO},
		{Key: "stale", Title: "Kubelet 1.20 has lost D-Bus", Reasons: named("StaleDBusConnection"), Lasts: usual, Make: restartBus, Only: lab.Kubelet120, Curable: true},
		{Key: "delegation", Title: "Kubelet 1.15 misjudges systemd", Reasons: named("DelegationMismatch"), Lasts: usual, Make: misjudge, Only: lab.Kubelet115, Curable: true},
	}
}

// Keys returns the key of each fault.
func Keys(faults []Fault) (keys []string) {
	for _, f := range faults {
		keys = append(keys, f.Key)
	}
	return keys
}

// Choose returns the faults with those keys, in that order.
func Choose(from []Fault, keys ...string) ([]Fault, error) {
	var chosen []Fault
	for _, key := range keys {
		at := slices.Index(Keys(from), key)
		if at < 0 {
			return nil, fmt.Errorf("this kind of node has no fault %q: choose from %s", key, strings.Join(Keys(from), ", "))
		}
		chosen = append(chosen, from[at])
	}
	return chosen, nil
}

// Prepare readies a node that has no pods yet for every fault that fits it.
func Prepare(ctx context.Context, n *lab.Node) error {
	if n.Kind.IsOld() {
		return nil
	}
	return cmp.Or(n.SeparatePodsFolder(ctx), n.InstallStubPlugin(ctx))
}
