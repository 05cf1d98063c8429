//go:build linux

// Package cgroups is the source for the kubepods trees, and for the CPU time of the runtime.
package cgroups

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
)

// A Source fills Evidence.Cgroups and Runtime.Frozen. It reads Evidence.Pods, Kubelet and Runtime.
type Source struct {
	options source.Options
	changed func()
	wake    chan struct{}
	guard   source.Guard[evidence.Cgroups]

	// Only the read under way uses these.
	last        evidence.Cgroups
	lastTime    time.Time
	runtime     cgroups.Runtime
	runtimeRead time.Time

	mu     sync.Mutex
	units  units
	frozen evidence.Streak
}

// New returns a Source that calls changed, which must not block, when the next tick should come early.
func New(options source.Options, changed func()) *Source {
	return &Source{options: options, changed: changed, wake: make(chan struct{}, 1)}
}

// Ready is true from the start, since Fill reads the trees itself.
func (s *Source) Ready() bool { return true }

// Fill sets e.Cgroups and e.Runtime.Frozen.
func (s *Source) Fill(e *evidence.Evidence) {
	earlier := *e // A read that hangs outlives this call.
	c, ok := s.guard.Do(func() evidence.Cgroups {
		c, err := s.read(earlier, time.Now())
		if err != nil {
			c.Unreadable = source.CgroupsUnreadable(err)
		}
		return c
	})
	if !ok {
		c.Unreadable = source.Unreadable(evidence.CgroupsUnreadable, "Reading /sys/fs/cgroup hangs. See the kernel's log")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e.Cgroups, e.Runtime.Frozen = c, s.frozen
}

func (s *Source) read(e evidence.Evidence, now time.Time) (evidence.Cgroups, error) {
	layout, err := cgroups.Detect(s.options.Cgroups)
	if err != nil {
		return evidence.Cgroups{}, err
	}
	s.watch(units{layout, e.Kubelet, e.Runtime})
	c := evidence.Cgroups{
		Known: true, HadTree: s.last.HadTree || len(layout.Trees) > 0,
		NoTree: s.last.NoTree, Incomplete: s.last.Incomplete, Full: s.last.Full,
		BornAfter: s.last.BornAfter, BornBefore: s.last.BornBefore,
	}
	if err := cmp.Or(s.readPods(&c, layout, e.Pods, now), readTrees(&c, layout, now), readLimits(&c, layout, now)); err != nil {
		return evidence.Cgroups{}, err
	}
	s.compareRuntime(&c, layout, e.Pods, now)
	s.last, s.lastTime = c, now
	return c, nil
}

// defect reports whether an error of Verify's tells what is wrong with a cgroup, and not that it cannot be read.
func defect(err error) bool {
	_, incomplete := errors.AsType[*cgroups.IncompleteError](err)
	return incomplete || errors.Is(err, cgroups.ErrAbsent)
}

func readTrees(c *evidence.Cgroups, layout cgroups.Layout, now time.Time) error {
	var noTree, incomplete string
	if len(layout.Trees) == 0 {
		noTree = "no kubepods cgroup"
	}
	c.Layout = "cgroup " + string(layout.Version)
	for i, tree := range layout.Trees {
		c.Systemd = c.Systemd || tree.Driver == cgroups.Systemd
		c.Layout += fmt.Sprintf(", %s driver at %s", tree.Driver, tree.Kubepods())
		if err := layout.Verify(tree.Kubepods()); err != nil && !defect(err) {
			return err
		} else if err != nil && i == 0 {
			incomplete = fmt.Sprintf("%s: %v", tree.Kubepods(), err)
		}
	}
	c.NoTree.Extend(now, noTree)
	c.Incomplete.Extend(now, incomplete)
	return nil
}

func readLimits(c *evidence.Cgroups, layout cgroups.Layout, now time.Time) error {
	var full string
	for _, tree := range layout.Trees {
		limits, err := layout.ReadLimits(tree)
		if err != nil {
			return err
		}
		for _, limit := range limits {
			description := fmt.Sprintf("%s of %s is %d, and %d are in use", limit.File, limit.Cgroup, limit.Max, limit.Used)
			if limit.File == "pids.max" && source.NearlyAll(limit.Used, limit.Max) {
				c.NoPIDs = description
			} else if limit.File != "pids.max" && limit.Used >= limit.Max {
				full = description
			}
		}
	}
	c.Full.Extend(now, full)
	return nil
}

// compareRuntime compares the cgroup driver that the runtime really uses with that of the trees.
func (s *Source) compareRuntime(c *evidence.Cgroups, layout cgroups.Layout, pods evidence.Pods, now time.Time) {
	every := 5 * time.Minute
	if suspicious := len(c.Missing) > 0 || len(layout.Trees) != 1; suspicious && !s.last.Unused {
		every = source.Period
	}
	if now.Sub(s.runtimeRead) > every {
		// A node with no container has none to read, and keeps the last answer.
		if runtime, err := cgroups.ReadRuntime(s.options.HostRoot); err == nil {
			s.runtime = runtime
		}
		s.runtimeRead = now
	}
	known := s.runtime.Name != ""
	if known {
		c.Layout += fmt.Sprintf("; %s uses %s", s.runtime.Name, s.runtime.Driver)
	}
	for _, tree := range layout.Trees {
		if known && tree.Driver != s.runtime.Driver {
			c.DriverClash = fmt.Sprintf("%s uses %s, and %s is of the %s driver", s.runtime.Name, s.runtime.Driver, tree.Kubepods(), tree.Driver)
		} else if c.DriverClash == "" && tree.Driver != layout.Trees[0].Driver {
			c.DriverClash = fmt.Sprintf("both %s and %s exist", layout.Trees[0].Kubepods(), tree.Kubepods())
		}
	}
	running := slices.ContainsFunc(pods.All, func(pod evidence.Pod) bool { return pod.Running && pod.Active() })
	containersElsewhere := known && !s.runtime.UnderKubepods && len(c.Present) == 0
	mayHavePods := running || known || !pods.Known
	switch {
	case s.options.NoPodCgroups, containersElsewhere:
		c.Unused, c.Missing, c.NoContainer, c.Expected = true, nil, nil, 0
	case !c.HadTree && mayHavePods:
		c.Missing = nil
		c.Unreadable = source.Unreadable(evidence.CgroupsUnreadable, "No kubepods cgroup is in sight. Mount the host's /sys/fs/cgroup "+
			"under --host-root, or give --cgroup-root or --cgroups-per-qos=false as the kubelet has them")
	}
}
