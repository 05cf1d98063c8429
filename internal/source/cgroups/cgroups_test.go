//go:build linux

package cgroups

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

// newTree makes cgroups of version 2 out of folders, and returns their top.
func newTree(t *testing.T, cgroups ...string) (*Source, string) {
	root := t.TempDir()
	top := filepath.Join(root, "sys/fs/cgroup")
	for _, cgroup := range append(cgroups, "", "kubepods") {
		check(t, os.MkdirAll(filepath.Join(top, cgroup), 0o755))
		check(t, os.WriteFile(filepath.Join(top, cgroup, "cgroup.controllers"), []byte("cpu cpuset pids"), 0o600))
	}
	return New(source.Options{HostRoot: root}.Resolved(), func() {}), top
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tick(s *Source, pods ...evidence.Pod) evidence.Cgroups {
	e := evidence.Evidence{Pods: evidence.Pods{Known: true, All: pods, ReadySince: time.Now()}}
	s.Fill(&e)
	return e.Cgroups
}

func pending(uid string) evidence.Pod {
	return evidence.Pod{UID: uid, Phase: "Pending", QoS: "Guaranteed", Admitted: time.Now()}
}

func TestPodsAgainstTheirCgroups(t *testing.T) {
	s, _ := newTree(t, "kubepods/poda-bare", "kubepods/poda-sandbox", "kubepods/poda-sandbox/1", "kubepods/poda-orphan", "kubepods/podstatic")
	pods := []evidence.Pod{pending("a-bare"), pending("a-sandbox"), pending("a-missing")}
	first, second := tick(s, pods...), tick(s, pods...)
	if !second.Known || second.Unreadable != nil || second.Expected != 3 || len(second.Present) != 4 {
		t.Errorf("got %+v", second)
	}
	if !second.Sandboxed["a-sandbox"] || second.Sandboxed["a-bare"] {
		t.Errorf("sandboxed are %v", second.Sandboxed)
	}
	if len(second.Missing) != 1 || second.Missing["a-missing"].Ticks != 2 {
		t.Errorf("missing are %v", second.Missing)
	}
	orphans := slices.Collect(maps.Keys(second.Orphans))
	if !slices.Equal(orphans, []string{"/kubepods/poda-orphan"}) || !maps.Equal(first.Orphans, second.Orphans) {
		t.Errorf("the orphans went from %v to %v", first.Orphans, second.Orphans)
	}
}

// The first tick is that of a new agent, or one that comes after systemd has taken cpuset.
func TestOnlyAMissingCpusetThatTheKubeletCanPutBackIsNoFault(t *testing.T) {
	for _, test := range []struct {
		kubepods, pod string
		missing       bool
	}{
		{"cpu cpuset pids", "cpu pids", false},
		{"cpu cpuset pids", "cpuset pids", true},
		{"cpu cpuset pids", "pids", true},
		{"cpu pids", "cpu pids", true},
	} {
		s, top := newTree(t, "kubepods/poda-b")
		check(t, os.WriteFile(filepath.Join(top, "kubepods/cgroup.controllers"), []byte(test.kubepods), 0o600))
		check(t, os.WriteFile(filepath.Join(top, "kubepods/poda-b/cgroup.controllers"), []byte(test.pod), 0o600))
		for _, which := range []string{"first", "second"} {
			if got := tick(s, pending("a-b")); len(got.Missing) > 0 != test.missing || got.Present["a-b"] == test.missing {
				t.Errorf("%+v, at the %s tick: missing are %v, and present %v", test, which, got.Missing, got.Present)
			}
		}
	}
}

func TestACgroupThatIsRemovedGoesMissing(t *testing.T) {
	s, top := newTree(t, "kubepods/poda-b")
	tick(s, pending("a-b"))
	check(t, os.RemoveAll(filepath.Join(top, "kubepods/poda-b")))
	if got := tick(s, pending("a-b")).Missing; len(got) != 1 {
		t.Errorf("missing are %v", got)
	}
}

func TestALimitIsSeenAtOnceAndSoIsItsEnd(t *testing.T) {
	s, top := newTree(t, "kubepods/poda-b")
	set := func(file, content string) {
		check(t, os.WriteFile(filepath.Join(top, "kubepods", file), []byte(content), 0o600))
	}
	tick(s)
	set("pids.max", "100")
	set("pids.current", "100")
	if got := tick(s).NoPIDs; got != "pids.max of /kubepods is 100, and 100 are in use" {
		t.Errorf("got %q", got)
	}
	set("pids.max", "max")
	if got := tick(s).NoPIDs; got != "" {
		t.Errorf("with no limit got %q", got)
	}
}

// A link to itself cannot be read even by root.
func TestWhatCannotBeReadIsNeitherHealthyNorMissing(t *testing.T) {
	for _, path := range []string{
		"cgroup.controllers", "kubepods/cgroup.controllers", "kubepods/burstable", "kubepods/pids.max",
		"kubepods/cgroup.max.descendants", "kubepods/poda-b/cgroup.controllers",
	} {
		s, top := newTree(t, "kubepods/poda-b")
		link := filepath.Join(top, path)
		check(t, os.RemoveAll(link))
		check(t, os.Symlink(link, link))
		got := tick(s, pending("a-b"), pending("c-d"))
		if got.Unreadable == nil || !strings.Contains(got.Unreadable.Message, path) || len(got.Missing) > 0 || got.Incomplete.Ticks > 0 {
			t.Errorf("with %s unreadable got %+v, %v", path, got, got.Unreadable)
		}
	}
}
