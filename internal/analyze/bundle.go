package analyze

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// skipped reports whether a member of a must-gather or a sosreport is no log of
// a host's. Pods' logs and specs are left out since a pod can say anything.
func skipped(member string) bool {
	folders := strings.Split(member, "/")
	for i, folder := range folders[:len(folders)-1] {
		hostRoot := i > 0 && strings.HasPrefix(folders[i-1], "sosreport-")
		switch {
		case i == 0: // The folder that the user named.
		case slices.Contains([]string{"namespaces", "cluster-scoped-resources", "pods", "containers", "audit_logs", "static-pods", "monitoring", "etcd_info", ".git"}, folder):
			return true
		case hostRoot && slices.Contains([]string{"proc", "sys", "etc", "usr", "lib", "boot", "dev", "sos_reports", "sos_logs"}, folder):
			return true
		}
	}
	return slices.Contains([]string{".yaml", ".yml", ".html", ".js", ".png", ".jpg", ".pcap", ".db", ".pem", ".crt"}, path.Ext(member))
}

// nodeOf reads a node's name from the path of a member of a bundle.
func nodeOf(member string) (name string, sure bool) {
	if m := regexp.MustCompile(`(?:^|/)nodes/([^/]+)/`).FindStringSubmatch(member); m != nil {
		return m[1], true
	}
	// sosreport-HOST[-CASE]-DATE-RANDOM
	if m := regexp.MustCompile(`sosreport-([^/]+?)(?:-\d{7,})?-\d{4}-\d\d-\d\d`).FindStringSubmatch(member); m != nil {
		return m[1], false
	}
	return "", false
}

// kubeletProgram reports whether a syslog identifier is one under which a kubelet runs.
func kubeletProgram(identifier string) bool {
	name := strings.ToLower(path.Base(identifier))
	return strings.Contains(name, "kubelet") || strings.Contains(name, "kubelite") || strings.HasPrefix(name, "k3s") || strings.HasPrefix(name, "rke2") ||
		slices.Contains([]string{"hyperkube", "kubenswrapper", "origin-node", "atomic-openshift-node", "microshift", "k0s"}, name)
}

func kubeletUnit(unit string) bool {
	name, isService := strings.CutSuffix(unit, ".service")
	return isService && slices.Contains([]string{"kubelet", "k3s", "k3s-agent", "rke2-server", "rke2-agent", "snap.microk8s.daemon-kubelite",
		"snap.microk8s.daemon-kubelet", "snap.kubelet.daemon", "snap.kubelet-eks.daemon", "origin-node", "atomic-openshift-node", "microshift"}, name)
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
	for _, prefix := range [...]string{"kubelet", "kuberuntime_", "pod_workers", "pod_container", "pod_startup", "cgroup_", "container_manager", "container_log",
		"node_container", "qos_container", "remote_runtime", "remote_image", "eviction_manager", "volume_manager", "status_manager", "prober", "plugin_manager",
		"topology_manager", "cpu_manager", "memory_manager", "state_mem", "image_gc", "scope.go", "generic.go", "desired_state_of_world_populator",
		"reconciler_common", "reconciler.go", "operation_generator", "nestedpendingoperations", "docker_sandbox", "docker_service", "setters.go", "summary"} {
		if strings.HasPrefix(file, prefix) {
			return true
		}
	}
	return false
}
