//go:build linux

package cgroups

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A Version is the way that a host mounts its cgroups.
type Version string

// The cgroup versions. Under Hybrid the controllers are on v1, so the kubelet treats it as V1.
const (
	V1     Version = "v1"
	Hybrid Version = "hybrid"
	V2     Version = "v2"
)

// A Driver is a cgroup driver: it says whether systemd creates the cgroups, or the program writes them itself.
type Driver string

// The drivers that the kubelet and the runtimes support.
const (
	Systemd  Driver = "systemd"
	Cgroupfs Driver = "cgroupfs"
)

// ErrNotMounted means that the host's cgroups cannot be seen.
var ErrNotMounted = errors.New("the host's cgroups are not mounted")

// Options override what Detect would find. The zero value is right for a program that runs on the host.
type Options struct {
	// HostRoot is where the host's files are mounted. The default is "/".
	HostRoot string
	Version  Version
	Driver   Driver
	// Root is the kubelet's cgroupRoot, such as "/" or "/kubelet".
	Root string
}

// A Layout is a node's cgroups at one moment.
type Layout struct {
	Version Version
	// Trees are the kubepods trees that exist. A node has none before its
	// kubelet first runs or with cgroupsPerQOS=false, and two after a change
	// of driver.
	Trees []Tree

	mount string
	// required are the controllers that the kubelet requires of a pod's cgroup on this node.
	required []string
}

// Detect reads the node's layout.
func Detect(options Options) (Layout, error) {
	l := Layout{mount: filepath.Join(cmp.Or(options.HostRoot, "/"), "sys/fs/cgroup")}
	l.Version = cmp.Or(options.Version, detectVersion(l.mount))
	if err := l.findControllers(); err != nil {
		return Layout{}, fmt.Errorf("%w at %s: %w", ErrNotMounted, l.mount, err)
	}
	var candidates []Tree
	if options.Root != "" {
		root := path.Clean("/" + options.Root)
		candidates = []Tree{{Systemd, root}, {Cgroupfs, root}}
	} else {
		folders, err := listFolders(l.topDir())
		if err != nil {
			return Layout{}, err
		}
		candidates = candidateTrees(folders)
	}
	for _, tree := range candidates {
		if (options.Driver == "" || options.Driver == tree.Driver) && exists(filepath.Join(l.topDir(), tree.Kubepods())) {
			l.Trees = append(l.Trees, tree)
		}
	}
	return l, nil
}

// detectVersion checks for files instead of calling statfs, so that it also works on a copy of the cgroup tree.
func detectVersion(mount string) Version {
	switch {
	case exists(mount + "/cgroup.controllers"):
		return V2
	case exists(mount + "/unified/cgroup.controllers"):
		return Hybrid
	default:
		return V1
	}
}

func (l *Layout) findControllers() error {
	if l.Version == V2 {
		available, err := readWords(l.mount, "cgroup.controllers")
		l.required = slices.DeleteFunc([]string{"cpu", "cpuset", "memory", "hugetlb", "pids"}, func(name string) bool {
			return !slices.Contains(available, name)
		})
		return err
	}
	for _, name := range []string{"memory", "cpu", "cpuacct", "cpuset", "pids", "hugetlb", "systemd"} {
		if exists(filepath.Join(l.mount, name, "cgroup.procs")) {
			l.required = append(l.required, name)
		}
	}
	if len(l.required) == 0 {
		return errors.New("it holds no hierarchy")
	}
	return nil
}

// topDir returns the hierarchy that is searched for kubepods trees and pods.
func (l Layout) topDir() string {
	if l.Version == V2 {
		return l.mount
	}
	return filepath.Join(l.mount, l.required[0])
}

// hierarchyDir returns the folder of a v1 hierarchy, or of the only hierarchy on v2.
func (l Layout) hierarchyDir(name string) string {
	if l.Version == V2 {
		return l.mount
	}
	return filepath.Join(l.mount, name)
}

// SystemdDir is the top of the hierarchy in which systemd keeps its units.
func (l Layout) SystemdDir() string { return l.hierarchyDir("systemd") }

// candidateTrees returns the possible cgroup roots: "/" and each top-level folder. It does not search deeper,
// because a kubepods tree there belongs to a nested cluster.
func candidateTrees(folders []string) []Tree {
	trees := []Tree{{Systemd, "/"}, {Cgroupfs, "/"}}
	for _, name := range folders {
		slice, isSlice := strings.CutSuffix(name, ".slice")
		switch {
		case slice == "kubepods", slice == "user", strings.HasSuffix(name, ".scope"), strings.HasSuffix(name, ".mount"):
		case isSlice:
			trees = append(trees, Tree{Systemd, "/" + slice})
		default:
			trees = append(trees, Tree{Cgroupfs, "/" + name})
		}
	}
	return trees
}

// subfolders is listFolders without the error, for callers that treat an unreadable folder as empty.
func subfolders(dir string) []string {
	names, _ := listFolders(dir)
	return names
}

// listFolders returns the names of the folders in dir. It is not an error if dir has been removed.
func listFolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if isRemoved(err) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readWords returns the words of a small file, using three system calls. os.ReadFile takes eleven, because it
// registers each cgroup file with Go's poller.
func readWords(dir, file string) ([]string, error) {
	path := dir + "/" + file
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var content [2048]byte
	n, err := unix.Read(fd, content[:])
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return strings.Fields(string(content[:n])), nil
}
