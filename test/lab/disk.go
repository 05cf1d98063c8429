//go:build linux

package lab

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed nodefiles
var nodeFiles embed.FS

const workloadArchive = "/opt/workload.tar"

// diskScript finishes the root file system in $1, for the runtime $3. It leaves that disk,
// an empty one, the kernel and its initrd in $2.
const diskScript = `
cd "$1"
mkdir -p etc/kubernetes/manifests etc/cni/net.d var/log/journal var/lib/lab
find usr/lib/systemd/system -type f -exec chmod 644 {} +
chroot . systemctl --quiet enable lab "$3"
chroot . systemctl --quiet mask e2scrub_reap.service serial-getty@ttyS0.service getty@tty1.service getty-static.service dpkg-db-backup.timer fstrim.timer
cp boot/vmlinuz-* "$2/kernel"
cp boot/initrd.img-* "$2/initrd"
mkfs.ext4 -q -d . -F "$2/disk" 8G
mkfs.ext4 -q -F "$2/spare" 2G`

func (l *Lab) nodeRoot(ctx context.Context, system nodeOS) (string, error) {
	packages := slices.Concat([]string{"systemd", "systemd-sysv", system.bus, "udev", "mount"}, system.runtime.packages(),
		[]string{"containernetworking-plugins", "iproute2", "iptables", "kmod", "procps", "busybox-static", "linux-image-cloud-amd64"})
	return l.debianRoot(ctx, system.suite, "a node with "+system.runtime.name(), packages...)
}

// nodeDisk returns a cached folder with the node's disks, kernel and initrd.
func (l *Lab) nodeDisk(ctx context.Context, system nodeOS) (string, error) {
	programs, err := system.runtime.outsideFiles()
	if err = cmp.Or(err, need(NodeTools)); err != nil {
		return "", err
	}
	base, err := l.nodeRoot(ctx, system)
	if err != nil {
		return "", err
	}
	for _, kubelet := range system.kubelets {
		if programs["/opt/"+string(kubelet)+"/kubelet"], err = l.Program(ctx, kubelet); err != nil {
			return "", err
		}
	}
	files, err := readNodeFiles(system)
	if err != nil {
		return "", err
	}
	name := "disk-" + fingerprint(base, diskScript, fmt.Sprint(files), fmt.Sprint(versionsOf(programs)))
	return l.cached(name, "building the disk of a "+system.suite+" node with "+system.runtime.name(), func(dir string) error {
		root := filepath.Join(l.scratch, name)
		defer os.RemoveAll(root)
		if err := run(ctx, "cp", "-a", base, root); err != nil {
			return err
		}
		if err := writeFiles(root, files); err != nil {
			return err
		}
		for onNode, here := range programs {
			if err := copyProgram(here, root+onNode); err != nil {
				return err
			}
		}
		if err := writeWorkloadImage(filepath.Join(root, "bin/busybox"), root+workloadArchive); err != nil {
			return err
		}
		return run(ctx, "sh", "-ec", diskScript, "disk", root, dir, system.runtime.name())
	})
}

// versionsOf tells a file from another that has been put in its place.
func versionsOf(files map[string]string) map[string]string {
	versions := map[string]string{}
	for _, path := range files {
		if info, err := os.Stat(path); err == nil { // Copying it will report the error.
			versions[path] = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
	}
	return versions
}

// readNodeFiles returns those that all nodes have, and those of the runtime.
func readNodeFiles(system nodeOS) (map[string]string, error) {
	files := map[string]string{"/etc/resolv.conf": ""}
	for _, dir := range []string{"nodefiles/common", "nodefiles/" + system.runtime.name()} {
		err := fs.WalkDir(nodeFiles, dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := nodeFiles.ReadFile(path)
			files[strings.TrimPrefix(path, dir)] = strings.ReplaceAll(string(content), "@OCI_RUNTIME@", system.oci)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}
