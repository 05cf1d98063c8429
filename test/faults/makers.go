//go:build linux

package faults

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeagent/nodeagent/test/lab"
)

// manyWorkloads is more than the drill makes while a fault lasts.
const manyWorkloads = 16

// forAll is for a fault that touches every new pod.
func forAll(breakNode func(*lab.Node, context.Context) (lab.Fix, error)) Maker {
	return func(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
		fix, err := breakNode(n, ctx)
		return Use{}, fix, err
	}
}

// forPods is for a fault that touches only pods with that change.
func forPods(change func(*corev1.Pod), breakNode func(*lab.Node, context.Context) (lab.Fix, error)) Maker {
	return func(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
		fix, err := breakNode(n, ctx)
		return Use{Change: func(pod *corev1.Pod, _ int) { change(pod) }}, fix, err
	}
}

func mountMemory(pod *corev1.Pod) {
	lab.Mount(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})(pod)
}

func refuseFromBoot(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	fix, err := n.RefuseContainers(ctx)
	if err != nil {
		return Use{}, fix, err
	}
	kubeletStarted, err := n.Reboot(ctx)
	return Use{StuckSince: kubeletStarted}, fix, err
}

func ownFault(change func(*corev1.Pod)) Maker {
	return func(context.Context, *lab.Node) (Use, lab.Fix, error) {
		return Use{Change: func(pod *corev1.Pod, _ int) { change(pod) }}, func(context.Context) error { return nil }, nil
	}
}

// hangPlugin has the first pod ask for the device. It is a bare pod, so that no replacement asks again.
func hangPlugin(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	// Each plugin has a resource of its own, since the node may still list an earlier one.
	device, trainer := corev1.ResourceName(newName("lab.test/widget")), newName("trainer")
	endPlugin, err := n.HangDevicePlugin(ctx, device)
	if err != nil {
		return Use{}, nil, err
	}
	_, err = n.CreatePod(ctx, lab.Pod(trainer, n.Here, func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{device: resource.MustParse("1")}
	}))
	time.Sleep(time.Second) // The kubelet orders pods by their creation time, which is in whole seconds.
	return Use{}, func(ctx context.Context) error { return cmp.Or(endPlugin(ctx), n.DeletePod(ctx, trainer, true)) }, err
}

func freezeAgain(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	fix, err := n.FreezeCRIOAgain(ctx, 3)
	return Use{}, fix, err
}

func holdPods(_ context.Context, n *lab.Node) (Use, lab.Fix, error) {
	release := lab.Fix(func(context.Context) error { return nil })
	fixed := false
	use := Use{
		Change: func(pod *corev1.Pod, _ int) { mountMemory(pod) },
		Ran: func(ctx context.Context, pod corev1.Pod) (err error) {
			if !fixed {
				release, err = n.HoldEmptyDirs(ctx, lab.VolumeName, pod.UID)
			}
			return err
		},
	}
	return use, func(ctx context.Context) error { fixed = true; return release(ctx) }, nil
}

// withClaims gives each pod a volume of that driver.
func withClaims(ctx context.Context, n *lab.Node, driver string) (Use, error) {
	var claims []string
	for i := range manyWorkloads {
		claims = append(claims, fmt.Sprintf("%s-%c", driver, 'a'+i))
	}
	return Use{OneNamespace: true, Change: func(pod *corev1.Pod, nth int) {
		lab.Mount(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claims[nth%len(claims)]}})(pod)
	}}, n.CreateClaims(ctx, driver, claims...)
}

func missDriver(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	driver := newName("missing") + ".csi.lab.test"
	use, err := withClaims(ctx, n, driver)
	return use, func(ctx context.Context) error { return n.StartCSIDriver(ctx, driver) }, err
}

func hangMounts(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	driver := newName("hung") + ".csi.lab.test"
	use, err := withClaims(ctx, n, driver)
	if err = cmp.Or(err, n.StartCSIDriver(ctx, driver)); err != nil {
		return use, nil, err
	}
	fix, err := n.HangMounts(ctx, driver)
	return use, fix, err
}

func loseLayer(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	var images []string
	for i := range manyWorkloads {
		images = append(images, fmt.Sprintf("localhost/layerless-%c:lab", 'a'+i))
	}
	_, fix, err := n.LoseLayer(ctx, images...)
	return Use{Change: func(pod *corev1.Pod, nth int) { pod.Spec.Containers[0].Image = images[nth%len(images)] }}, fix, err
}

// pulling has the pods pull their own images, from two registries in turn.
func pulling(registries *lab.Registries, tag string) Use {
	return Use{Change: func(pod *corev1.Pod, nth int) { lab.Pull(registries.Hosts[nth%len(registries.Hosts)], tag)(pod) }}
}

func hangPulls(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	registries, err := n.StartRegistries(ctx)
	if err != nil {
		return Use{}, nil, err
	}
	return pulling(registries, lab.LargeImageTag), registries.Hang(), nil
}

func pullSlowly(tag string) Maker {
	return func(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
		registries, err := n.StartRegistries(ctx)
		if err != nil {
			return Use{}, nil, err
		}
		return pulling(registries, tag), registries.Hurry, nil
	}
}

func restartBus(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	return Use{}, n.RestartKubelet, n.Do(ctx, "systemctl restart dbus")
}

func misjudge(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	return Use{}, n.RestartKubelet, n.BreakDelegation(ctx, 1)
}
