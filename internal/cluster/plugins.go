package cluster

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// driversAnnotation has a key for each registered CSI driver. Reading it needs no right to CSINodes.
// Source: kubernetes/kubernetes, pkg/volume/csi/nodeinfomanager, updateNodeIDInNode and removeNodeIDFromNode.
const driversAnnotation = "csi.volume.kubernetes.io/nodeid"

// Plugins reads what the kubelet has registered.
func Plugins(node *corev1.Node) evidence.Plugins {
	var drivers map[string]string
	listed := node.Annotations[driversAnnotation]
	p := evidence.Plugins{Known: listed == "" || json.Unmarshal([]byte(listed), &drivers) == nil}
	p.Drivers = slices.Sorted(maps.Keys(drivers))
	p.Attaching = slices.ContainsFunc(node.Status.VolumesInUse, func(name corev1.UniqueVolumeName) bool {
		return !slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool { return v.Name == name })
	})
	// The kubelet marks a plugin's devices unhealthy when it has gone, and takes them off the capacity five minutes later.
	// Source: kubernetes/kubernetes, pkg/kubelet/cm/devicemanager/manager.go, PluginDisconnected and GetCapacity.
	for name, capacity := range node.Status.Capacity {
		if healthy, counted := node.Status.Allocatable[name]; counted && healthy.IsZero() && !capacity.IsZero() && strings.Contains(string(name), "/") {
			p.NoDevices = append(p.NoDevices, string(name))
		}
	}
	slices.Sort(p.NoDevices)
	return p
}

// pluginOf goes by the host's folders that a pod mounts, which no ordinary pod may. kube-proxy
// and a DNS cache mount none of their own, so they go by name, which is the DaemonSet's or a static pod's.
func pluginOf(pod *corev1.Pod, name string) (plugin evidence.Plugin) {
	switch {
	case strings.Contains(name, "kube-proxy"):
		plugin.Networking = evidence.PartProxy
	case slices.Contains(strings.Split(name, "-"), "dns") || strings.Contains(name, "localdns") || strings.Contains(name, "coredns"):
		plugin.Networking = evidence.PartDNS
	}
	registers := false
	for _, volume := range pod.Spec.Volumes {
		if volume.HostPath == nil {
			continue
		}
		switch parent, folder := path.Split(path.Clean(volume.HostPath.Path)); {
		case folder == "net.d", folder == "cni", folder == "bin" && path.Base(parent) == "cni":
			plugin.Networking |= evidence.PartNetwork
		case folder == "plugins_registry":
			registers = true
		case folder == "device-plugins":
			plugin.Devices = true
		case path.Base(parent) == "plugins" && folder != "kubernetes.io":
			plugin.Driver = strings.Clone(folder)
		}
	}
	if !registers {
		plugin.Driver = ""
	}
	return plugin
}
