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

// An IncompleteError means that a cgroup lacks controllers. The kubelet takes
// such a cgroup for absent.
type IncompleteError struct{ Missing []string }

func (e *IncompleteError) Error() string {
	return "the cgroup lacks the controllers " + strings.Join(e.Missing, ", ")
}

// Verify checks a cgroup as the kubelet does. An error other than ErrAbsent or
// an *IncompleteError means that it could not tell.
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
		if gone(err) {
			return nil, ErrAbsent
		}
		return present, err
	}
	var present []string
	for _, name := range l.required {
		if _, err := os.Stat(filepath.Join(l.mount, name, cgroup)); err == nil {
			present = append(present, name)
		} else if !gone(err) {
			return nil, err
		}
	}
	if len(present) == 0 {
		return nil, ErrAbsent
	}
	return present, nil
}

// gone also knows the error for a cgroup that is removed in mid-read.
func gone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV)
}

// A PodCgroup is a pod's cgroup that is on the node.
type PodCgroup struct {
	UID  string
	Tree Tree
	Path string
}

// Pods lists the pod cgroups in every tree, whole or not. It passes over what it
// cannot read, where ListPods tells of that.
func (l Layout) Pods() []PodCgroup {
	pods, _ := l.ListPods()
	return pods
}

// ListPods lists the pod cgroups in every tree, whole or not. With an error it
// still returns those that it could list.
func (l Layout) ListPods() (pods []PodCgroup, problem error) {
	for _, tree := range l.Trees {
		for _, qos := range []QoS{Guaranteed, Burstable, BestEffort} {
			parent := tree.path(qosLevel(qos)...)
			folders, err := l.Children(parent)
			problem = cmp.Or(problem, err)
			for _, folder := range folders {
				if uid, ok := tree.podUID(folder); ok {
					pods = append(pods, PodCgroup{uid, tree, parent + "/" + folder})
				}
			}
		}
	}
	return pods, problem
}

// Census returns a number that rises by one with each pod cgroup, and so misses one that takes the place of another.
// It lists nothing, since the kernel keeps a count of each cgroup's children as its links (kernfs_refresh_inode).
func (l Layout) Census() (links uint64, err error) {
	for _, tree := range l.Trees {
		for _, qos := range []QoS{Guaranteed, Burstable, BestEffort} {
			parent := filepath.Join(l.top(), tree.path(qosLevel(qos)...))
			var info unix.Stat_t
			if err := unix.Stat(parent, &info); err != nil && !gone(err) {
				return 0, &fs.PathError{Op: "stat", Path: parent, Err: err}
			}
			links += uint64(info.Nlink) //nolint:unconvert // It is narrower on arm64.
		}
	}
	return links, nil
}

// Children returns the names of the cgroups just below one. A cgroup that is gone has none.
func (l Layout) Children(cgroup string) ([]string, error) {
	return listFolders(filepath.Join(l.top(), cgroup))
}

// VerifyPods gives Verify's answer for each pod that Pods listed, in fewer reads.
func (l Layout) VerifyPods(pods []PodCgroup) []error {
	var mounted unix.Statfs_t
	// The kernel gives all the children of one cgroup the same controllers.
	siblingsAgree := l.Version == V2 && unix.Statfs(l.mount, &mounted) == nil && mounted.Type == unix.CGROUP2_SUPER_MAGIC
	whole := map[string]bool{}
	hierarchies := map[string]int{}
	answers := make([]error, len(pods))
	for i, pod := range pods {
		parent, folder := path.Split(pod.Path)
		if _, listed := whole[parent]; !listed && l.Version != V2 {
			whole[parent] = false
			for _, name := range l.required {
				for _, child := range subfolders(filepath.Join(l.mount, name, parent)) {
					hierarchies[parent+child]++
				}
			}
		}
		if whole[parent] || l.Version != V2 && hierarchies[parent+folder] == len(l.required) {
			continue
		}
		answers[i] = l.Verify(pod.Path)
		whole[parent] = siblingsAgree && answers[i] == nil
	}
	return answers
}

// Tasks counts the threads in a cgroup and below it. It reports false where the
// cgroup is gone or has no pids controller.
func (l Layout) Tasks(cgroup string) (int, bool) {
	if l.Version == V2 {
		return readNumber(l.mount+cgroup, "pids.current", "")
	}
	return readNumber(filepath.Join(l.mount, "pids", cgroup), "pids.current", "")
}
