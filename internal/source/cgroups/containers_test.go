//go:build linux

package cgroups

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeagent/nodeagent/internal/source"
)

func TestOnlyTheNodeShowsThatNoContainerWasMade(t *testing.T) {
	for name, c := range map[string]struct {
		cgroups []string
		// logs is a folder below the pod's own, or "." for that one.
		logs string
		want bool
	}{
		"no cgroup":                          {nil, "", true},
		"an empty cgroup":                    {[]string{"kubepods/poda-b"}, "", true},
		"a sandbox that fails":               {[]string{"kubepods/poda-b"}, ".", true},
		"a sandbox of two cgroups":           {[]string{"kubepods/poda-b", "kubepods/poda-b/1", "kubepods/poda-b/conmon-1"}, ".", true},
		"a container in its hook":            {[]string{"kubepods/poda-b", "kubepods/poda-b/1", "kubepods/poda-b/2"}, "main", false},
		"a container whose cgroups are gone": {nil, "init", false},
		"a sandbox whose logs are elsewhere": {[]string{"kubepods/poda-b", "kubepods/poda-b/1"}, "", false},
	} {
		s, _ := newTree(t, c.cgroups...)
		if c.logs != "" {
			check(t, os.MkdirAll(filepath.Join(s.options.HostRoot, source.PodLogsDir, "shop_web_a-b", c.logs), 0o755))
		}
		pod := pending("a-b")
		pod.Namespace, pod.Name = "shop", "web"
		if got := tick(s, pod).NoContainer["a-b"]; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestASandboxThatHasGoneIsRemembered(t *testing.T) {
	s, top := newTree(t, "kubepods/poda-b", "kubepods/poda-b/1")
	tick(s, pending("a-b"))
	check(t, os.RemoveAll(filepath.Join(top, "kubepods/poda-b/1")))
	if tick(s, pending("a-b")).NoContainer["a-b"] {
		t.Error("a container may have run in it")
	}
}
