//go:build linux

package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/mountinfo"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

const podsDir = source.KubeletDir + "/pods"

// A folder is one that a pod cannot start without, or one in which images arrive.
type folder struct {
	// name is for people, and path is where the agent can measure its filesystem.
	name, path string
	// readOnly names the option that makes the filesystem read-only, if there is one.
	readOnly string
	// images means that it grows while an image arrives. onlyImages means that nothing else of it is judged.
	images, onlyImages bool
}

// findFolders reads the host's mounts if PID 1 is its systemd, and otherwise the agent's own.
func (s *Source) findFolders(e evidence.Evidence, runtimeDir string) ([]folder, error) {
	downloadDir := source.DownloadDir(e.Runtime.Unit)
	first, _ := os.ReadFile(filepath.Join(s.hostRoot, "proc/1/comm")) // A pod has no /proc of the host's.
	if string(first) == "systemd\n" {
		return s.hostFolders(runtimeDir, downloadDir)
	}
	folders, err := s.podFolders()
	switch {
	case downloadDir == "":
	case e.Systemd.DownloadsApart:
		// The store stays still while a layer arrives, so its growth would tell nothing.
		for i := range folders {
			folders[i].images = false
		}
	case slices.ContainsFunc(folders, func(f folder) bool { return f.images }):
		// A pod has no mount of that folder. It is on the filesystem of the store, or of the logs.
		folders = append(folders, folder{name: "/var/log", path: filepath.Join(s.hostRoot, "var/log"), images: true, onlyImages: true})
	}
	return folders, err
}

// hostFolders finds the folders at their default paths.
func (s *Source) hostFolders(runtimeDir, downloadDir string) ([]folder, error) {
	mounts, err := readMounts(filepath.Join(s.hostRoot, "proc/1/mountinfo"))
	if err != nil {
		return nil, err
	}
	// A package may leave an empty folder where the program is set to use another.
	store := "/io.containerd.content.v1.content"
	if strings.HasSuffix(runtimeDir, "/storage") {
		store = "/overlay-images"
	}
	wanted := []folder{{name: podsDir, path: podsDir}, {name: "/run", path: "/run/systemd"}}
	if runtimeDir != "" {
		wanted = append(wanted, folder{name: runtimeDir, path: runtimeDir + store, images: true})
	}
	if downloadDir != "" {
		wanted = append(wanted, folder{name: downloadDir, path: downloadDir, images: true, onlyImages: true})
	}
	var folders []folder
	for _, f := range wanted {
		f.path, err = securejoin.SecureJoin(s.hostRoot, f.path)
		if err == nil {
			_, err = os.Stat(f.path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		f.readOnly = readOnly(mountOf(mounts, filepath.Join("/", strings.TrimPrefix(f.path, filepath.Clean(s.hostRoot)))))
		folders = append(folders, f)
	}
	return folders, nil
}

// podFolders finds the host's filesystems behind the mounts that every pod has.
func (s *Source) podFolders() ([]folder, error) {
	mounts, err := readMounts(filepath.Join(s.ownRoot, "proc/self/mountinfo"))
	if err != nil {
		return nil, err
	}
	var folders []folder

	// The kubelet keeps a pod's /etc/hosts at pods/UID/etc-hosts.
	if hosts := mountOf(mounts, "/etc/hosts"); filepath.Base(hosts.Root) == "etc-hosts" {
		// Root is a path within the filesystem: shorter if that is mounted at /var, and longer under OSTree.
		dir := strings.TrimSuffix(filepath.Dir(filepath.Dir(hosts.Root)), "/")
		name := podsDir
		if !strings.HasSuffix(podsDir, dir) && !strings.HasSuffix(dir, podsDir) {
			name = "the kubelet's folder " + dir
		}
		folders = append(folders, folder{name: name + " on " + hosts.Source, path: filepath.Join(s.ownRoot, "etc/hosts"), readOnly: readOnly(hosts)})
	}

	// An overlay gives the figures of its upper layer, which is in the runtime's folder.
	if dir := runtimeDirOf(mountOf(mounts, "/")); dir != "" && folders != nil {
		runtime := folder{name: dir, path: s.ownRoot, images: true}
		// The overlay does not show whether that layer is read-only, but containerd keeps /etc/hostname beside it.
		if hostname := mountOf(mounts, "/etc/hostname"); strings.Contains(hostname.Root, "/io.containerd.grpc.v1.cri/sandboxes/") {
			runtime.readOnly = readOnly(hostname)
		}
		folders = append(folders, runtime)
	}

	run := folder{name: "/run", path: filepath.Join(s.hostRoot, "run/systemd")}
	if mount := mountOf(mounts, run.path); mount.Mountpoint != "/" {
		run.readOnly = readOnly(mount)
	}
	return append(folders, run), nil
}

// runtimeDirOf returns the host's path of the runtime's folder, from a container's root.
func runtimeDirOf(root mountinfo.Info) string {
	_, upper, _ := strings.Cut(root.VFSOptions, ",upperdir=")
	upper, _, _ = strings.Cut(upper, ",")
	for _, layers := range []string{"/io.containerd.snapshotter.", "/overlay/", "/overlay2/"} {
		if dir, _, found := strings.Cut(upper, layers); found {
			return dir
		}
	}
	return ""
}

func readMounts(path string) ([]*mountinfo.Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return mountinfo.GetMountsFromReader(file, nil)
}

// mountOf returns the deepest mount that holds path. Of two at one path, the later is on top.
func mountOf(mounts []*mountinfo.Info, path string) (found mountinfo.Info) {
	for _, mount := range mounts {
		holds := strings.HasPrefix(path+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/")
		if holds && len(mount.Mountpoint) >= len(found.Mountpoint) {
			found = *mount
		}
	}
	return found
}

// readOnly goes by the filesystem's own options. Those of the mount would mislead, since the agent's
// mounts are read-only by design. After an error, a newer ext4 stays "rw" and adds an option.
func readOnly(mount mountinfo.Info) string {
	for option := range strings.SplitSeq(mount.VFSOptions, ",") {
		if option == "ro" || option == "emergency_ro" || option == "shutdown" {
			return fmt.Sprintf("its %s filesystem has the option %s", mount.FSType, option)
		}
	}
	return ""
}
