//go:build linux

package cgroups

import (
	"path"
	"strings"

	"github.com/opencontainers/cgroups/systemd"
)

// A Tree is one kubepods tree.
type Tree struct {
	Driver Driver
	// Root is the kubelet's cgroupRoot.
	Root string
}

// Kubepods returns the path of the tree's top cgroup.
func (t Tree) Kubepods() string { return t.path() }

// PodPath returns the path of a pod's cgroup, for the UID that CgroupUID gives.
func (t Tree) PodPath(uid string, qos QoS) string {
	return t.path(append(qosLevel(qos), "pod"+uid)...)
}

func qosLevel(qos QoS) []string {
	if qos == Guaranteed {
		return nil
	}
	return []string{strings.ToLower(string(qos))}
}

func (t Tree) path(below ...string) string {
	levels := strings.FieldsFunc(t.Root, func(r rune) bool { return r == '/' })
	levels = append(append(levels, "kubepods"), below...)
	for i, level := range levels {
		// A static pod's UID comes from an annotation that could hold anything, so a slash must not escape the tree.
		levels[i] = strings.ReplaceAll(level, "/", "_")
		if t.Driver == Systemd {
			levels[i] = strings.ReplaceAll(levels[i], "-", "_")
		}
	}
	if t.Driver != Systemd {
		return "/" + path.Join(levels...)
	}
	expanded, _ := systemd.ExpandSlice(strings.Join(levels, "-") + ".slice") // No level is empty or has a slash.
	return expanded
}

// podUID extracts the UID from the last element of a path that PodPath made.
func (t Tree) podUID(folder string) (string, bool) {
	if t.Driver != Systemd {
		return strings.CutPrefix(folder, "pod")
	}
	slice, isSlice := strings.CutSuffix(folder, ".slice")
	uid, isPod := strings.CutPrefix(slice[strings.LastIndex(slice, "-")+1:], "pod")
	return strings.ReplaceAll(uid, "_", "-"), isSlice && isPod
}
