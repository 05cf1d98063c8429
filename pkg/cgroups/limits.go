//go:build linux

package cgroups

import (
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Limit is a cap on a cgroup that all pods share.
type Limit struct {
	// Cgroup and File say where it is set, such as "/kubepods.slice" and
	// "cgroup.max.descendants".
	Cgroup, File string
	Used, Max    int
}

// Limits returns the caps on cgroups and on processes that are set on the
// tree's classes, on the tree and above it. For cgroup.max.depth, Used counts
// the levels above a container's cgroup.
func (l Layout) Limits(tree Tree) []Limit {
	cgroups := []string{tree.path("besteffort"), tree.path("burstable")}
	for cgroup := tree.Kubepods(); !slices.Contains(cgroups, "/"); cgroup = path.Dir(cgroup) {
		cgroups = append(cgroups, cgroup)
	}
	unified, pids := l.mount, l.mount
	if l.Version != V2 {
		unified, pids = filepath.Join(l.mount, "unified"), filepath.Join(l.mount, "pids")
	}
	var limits []Limit
	for _, cgroup := range cgroups {
		if most, ok := readNumber(unified+cgroup, "cgroup.max.descendants", ""); ok {
			used, _ := readNumber(unified+cgroup, "cgroup.stat", "nr_descendants")
			limits = append(limits, Limit{cgroup, "cgroup.max.descendants", used, most})
		}
		if most, ok := readNumber(unified+cgroup, "cgroup.max.depth", ""); ok {
			limits = append(limits, Limit{cgroup, "cgroup.max.depth", depth(tree.PodPath("x", Burstable)) - depth(cgroup), most})
		}
		if most, ok := readNumber(pids+cgroup, "pids.max", ""); ok {
			used, _ := readNumber(pids+cgroup, "pids.current", "")
			limits = append(limits, Limit{cgroup, "pids.max", used, most})
		}
	}
	return limits
}

func depth(cgroup string) int { return strings.Count(strings.TrimSuffix(cgroup, "/"), "/") }

// readNumber reads the number after key, or the first one. "max" is none.
func readNumber(dir, file, key string) (int, bool) {
	words, _ := readWords(dir, file)
	at := slices.Index(words, key) + 1
	if at >= len(words) {
		return 0, false
	}
	number, err := strconv.Atoi(words[at])
	return number, err == nil
}
