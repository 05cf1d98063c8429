//go:build linux

package source

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
)

// RKE2Log is where RKE2's kubelet logs, in place of the journal.
const RKE2Log = "/var/lib/rancher/rke2/agent/logs/kubelet.log"

// JournalBacklog is more lines than journald takes from a unit in a minute, by default.
const JournalBacklog = 25_000

// Options say where the host is, and override what would be detected.
type Options struct {
	HostRoot string
	// KubeletUnit is found among the usual names if it is empty.
	KubeletUnit string
	// KubeletLog is the host's path of a log file to read in place of the journal.
	KubeletLog string
	Cgroups    cgroups.Options
	// NoPodCgroups is the kubelet's cgroupsPerQOS=false.
	NoPodCgroups bool
}

// Resolved returns the options with what follows from HostRoot filled in.
func (o Options) Resolved() Options {
	o.Cgroups.HostRoot = o.HostRoot
	mayBeRKE2 := o.KubeletLog == "" && (o.KubeletUnit == "" || strings.HasPrefix(o.KubeletUnit, "rke2-"))
	if _, err := os.Stat(filepath.Join(o.HostRoot, RKE2Log)); err == nil && mayBeRKE2 {
		o.KubeletLog = RKE2Log
	}
	return o
}

// KubeletUnits are the names under which the kubelet may run.
func (o Options) KubeletUnits() []string {
	if o.KubeletUnit != "" {
		return []string{o.KubeletUnit}
	}
	return []string{
		"kubelet.service", "k3s.service", "k3s-agent.service", "rke2-server.service", "rke2-agent.service",
		"snap.microk8s.daemon-kubelite.service", "origin-node.service", "atomic-openshift-node.service",
	}
}

// KubeletDir is the kubelet's default --root-dir.
const KubeletDir = "/var/lib/kubelet"

// PodLogsDir is the kubelet's default podLogsDir.
const PodLogsDir = "/var/log/pods"

// PodLogs is the folder of a pod's logs.
func PodLogs(hostRoot string, pod evidence.Pod) string {
	return filepath.Join(hostRoot, PodLogsDir, pod.Namespace+"_"+pod.Name+"_"+pod.UID)
}

// RuntimeDir is where the runtime keeps its images by default, or empty if the
// runtime is not known. k3s and RKE2 run a containerd of their own.
func RuntimeDir(kubeletUnit, runtimeUnit string) string {
	switch {
	case runtimeUnit == "crio.service":
		return "/var/lib/containers/storage"
	case runtimeUnit == "containerd.service":
		return "/var/lib/containerd"
	case strings.HasPrefix(kubeletUnit, "k3s"):
		return "/var/lib/rancher/k3s/agent/containerd"
	case strings.HasPrefix(kubeletUnit, "rke2-"):
		return "/var/lib/rancher/rke2/agent/containerd"
	default:
		return ""
	}
}

// DownloadDir is where the runtime keeps a layer until it has arrived, or empty if that is in RuntimeDir.
// See MkDirBigFileTemp in containers/image.
func DownloadDir(runtimeUnit string) string {
	if runtimeUnit == "crio.service" {
		return "/var/tmp"
	}
	return ""
}
