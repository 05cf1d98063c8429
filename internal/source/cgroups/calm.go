//go:build linux

package cgroups

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

// A calm is a node at a read that found every pod running, and nothing wrong. While it lasts, a
// listing could tell little: the kernel lets no cgroup with a process in it be removed.
type calm struct {
	units
	pods   evidence.Pods
	census uint64
	began  time.Time
}

// longestCalm bounds how late these are seen: a running pod's loss of a controller, and one cgroup in another's place.
const longestCalm = 2 * time.Minute

func inOrder(c evidence.Cgroups) bool {
	wrong := c.Unreadable != nil || c.DriverClash != "" || c.NoPIDs != "" || c.NoTree.Looks+c.Incomplete.Looks+c.Full.Looks > 0
	return !wrong && !c.PodWaits()
}

// lasts is false for no calm.
func (c *calm) lasts(e evidence.Evidence, now time.Time) bool {
	if c == nil || now.Sub(c.began) >= longestCalm || e.Kubelet != c.kubelet || e.Runtime != c.runtime {
		return false
	}
	if !e.Pods.Known || !e.Pods.ReadySince.Equal(c.pods.ReadySince) || !slices.Equal(e.Pods.All, c.pods.All) {
		return false
	}
	census, err := c.layout.Census()
	return err == nil && census == c.census
}

// treeInOrder reads what the next pod will need, if that is due: the tree's controllers and its limits.
func (s *Source) treeInOrder(now time.Time) bool {
	if now.Sub(s.limitsRead) < source.SlowPeriod {
		return true
	}
	var c evidence.Cgroups
	if err := cmp.Or(readTrees(&c, s.calm.layout, now), s.readLimits(&c, s.calm.layout, now)); err != nil || !inOrder(c) {
		s.limitsRead = time.Time{} // The whole read that follows must see them too.
		return false
	}
	return true
}
