//go:build linux

package cgroups

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
)

// readPods compares the pod cgroups that exist with the pods that are bound to the node.
func (s *Source) readPods(c *evidence.Cgroups, layout cgroups.Layout, pods evidence.Pods, now time.Time) error {
	found, err := layout.ListPods()
	if err != nil {
		return err
	}
	// starting has a key for each bound pod.
	starting := make(map[string]bool, len(pods.All))
	for _, pod := range pods.All {
		starting[pod.UID] = pod.Active() && !pod.Running
	}
	c.Present, c.Sandboxed, c.Orphans = make(map[string]bool, len(found)), map[string]bool{}, map[string]time.Time{}
	defects := map[string]error{}
	for i, err := range layout.VerifyPods(found) {
		uid, path := found[i].UID, found[i].Path
		switch {
		case err == nil || betweenTries(layout, found[i], err):
			c.Present[uid] = true
			if !s.lastTime.IsZero() && !s.last.Present[uid] {
				c.BornAfter, c.BornBefore = s.lastTime, time.Now()
			}
		case defect(err):
			defects[uid] = err
		default:
			return err
		}
		isStarting, bound := starting[uid]
		if isStarting {
			children, err := layout.Children(path)
			if err != nil {
				return err
			}
			c.Sandboxed[uid] = c.Sandboxed[uid] || len(children) > 0
		}
		// A static pod's UID has no dashes, and it can run with no mirror.
		if pods.Known && !bound && strings.Contains(uid, "-") {
			c.Orphans[path] = cmp.Or(s.last.Orphans[path], now)
		}
	}
	s.findMissing(c, layout, pods, defects, now)
	s.findUnstarted(c, pods)
	return nil
}

// betweenTries reports whether a pod's cgroup lacks only what the kubelet's next try will put back.
// On cgroup v2, systemd takes cpuset from a QoS class in which nothing runs.
func betweenTries(layout cgroups.Layout, pod cgroups.PodCgroup, err error) bool {
	incomplete, ok := errors.AsType[*cgroups.IncompleteError](err)
	return ok && layout.Version == cgroups.V2 && slices.Equal(incomplete.Missing, []string{"cpuset"}) &&
		layout.Verify(pod.Tree.Kubepods()) == nil
}

func (s *Source) findMissing(c *evidence.Cgroups, layout cgroups.Layout, pods evidence.Pods, defects map[string]error, now time.Time) {
	c.Missing = map[string]evidence.Streak{}
	for _, pod := range pods.All {
		facts := cgroups.Pod{Phase: pod.Phase, Admitted: !pod.Admitted.IsZero(), Terminating: pod.Terminating, HostNetwork: pod.HostNetwork}
		if !facts.NeedsCgroup(!pods.ReadySince.IsZero()) {
			continue
		}
		c.Expected++
		if c.Present[pod.UID] {
			continue
		}
		detail := "there is no kubepods tree"
		if len(layout.Trees) > 0 {
			path := layout.Trees[0].PodPath(pod.UID, cgroups.QoS(pod.QoS))
			detail = fmt.Sprintf("%s: %v", path, cmp.Or(defects[pod.UID], cgroups.ErrAbsent))
		}
		streak := s.last.Missing[pod.UID]
		streak.Extend(now, detail)
		c.Missing[pod.UID] = streak
	}
}
