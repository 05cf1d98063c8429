//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeagent/nodeagent/test/lab"
)

// A fault is one row of the drill.
type fault struct {
	key, title string
	// reasons are those that the agent should raise for it. A look-alike has none, and must raise nothing.
	reasons []string
	// lasts is how long it takes a person to fix it.
	lasts   time.Duration
	make    maker
	kubelet lab.Program
	// curable means that the agent cures it by a restart.
	curable bool
	// workloads is how many a look-alike makes, if not lookAlikeWorkloads.
	workloads int
}

type maker func(context.Context, *node) (podUse, lab.Fix, error)

func (f fault) needs() lab.Program { return cmp.Or(f.kubelet, lab.Kubelet134) }
func (f fault) isLookAlike() bool  { return len(f.reasons) == 0 }

const (
	// usual is long enough for the kubelet to notice a frozen runtime by itself.
	usual = 150 * time.Second
	long  = 210 * time.Second
	// longest lets several workloads wait for longer than the agent allows a pull.
	longest = 5 * time.Minute
	// manyWorkloads is more than a stream makes while a fault lasts.
	manyWorkloads = 16
	// lookAlikeWorkloads is twice what any finding takes. All their pods stop at once, and twenty swamp an emulated node.
	lookAlikeWorkloads = 6
)

func faults() []fault {
	named := strings.Fields
	return []fault{
		{key: "plugin", title: "A device plugin never answers", reasons: named("KubeletStalled"), lasts: usual, make: hangPlugin, curable: true},
		{key: "runtime", title: "containerd is frozen", reasons: named("RuntimeUnavailable"), lasts: usual, make: forAll((*lab.Node).FreezeRuntime), curable: true},
		{key: "network", title: "The network plugin is gone", reasons: named("SandboxFailing"), lasts: usual, make: forAll((*lab.Node).RemoveNetworkPlugin)},
		{key: "bus", title: "D-Bus is frozen", reasons: named("DBusUnresponsive"), lasts: usual, make: forAll((*lab.Node).FreezeBus)},
		{key: "cgroups", title: "A cgroup limit is reached", reasons: named("CgroupLimitReached"), lasts: usual, make: forAll((*lab.Node).LimitCgroups)},
		{key: "run", title: "`/run` is full", reasons: named("FilesystemFull"), lasts: usual, make: forAll((*lab.Node).FillRun)},
		{key: "read-only", title: "The pods folder is read-only", reasons: named("FilesystemReadOnly"), lasts: usual, make: forAll((*lab.Node).MakePodsFolderReadOnly)},
		{key: "refusal", title: "The runtime refuses containers", reasons: named("ContainerStartFailing"), lasts: usual, make: forAll((*lab.Node).RefuseContainers)},
		{key: "stop", title: "Pods cannot stop", reasons: named("PodsNotStopping"), lasts: long, make: holdPods},
		{key: "driver", title: "A CSI driver is not registered", reasons: named("VolumeDriverMissing"), lasts: usual, make: missDriver},
		{key: "mounts", title: "Mounts hang", reasons: named("MountsStuck"), lasts: long, make: hangMounts},
		{key: "layer", title: "An image's layer is gone", reasons: named("ImageStoreDamaged"), lasts: usual, make: loseLayer},
		{key: "pulls", title: "Pulls hang", reasons: named("ImagePullsStuck"), lasts: longest, make: hangPulls},

		{key: "command", title: "A bad command", lasts: usual, make: ownFault(lab.Command("/none"))},
		{key: "secret", title: "A missing Secret", lasts: long, make: ownFault(lab.Mount(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "none"}}))},
		{key: "init", title: "A slow init container", lasts: usual, make: ownFault(lab.SlowInit)},
		{key: "name", title: "A wrong image name", lasts: usual, make: pullSlowly("mistyped")},
		{key: "finalizer", title: "A finalizer", lasts: usual, make: ownFault(func(pod *corev1.Pod) { pod.Finalizers = []string{"lab.test/keep"} })},
		{key: "grace", title: "A long grace period", lasts: usual, make: ownFault(func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(180)) })},
		{key: "large", title: "A large image is arriving", lasts: longest, make: pullSlowly(lab.LargeImageTag)},

		// This one comes last, since it ends every pod on the node, the agent's too.
		{key: "mismatch", title: "The cgroup drivers differ", reasons: named("CgroupDriverMismatch"), lasts: usual, make: mismatchDrivers},
		{key: "stale", title: "Kubelet 1.20 has lost D-Bus", reasons: named("StaleDBusConnection"), lasts: usual, make: restartBus, kubelet: lab.Kubelet120, curable: true},
		{key: "delegation", title: "Kubelet 1.15 misjudges systemd", reasons: named("DelegationMismatch"), lasts: usual, make: misjudge, kubelet: lab.Kubelet115, curable: true},
	}
}

func keys(faults []fault) (all []string) {
	for _, f := range faults {
		all = append(all, f.key)
	}
	return all
}

