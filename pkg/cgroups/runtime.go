//go:build linux

package cgroups

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer/configs"
)

// A Runtime describes the OCI runtime, as recorded in the state file of a container that it created.
type Runtime struct {
	// Name is "runc" or "crun".
	Name   string
	Driver Driver
	// UnderKubepods is false where the kubelet has cgroupsPerQOS=false.
	UnderKubepods bool
}

// ErrNoContainers means that no container's state could be read.
var ErrNoContainers = errors.New("no state of runc or crun was found")

// ReadRuntime reads the state of the newest Kubernetes container. That shows
// the driver that the runtime uses, whatever its configuration says.
func ReadRuntime(hostRoot string) (Runtime, error) {
	var newest Runtime
	var newestTime time.Time
	for _, root := range []string{"run/containerd/runc/k8s.io", "run/runc", "run/crun"} {
		root = filepath.Join(cmp.Or(hostRoot, "/"), root)
		for _, id := range subfolders(root) {
			dir := filepath.Join(root, id)
			info, err := os.Stat(dir)
			if err != nil || !info.ModTime().After(newestTime) {
				continue
			}
			if runtime, ok := readState(dir); ok {
				newest, newestTime = runtime, info.ModTime()
			}
		}
	}
	if newestTime.IsZero() {
		return newest, ErrNoContainers
	}
	return newest, nil
}

// readState tries both runc's and crun's format, because containerd keeps crun's state under a folder named
// runc.
func readState(dir string) (Runtime, bool) {
	var runc struct {
		Config configs.Config `json:"config"`
	}
	if readJSON(dir+"/state.json", &runc) && runc.Config.Cgroups != nil {
		cgroup := runc.Config.Cgroups
		// Before runc 1.1 the state has no Systemd field, and only ScopePrefix shows the driver.
		return newRuntime("runc", cgroup.Systemd || cgroup.ScopePrefix != "", cgroup.Parent+"/"+cgroup.Path+cgroup.ScopePrefix)
	}
	var crun struct {
		Path    string `json:"cgroup-path"`
		Scope   string `json:"scope"`
		Systemd bool   `json:"systemd-cgroup"`
	}
	if readJSON(dir+"/status", &crun) && crun.Path != "" {
		return newRuntime("crun", crun.Systemd || crun.Scope != "", crun.Path)
	}
	return Runtime{}, false
}

// newRuntime reports false for a container that is not Kubernetes'.
func newRuntime(name string, systemd bool, cgroup string) (Runtime, bool) {
	runtime := Runtime{Name: name, Driver: Cgroupfs, UnderKubepods: strings.Contains(cgroup, "kubepods")}
	if systemd {
		runtime.Driver = Systemd
	}
	// Podman keeps its state in the same folders as CRI-O, so its containers are skipped.
	return runtime, !strings.Contains(cgroup, "libpod")
}

func readJSON[T any](path string, into *T) bool {
	content, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(content, into) == nil
}
