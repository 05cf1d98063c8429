package logformat

import (
	"path"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A Program is the kind of program that a line is from.
type Program int

// The programs.
const (
	OtherProgram Program = iota
	Kubelet
	Runtime
	// Init is systemd, its bus or its journal.
	Init
	Kernel
	// Proxy is kube-proxy, where that is a service of the host.
	Proxy
	// Unnamed is for a line with no prefix, whose own words must show whose it is.
	Unnamed
)

// programOf believes the unit where there is one: any program can take any identifier.
func programOf(unit, identifier string) Program {
	switch {
	case unit == "":
		return programNamed(identifier)
	case kubeletUnit(unit):
		return Kubelet
	case unit == "containerd.service", unit == "crio.service", unit == "snap.microk8s.daemon-containerd.service":
		return Runtime
	case unit == "kube-proxy.service":
		return Proxy
	case initUnit(unit):
		return Init
	default:
		return OtherProgram
	}
}

func programNamed(identifier string) Program {
	switch {
	case identifier == "":
		return Unnamed
	case kubeletProgram(identifier):
		return Kubelet
	case identifier == "containerd", identifier == "crio", identifier == "microk8s.daemon-containerd":
		return Runtime
	case initProgram(identifier):
		return Init
	case identifier == "kube-proxy":
		return Proxy
	case identifier == "kernel":
		return Kernel
	default:
		return OtherProgram
	}
}

// kubeletProgram reports whether a syslog identifier is one under which a kubelet runs.
func kubeletProgram(identifier string) bool {
	name := strings.ToLower(path.Base(identifier))
	return strings.Contains(name, "kubelet") || strings.Contains(name, "kubelite") ||
		strings.HasPrefix(name, "k3s") || strings.HasPrefix(name, "rke2") ||
		slices.Contains([]string{"hyperkube", "kubenswrapper", "origin-node", "atomic-openshift-node", "microshift", "k0s"}, name)
}

func kubeletUnit(unit string) bool {
	name, isService := strings.CutSuffix(unit, ".service")
	return isService && slices.Contains([]string{
		"kubelet", "k3s", "k3s-agent", "rke2-server", "rke2-agent", "origin-node", "atomic-openshift-node", "microshift",
		"snap.microk8s.daemon-kubelite", "snap.microk8s.daemon-kubelet", "snap.kubelet.daemon", "snap.kubelet-eks.daemon",
	}, name)
}

// initProgram reports whether an identifier is systemd's, its bus's or its journal's.
func initProgram(identifier string) bool {
	return identifier == "systemd" || identifier == "systemd-journald" || identifier == "journal" || strings.HasPrefix(identifier, "dbus")
}

func initUnit(unit string) bool {
	return unit == "init.scope" || unit == "dbus.service" || unit == "dbus-broker.service" || unit == "systemd-journald.service"
}

// kubeletSource reports whether a file of Go source is found only in the kubelet.
func kubeletSource(file string) bool {
	for _, prefix := range [...]string{
		"kubelet", "kuberuntime_", "pod_workers", "pod_container", "pod_startup", "cgroup_", "container_manager", "container_log",
		"node_container", "qos_container", "remote_runtime", "remote_image", "eviction_manager", "volume_manager", "status_manager",
		"prober", "plugin_manager", "topology_manager", "cpu_manager", "memory_manager", "state_mem", "image_gc", "scope.go",
		"generic.go", "desired_state_of_world_populator", "reconciler_common", "reconciler.go", "operation_generator",
		"nestedpendingoperations", "docker_sandbox", "docker_service", "setters.go", "summary",
	} {
		if strings.HasPrefix(file, prefix) {
			return true
		}
	}
	return false
}

// HasOwnStamp reports whether a line tells its time without a prefix.
func HasOwnStamp(line string) bool {
	return kubeletlog.HasHeader(line) || strings.HasPrefix(line, kubeletJSON) || strings.HasPrefix(line, `time="`)
}
