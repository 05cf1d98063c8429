//go:build linux

package cgroups

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrAbsent means that a cgroup does not exist.
var ErrAbsent = errors.New("the cgroup does not exist")

// An IncompleteError means that a cgroup lacks controllers. The kubelet treats such a cgroup as missing.
type IncompleteError struct{ Missing []string }

func (e *IncompleteError) Error() string {
	return "the cgroup lacks the controllers " + strings.Join(e.Missing, ", ")
}

// Verify checks a cgroup as the kubelet does. An error other than ErrAbsent or an *IncompleteError means that
// the cgroup could not be checked.
func (l Layout) Verify(cgroup string) error {
	present, err := l.controllers(cgroup)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(l.required), func(name string) bool { return slices.Contains(present, name) })
	if len(missing) > 0 {
		return &IncompleteError{missing}
	}
	return nil
}

func (l Layout) controllers(cgroup string) ([]string, error) {
	if l.Version == V2 {
		present, err := readWords(filepath.Join(l.mount, cgroup), "cgroup.controllers")
		if isRemoved(err) {
			return nil, ErrAbsent
		}
		return present, err
	}
	var present []string
	for _, name := range l.required {
		if _, err := os.Stat(filepath.Join(l.mount, name, cgroup)); err == nil {
			present = append(present, name)
		} else if !isRemoved(err) {
			return nil, err
		}
	}
	if len(present) == 0 {
		return nil, ErrAbsent
	}
	return present, nil
}

// isRemoved reports whether err means that a cgroup does not exist. The kernel returns ENODEV if the cgroup is
// removed during the read.
func isRemoved(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV)
}

// A PodCgroup is a pod's cgroup that exists on the node.
type PodCgroup struct {
	UID  string
	Tree Tree
	Path string
}

// Pods is like ListPods, but ignores errors.
func (l Layout) Pods() []PodCgroup {
	pods, _ := l.ListPods()
	return pods
}

// ListPods lists the pod cgroups in every tree, including those that lack controllers. With an error it still
// returns the cgroups that it could list.
func (l Layout) ListPods() (pods []PodCgroup, firstErr error) {
	for _, tree := range l.Trees {
		for _, qos := range []QoS{Guaranteed, Burstable, BestEffort} {
			parent := tree.path(qosLevel(qos)...)
			folders, err := l.Children(parent)
			firstErr = cmp.Or(firstErr, err)
			for _, folder := range folders {
				if uid, ok := tree.podUID(folder); ok {
					pods = append(pods, PodCgroup{uid, tree, parent + "/" + folder})
				}
			}
		}
	}
	return pods, firstErr
}

// Census returns a number that goes up or down by one when a pod cgroup is added or removed. It does not change
// when one cgroup replaces another. It is cheaper than ListPods, because it reads only the link counts of the
// parent folders, in which the kernel counts a cgroup's children (kernfs_refresh_inode).
func (l Layout) Census() (links uint64, err error) {
	for _, tree := range l.Trees {
		for _, qos := range []QoS{Guaranteed, Burstable, BestEffort} {
			parent := filepath.Join(l.topDir(), tree.path(qosLevel(qos)...))
			var info unix.Stat_t
			if err := unix.Stat(parent, &info); err != nil && !isRemoved(err) {
				return 0, &fs.PathError{Op: "stat", Path: parent, Err: err}
			}
			links += uint64(info.Nlink) //nolint:unconvert // It is narrower on arm64.
		}
	}
	return links, nil
}

// Children returns the names of a cgroup's direct children, or none if the cgroup has been removed.
func (l Layout) Children(cgroup string) ([]string, error) {
	return listFolders(filepath.Join(l.topDir(), cgroup))
}

// VerifyPods returns what Verify would for each of the pods, but reads fewer files.
func (l Layout) VerifyPods(pods []PodCgroup) []error {
	var mounted unix.Statfs_t
	// On cgroup v2 all the children of a cgroup have the same controllers, so verifying one verifies its siblings.
	siblingsAgree := l.Version == V2 && unix.Statfs(l.mount, &mounted) == nil && mounted.Type == unix.CGROUP2_SUPER_MAGIC
	// verified is true for a parent whose children are all complete. On v1 a key only marks the parent as listed.
	verified := map[string]bool{}
	// On v1, hierarchies counts the hierarchies in which each cgroup exists.
	hierarchies := map[string]int{}
	results := make([]error, len(pods))
	for i, pod := range pods {
		parent, folder := path.Split(pod.Path)
		if _, listed := verified[parent]; !listed && l.Version != V2 {
			verified[parent] = false
			for _, name := range l.required {
				for _, child := range subfolders(filepath.Join(l.mount, name, parent)) {
					hierarchies[parent+child]++
				}
			}
		}
		if verified[parent] || l.Version != V2 && hierarchies[parent+folder] == len(l.required) {
			continue
		}
		results[i] = l.Verify(pod.Path)
		verified[parent] = siblingsAgree && results[i] == nil
	}
	return results
}

// Tasks counts the threads in a cgroup and below it. It reports false where the
// cgroup is gone or has no pids controller.
func (l Layout) Tasks(cgroup string) (int, bool) {
	return readNumber(filepath.Join(l.hierarchyDir("pids"), cgroup), "pids.current", "")
}
