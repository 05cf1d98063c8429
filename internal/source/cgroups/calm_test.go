//go:build linux

package cgroups

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

func TestWhatEndsACalm(t *testing.T) {
	type node struct {
		t   *testing.T
		top string
		*evidence.Evidence
	}
	write := func(n node, file, content string) {
		check(n.t, os.WriteFile(filepath.Join(n.top, "kubepods", file), []byte(content), 0o600))
	}
	// No count shows this, so only a whole read finds it.
	loseControllers := func(n node) { write(n, "poda-b/cgroup.controllers", "pids") }
	missing := func(c evidence.Cgroups) bool { return c.Missing["a-b"].Looks == 1 }
	for name, test := range map[string]struct {
		change func(node)
		after  time.Duration
		seen   func(evidence.Cgroups) bool
	}{
		"nothing, for a while": {loseControllers, longestCalm - time.Second, func(c evidence.Cgroups) bool { return c.Present["a-b"] }},
		"time":                 {loseControllers, longestCalm, missing},
		"a pod's change":       {func(n node) { loseControllers(n); n.Pods.All = append(n.Pods.All, pending("new")) }, 0, missing},
		"a new kubelet":        {func(n node) { loseControllers(n); n.Kubelet.Started = time.Now() }, 0, missing},
		"a new runtime":        {func(n node) { loseControllers(n); n.Runtime.Started = time.Now() }, 0, missing},
		"a lost API server":    {func(n node) { loseControllers(n); n.Pods.Known = false }, 0, missing},
		"a cgroup that goes":   {func(n node) { check(n.t, os.RemoveAll(n.top+"/kubepods/poda-b")) }, 0, missing},
		"a cgroup that comes": {
			func(n node) { check(n.t, os.Mkdir(n.top+"/kubepods/podan-orphan", 0o755)) }, 0,
			func(c evidence.Cgroups) bool { return len(c.Orphans) == 1 },
		},
		"a limit": {
			func(n node) { write(n, "pids.max", "9"); write(n, "pids.current", "9") }, source.SlowPeriod,
			func(c evidence.Cgroups) bool { return c.NoPIDs != "" },
		},
		"a tree that loses a controller": {
			func(n node) { write(n, "cgroup.controllers", "pids") }, source.SlowPeriod,
			func(c evidence.Cgroups) bool { return c.Incomplete.Looks == 1 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, top := newTree(t, "kubepods/poda-b")
			now, pod := time.Now(), pending("a-b")
			pod.Phase, pod.Running = "Running", true
			e := evidence.Evidence{Pods: evidence.Pods{Known: true, All: []evidence.Pod{pod}, ReadySince: now}}
			_, err := s.read(e, now)
			check(t, err)
			test.change(node{t, top, &e})
			if c, err := s.read(e, now.Add(test.after)); err != nil || !test.seen(c) {
				t.Errorf("got %+v, %v", c, err)
			}
		})
	}
}

func TestThereIsNoCalmWhileAPodStarts(t *testing.T) {
	s, top := newTree(t, "kubepods/poda-b")
	now := time.Now()
	e := evidence.Evidence{Pods: evidence.Pods{Known: true, All: []evidence.Pod{pending("a-b")}, ReadySince: now}}
	_, err := s.read(e, now)
	check(t, err)
	check(t, os.Mkdir(top+"/kubepods/poda-b/sandbox", 0o755))
	if c, err := s.read(e, now); err != nil || !c.Sandboxed["a-b"] {
		t.Errorf("got %+v, %v", c, err)
	}
}
