//go:build linux

package lab

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// PodsFolder is where the kubelet keeps each pod's files.
const PodsFolder = "/var/lib/kubelet/pods"

// A Fix takes a fault away.
type Fix func(context.Context) error

// breakWith runs the script that makes a fault, and returns the one that fixes it.
func (n *Node) breakWith(ctx context.Context, fault, fix string) (Fix, error) {
	return func(ctx context.Context) error { return n.Do(ctx, fix) }, n.Do(ctx, fault)
}

// FreezeBus stops dbus-daemon or dbus-broker, whichever the node has.
func (n *Node) FreezeBus(ctx context.Context) (Fix, error) {
	const signal = "systemctl kill dbus.service --signal "
	return n.breakWith(ctx, signal+"STOP", signal+"CONT")
}

// LimitCgroups lets no more cgroups be made for pods. It needs cgroup v2.
func (n *Node) LimitCgroups(ctx context.Context) (Fix, error) {
	const limit = "/sys/fs/cgroup/kubepods.slice/cgroup.max.descendants"
	return n.breakWith(ctx, "echo 3 >"+limit, "echo max >"+limit)
}

// MismatchCgroupDriver restarts the kubelet on cgroupfs, while the runtime stays on systemd. That ends every pod.
func (n *Node) MismatchCgroupDriver(ctx context.Context) (Fix, error) {
	const apply = " /var/lib/kubelet/config.yaml; systemctl restart kubelet"
	return n.breakWith(ctx, "sed -i s/systemd/cgroupfs/"+apply, "sed -i s/cgroupfs/systemd/"+apply)
}

// SeparatePodsFolder gives PodsFolder an ext4 file system of its own, at later
// boots too. Call it before the node has any pod.
func (n *Node) SeparatePodsFolder(ctx context.Context) error {
	return n.Do(ctx, `
		truncate --size 256M /var/lib/lab/pods.img
		busybox mke2fs -F /var/lib/lab/pods.img
		modprobe loop
		mount -t ext4 -o loop /var/lib/lab/pods.img `+PodsFolder+`
		echo /var/lib/lab/pods.img `+PodsFolder+` ext4 loop 0 0 >>/etc/fstab
		echo loop >/etc/modules-load.d/lab.conf
		# The kubelet may have removed it already, as an orphaned pod's folder.
		rm -rf `+PodsFolder+`/lost+found`)
}

// MakePodsFolderReadOnly does so at the superblock, as the kernel does after a
// disk error, so that every mount of it is affected. It needs SeparatePodsFolder.
func (n *Node) MakePodsFolderReadOnly(ctx context.Context) (Fix, error) {
	// The kernel refuses while a file is open for writing, which is never for long.
	readOnly := "until mount -o remount,ro " + PodsFolder + "; do mountpoint " + PodsFolder + "; sleep 1; done"
	return n.breakWith(ctx, readOnly, "mount -o remount,rw "+PodsFolder)
}

// FillRun fills /run.
func (n *Node) FillRun(ctx context.Context) (Fix, error) { return n.fill(ctx, "/run") }

// fill fills the file system of a folder, and goes on taking what others free, as a runaway writer would.
func (n *Node) fill(ctx context.Context, folder string) (Fix, error) {
	// fallocate is quick, and leaves room to start the writer, which ends when its file goes.
	return n.breakWith(ctx, fmt.Sprintf(`
		fallocate --length $(($(df --block-size 1 --output=avail %[1]s | tail -n 1) - 1048576)) %[1]s/filler
		systemd-run --quiet --collect sh -c 'exec >>%[1]s/filler 2>/dev/null; while [ -e %[1]s/filler ]; do cat /dev/zero; sleep 1; done'
		cat /dev/zero >>%[1]s/filler || true`, folder), "rm "+folder+"/filler")
}

// HoldEmptyDirs keeps a process of the host in each pod's emptyDir of that name.
// If its medium is memory, the kubelet cannot unmount it, and the pod cannot go.
func (n *Node) HoldEmptyDirs(ctx context.Context, volume string, pods ...types.UID) (Fix, error) {
	var hold string
	for _, uid := range pods {
		folder := fmt.Sprintf("%s/%s/volumes/kubernetes.io~empty-dir/%s", PodsFolder, uid, volume)
		hold += fmt.Sprintf("systemd-run --quiet --service-type exec --unit hold-%s --working-directory %s sleep infinity\n", uid, folder)
	}
	return n.breakWith(ctx, hold, "systemctl stop 'hold-*'")
}