func choose(from []fault, only string) ([]fault, error) {
	if only == "" {
		return from, nil
	}
	var chosen []fault
	for key := range strings.SplitSeq(only, ",") {
		at := slices.Index(keys(from), key)
		if at < 0 {
			return nil, fmt.Errorf("there is no fault %q: choose from %s", key, strings.Join(keys(from), ", "))
		}
		chosen = append(chosen, from[at])
	}
	return chosen, nil
}

// forAll is for a fault that touches every new pod.
func forAll(breakNode func(*lab.Node, context.Context) (lab.Fix, error)) maker {
	return func(ctx context.Context, n *node) (podUse, lab.Fix, error) {
		fix, err := breakNode(n.Node, ctx)
		return podUse{}, fix, err
	}
}

func ownFault(change func(*corev1.Pod)) maker {
	return func(context.Context, *node) (podUse, lab.Fix, error) {
		return podUse{change: func(pod *corev1.Pod, _ int) { change(pod) }}, func(context.Context) error { return nil }, nil
	}
}

// hangPlugin has the first pod ask for the device. It is a bare pod, so that no replacement asks again.
func hangPlugin(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	// Each turn's plugin has a resource of its own, since the node may still list an earlier one.
	device := corev1.ResourceName(fmt.Sprint("lab.test/widget", n.made))
	endPlugin, err := n.HangDevicePlugin(ctx, device)
	if err != nil {
		return podUse{}, nil, err
	}
	_, err = n.CreatePod(ctx, lab.Pod("trainer", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{device: resource.MustParse("1")}
	}))
	time.Sleep(time.Second) // The kubelet orders pods by their creation time, which is in whole seconds.
	return podUse{}, func(ctx context.Context) error { return cmp.Or(endPlugin(ctx), n.DeletePod(ctx, "trainer", true)) }, err
}

func holdPods(_ context.Context, n *node) (podUse, lab.Fix, error) {
	release := lab.Fix(func(context.Context) error { return nil })
	fixed := false
	use := podUse{
		change: func(pod *corev1.Pod, _ int) {
			lab.Mount(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})(pod)
		},
		ran: func(ctx context.Context, pod corev1.Pod) (err error) {
			if !fixed {
				release, err = n.HoldEmptyDirs(ctx, lab.VolumeName, pod.UID)
			}
			return err
		},
	}
	return use, func(ctx context.Context) error { fixed = true; return release(ctx) }, nil
}

// withClaims gives each pod a volume of that driver.
func withClaims(ctx context.Context, n *node, driver string) (podUse, error) {
	var claims []string
	for i := range manyWorkloads {
		claims = append(claims, fmt.Sprintf("%s-%c", driver, 'a'+i))
	}
	return podUse{oneNamespace: true, change: func(pod *corev1.Pod, nth int) {
		lab.Mount(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claims[nth%len(claims)]}})(pod)
	}}, n.CreateClaims(ctx, driver, claims...)
}

func missDriver(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	const driver = "missing.csi.lab.test"
	use, err := withClaims(ctx, n, driver)
	return use, func(ctx context.Context) error { return n.StartCSIDriver(ctx, driver) }, err
}

func hangMounts(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	const driver = "hung.csi.lab.test"
	use, err := withClaims(ctx, n, driver)
	if err = cmp.Or(err, n.StartCSIDriver(ctx, driver)); err != nil {
		return use, nil, err
	}
	fix, err := n.HangMounts(ctx, driver)
	return use, fix, err
}

func loseLayer(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	var images []string
	for i := range manyWorkloads {
		images = append(images, fmt.Sprintf("localhost/layerless-%c:lab", 'a'+i))
	}
	_, fix, err := n.LoseLayer(ctx, images...)
	return podUse{change: func(pod *corev1.Pod, nth int) { pod.Spec.Containers[0].Image = images[nth%len(images)] }}, fix, err
}

// pulling has the pods pull their own images, from two registries in turn.
func pulling(registries *lab.Registries, tag string) podUse {
	return podUse{change: func(pod *corev1.Pod, nth int) { lab.Pull(registries.Hosts[nth%len(registries.Hosts)], tag)(pod) }}
}

func hangPulls(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	registries, err := n.StartRegistries(ctx)
	if err != nil {
		return podUse{}, nil, err
	}
	return pulling(registries, lab.LargeImageTag), registries.Hang(), nil
}

func pullSlowly(tag string) maker {
	return func(ctx context.Context, n *node) (podUse, lab.Fix, error) {
		registries, err := n.StartRegistries(ctx)
		if err != nil {
			return podUse{}, nil, err
		}
		return pulling(registries, tag), registries.Hurry, nil
	}
}

// mismatchDrivers ends every pod, the agent's too. So with every action on, it first installs the host service.
func mismatchDrivers(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	if n.setup.name == healing.name {
		if err := n.installService(ctx); err != nil {
			return podUse{}, nil, err
		}
	}
	return forAll((*lab.Node).MismatchCgroupDriver)(ctx, n)
}

func restartBus(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	return podUse{}, n.RestartKubelet, n.Do(ctx, "systemctl restart dbus")
}

func misjudge(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	return podUse{}, n.RestartKubelet, n.BreakDelegation(ctx, 1)
}
