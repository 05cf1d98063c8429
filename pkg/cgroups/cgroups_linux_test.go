package cgroups

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const uid, escaped = "0a1b2c3d-1111-2222-3333-444455556666", "0a1b2c3d_1111_2222_3333_444455556666"

// host writes files under a new host root, and returns the root. A relative name is under /sys/fs/cgroup, and a
// name that ends in a slash is a folder.
func host(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		if !strings.HasPrefix(name, "/") {
			name = "/sys/fs/cgroup/" + name
		}
		err := os.MkdirAll(filepath.Dir(root+name), 0o755)
		if !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(root+name, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func detect(t *testing.T, options Options, files map[string]string) Layout {
	t.Helper()
	options.HostRoot = host(t, files)
	layout, err := Detect(options)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func TestPodPath(t *testing.T) {
	for _, c := range []struct {
		tree Tree
		uid  string
		qos  QoS
		want string
	}{
		{Tree{Systemd, "/"}, uid, Guaranteed, "/kubepods.slice/kubepods-pod" + escaped + ".slice"},
		{Tree{Systemd, "/"}, uid, Burstable, "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + escaped + ".slice"},
		{Tree{Systemd, "/kubelet"}, "ab12", BestEffort, "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-podab12.slice"},
		{Tree{Systemd, "/my-root"}, "ab12", Guaranteed, "/my_root.slice/my_root-kubepods.slice/my_root-kubepods-podab12.slice"},
		{Tree{Cgroupfs, "/"}, uid, Guaranteed, "/kubepods/pod" + uid},
		{Tree{Cgroupfs, "/kubelet"}, uid, BestEffort, "/kubelet/kubepods/besteffort/pod" + uid},
		{Tree{Cgroupfs, "/"}, "/../../x", Guaranteed, "/kubepods/pod_.._.._x"},
	} {
		if got := c.tree.PodPath(c.uid, c.qos); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestDetect(t *testing.T) {
	for name, c := range map[string]struct {
		options Options
		folders []string
		version Version
		trees   []Tree
	}{
		"kubeadm":        {folders: []string{"cgroup.controllers", "kubepods.slice/", "system.slice/"}, version: V2, trees: []Tree{{Systemd, "/"}}},
		"kind":           {folders: []string{"cgroup.controllers", "kubelet.slice/kubelet-kubepods.slice/"}, version: V2, trees: []Tree{{Systemd, "/kubelet"}}},
		"old kind":       {folders: []string{"memory/cgroup.procs", "memory/kubelet/kubepods/"}, version: V1, trees: []Tree{{Cgroupfs, "/kubelet"}}},
		"hybrid":         {folders: []string{"memory/cgroup.procs", "unified/cgroup.controllers", "memory/kubepods/"}, version: Hybrid, trees: []Tree{{Cgroupfs, "/"}}},
		"no pod cgroups": {folders: []string{"cgroup.controllers", "system.slice/"}, version: V2},
		"nested cluster": {folders: []string{"cgroup.controllers", "system.slice/docker-1.scope/kubepods.slice/", "docker/1/kubepods/"}, version: V2},
		"both drivers":   {folders: []string{"cgroup.controllers", "kubepods/", "kubepods.slice/"}, version: V2, trees: []Tree{{Systemd, "/"}, {Cgroupfs, "/"}}},
		"driver given":   {Options{Driver: Cgroupfs}, []string{"cgroup.controllers", "kubepods/", "kubepods.slice/"}, V2, []Tree{{Cgroupfs, "/"}}},
		"root given":     {Options{Root: "a/b/"}, []string{"cgroup.controllers", "a/b/kubepods/", "kubepods/"}, V2, []Tree{{Cgroupfs, "/a/b"}}},
		"version given":  {Options{Version: V1}, []string{"memory/cgroup.procs", "unified/cgroup.controllers"}, V1, nil},
	} {
		files := map[string]string{}
		for _, folder := range c.folders {
			files[folder] = ""
		}
		if got := detect(t, c.options, files); got.Version != c.version || !cmp.Equal(got.Trees, c.trees) {
			t.Errorf("%s: got %s %v", name, got.Version, got.Trees)
		}
	}
}

func TestDetectNamesAMissingMount(t *testing.T) {
	root := host(t, map[string]string{"memory/": ""})
	if _, err := Detect(Options{HostRoot: root}); !errors.Is(err, ErrNotMounted) || !strings.Contains(err.Error(), root+"/sys/fs/cgroup") {
		t.Errorf("got %v", err)
	}
}

func TestVerifyRequiresTheKubeletsControllers(t *testing.T) {
	v2 := detect(t, Options{}, map[string]string{
		"cgroup.controllers": "cpuset cpu io memory pids rdma\n", "whole/cgroup.controllers": "cpuset cpu memory pids", "part/cgroup.controllers": "io memory pids cpuset",
	})
	v1 := detect(t, Options{}, map[string]string{
		"cpu/cgroup.procs": "", "memory/cgroup.procs": "", "blkio/cgroup.procs": "", "cpu/whole/": "", "memory/whole/": "", "memory/part/": "", "blkio/none/": "",
	})
	for _, layout := range []Layout{v1, v2} {
		if err := layout.Verify("/whole"); err != nil {
			t.Errorf("%s: %v", layout.Version, err)
		}
		if got := layout.VerifyPods([]PodCgroup{{Path: "/whole"}, {Path: "/part"}, {Path: "/none"}}); got[0] != nil || got[1] == nil || !errors.Is(got[2], ErrAbsent) {
			t.Errorf("%s: got %v", layout.Version, got)
		}
		if err := layout.Verify("/none"); !errors.Is(err, ErrAbsent) {
			t.Errorf("%s: got %v", layout.Version, err)
		}
		if err, _ := errors.AsType[*IncompleteError](layout.Verify("/part")); err == nil || !cmp.Equal(err.Missing, []string{"cpu"}) {
			t.Errorf("%s: got %v", layout.Version, err)
		}
	}
}

func TestPodsListsTheCgroupsThatPodPathNames(t *testing.T) {
	for _, tree := range []Tree{{Systemd, "/"}, {Systemd, "/kubelet"}, {Cgroupfs, "/"}} {
		files := map[string]string{"cgroup.controllers": ""}
		var want []PodCgroup
		for _, qos := range []QoS{Guaranteed, Burstable, BestEffort} {
			files[tree.PodPath(uid, qos)[1:]+"/container/"] = ""
			want = append(want, PodCgroup{uid, tree, tree.PodPath(uid, qos)})
		}
		if diff := cmp.Diff(want, detect(t, Options{}, files).Pods()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNeedsCgroup(t *testing.T) {
	for name, c := range map[string]struct {
		pod                Pod
		networkReady, want bool
	}{
		"pending":                 {Pod{Phase: "Pending", Admitted: true}, true, true},
		"running":                 {Pod{Phase: "Running", Admitted: true}, true, true},
		"not yet seen":            {Pod{Phase: "Pending"}, true, false},
		"finished":                {Pod{Phase: "Succeeded", Admitted: true}, true, false},
		"failed":                  {Pod{Phase: "Failed", Admitted: true}, true, false},
		"terminating":             {Pod{Phase: "Running", Admitted: true, Terminating: true}, true, false},
		"no network":              {Pod{Phase: "Pending", Admitted: true}, false, false},
		"no network, hostNetwork": {Pod{Phase: "Pending", Admitted: true, HostNetwork: true}, false, true},
	} {
		if got := c.pod.NeedsCgroup(c.networkReady); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if got := (Pod{UID: uid, MirrorOf: "ab12"}).CgroupUID(); got != "ab12" {
		t.Errorf("a static pod's cgroup has the UID %s", got)
	}
}

func TestLimits(t *testing.T) {
	layout := detect(t, Options{}, map[string]string{
		"cgroup.controllers": "", "cgroup.max.descendants": "max\n", "cgroup.max.depth": "3\n",
		"kubepods.slice/cgroup.max.descendants": "9\n", "kubepods.slice/cgroup.stat": "nr_descendants 8\nnr_dying_descendants 2\n",
		"kubepods.slice/pids.max": "100\n", "kubepods.slice/pids.current": "7\n",
	})
	want := []Limit{{"/kubepods.slice", "cgroup.max.descendants", 8, 9}, {"/kubepods.slice", "pids.max", 7, 100}, {"/", "cgroup.max.depth", 3, 3}}
	if diff := cmp.Diff(want, layout.Limits(layout.Trees[0])); diff != "" {
		t.Error(diff)
	}
}

func TestReadRuntime(t *testing.T) {
	const containerd = "/run/containerd/runc/k8s.io/1/"
	for name, c := range map[string]struct {
		file, content string
		want          Runtime
	}{
		"runc":           {containerd + "state.json", `{"config":{"cgroups":{"parent":"kubepods-pod1.slice","scope_prefix":"cri-containerd","Systemd":true}}}`, Runtime{"runc", Systemd, true}},
		"runc 1.0":       {"/run/runc/1/state.json", `{"config":{"cgroups":{"parent":"kubepods-pod1.slice","scope_prefix":"crio"}}}`, Runtime{"runc", Systemd, true}},
		"runc, cgroupfs": {containerd + "state.json", `{"config":{"cgroups":{"path":"/kubepods/pod1/1"}}}`, Runtime{"runc", Cgroupfs, true}},
		"no pod cgroups": {containerd + "state.json", `{"config":{"cgroups":{"path":"/k8s.io/1"}}}`, Runtime{"runc", Cgroupfs, false}},
		"crun":           {"/run/crun/1/status", `{"cgroup-path":"/kubepods.slice/crio-1.scope/container","scope":"crio-1.scope","systemd-cgroup":true}`, Runtime{"crun", Systemd, true}},
		"podman":         {"/run/crun/1/status", `{"cgroup-path":"/machine.slice/libpod-1.scope","systemd-cgroup":true}`, Runtime{}},
		"half written":   {"/run/runc/1/state.json", `{"config":`, Runtime{}},
	} {
		got, err := ReadRuntime(host(t, map[string]string{c.file: c.content}))
		if got != c.want || errors.Is(err, ErrNoContainers) != (c.want == Runtime{}) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestReadRuntimeUsesTheNewestContainer(t *testing.T) {
	root := host(t, map[string]string{
		"/run/runc/a/state.json": `{"config":{"cgroups":{"path":"/kubepods/pod1/a"}}}`,
		"/run/runc/b/state.json": `{"config":{"cgroups":{"parent":"kubepods.slice","Systemd":true}}}`,
	})
	if err := os.Chtimes(root+"/run/runc/b", time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadRuntime(root); got.Driver != Cgroupfs {
		t.Errorf("got %+v, %v", got, err)
	}
}
