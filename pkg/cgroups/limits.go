//go:build linux

package cgroups

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Limit is a cap on a cgroup that all pods share.
type Limit struct {
	// Cgroup and File say where it is set, such as "/kubepods.slice" and
	// "cgroup.max.descendants".
	Cgroup, File string
	Used, Max    int
}

// Limits returns the limits on the number of cgroups and processes that are set on the tree's QoS cgroups, on
// kubepods and on its ancestors. For cgroup.max.depth, Used counts the levels above a container's cgroup.
// Limits skips a file that it cannot read. Use ReadLimits to get the error.
func (l Layout) Limits(tree Tree) []Limit {
	limits, _ := l.ReadLimits(tree)
	return limits
}

// ReadLimits is like Limits, but also returns the first error from reading a file that exists.
func (l Layout) ReadLimits(tree Tree) (limits []Limit, firstErr error) {
	read := func(dir, file, key string) (int, bool) {
		words, err := readWords(dir, file)
		if !isRemoved(err) {
			firstErr = cmp.Or(firstErr, err)
		}
		return numberAfter(words, key)
	}
	cgroups := []string{tree.path("besteffort"), tree.path("burstable")}
	for cgroup := tree.Kubepods(); !slices.Contains(cgroups, "/"); cgroup = path.Dir(cgroup) {
		cgroups = append(cgroups, cgroup)
	}
	unified, pids := l.hierarchyDir("unified"), l.hierarchyDir("pids")
	for _, cgroup := range cgroups {
		if limit, ok := read(unified+cgroup, "cgroup.max.descendants", ""); ok {
			used, _ := read(unified+cgroup, "cgroup.stat", "nr_descendants")
			limits = append(limits, Limit{cgroup, "cgroup.max.descendants", used, limit})
		}
		if limit, ok := read(unified+cgroup, "cgroup.max.depth", ""); ok {
			limits = append(limits, Limit{cgroup, "cgroup.max.depth", depth(tree.PodPath("x", Burstable)) - depth(cgroup), limit})
		}
		if limit, ok := read(pids+cgroup, "pids.max", ""); ok {
			used, _ := read(pids+cgroup, "pids.current", "")
			limits = append(limits, Limit{cgroup, "pids.max", used, limit})
		}
	}
	return limits, firstErr
}

// CPU returns the CPU time that a cgroup has used. It reports false where the
// cgroup is gone, or its time is not counted.
func (l Layout) CPU(cgroup string) (time.Duration, bool) {
	if l.Version == V1 {
		nanoseconds, ok := readNumber(filepath.Join(l.mount, "cpuacct", cgroup), "cpuacct.usage", "")
		return time.Duration(nanoseconds), ok
	}
	microseconds, ok := readNumber(filepath.Join(l.hierarchyDir("unified"), cgroup), "cpu.stat", "usage_usec")
	return time.Duration(microseconds) * time.Microsecond, ok
}

func depth(cgroup string) int { return strings.Count(strings.TrimSuffix(cgroup, "/"), "/") }

// readNumber reads the number that follows key in a file, or the first word if key is empty. It reports false
// if that is not a number, such as "max".
func readNumber(dir, file, key string) (int, bool) {
	words, _ := readWords(dir, file)
	return numberAfter(words, key)
}

func numberAfter(words []string, key string) (int, bool) {
	at := slices.Index(words, key) + 1
	if at >= len(words) {
		return 0, false
	}
	number, err := strconv.Atoi(words[at])
	return number, err == nil
}
