package cgroups

// A QoS is a pod's class, as in its status.qosClass.
type QoS string

// The three classes.
const (
	Guaranteed QoS = "Guaranteed"
	Burstable  QoS = "Burstable"
	BestEffort QoS = "BestEffort"
)

// A Pod holds the fields that decide whether a pod should have a cgroup, and the cgroup's name.
type Pod struct {
	UID string
	// MirrorOf is the kubernetes.io/config.mirror annotation, if there is one.
	MirrorOf string
	// Phase is status.phase.
	Phase string
	// Admitted means that status.startTime is set and status.reason is not.
	Admitted    bool
	Terminating bool
	HostNetwork bool
}

// CgroupUID returns the UID that names the pod in its cgroup and in the kubelet's log. For a static pod that
// differs from the UID of its mirror pod.
func (p Pod) CgroupUID() string {
	if p.MirrorOf != "" {
		return p.MirrorOf
	}
	return p.UID
}

// NeedsCgroup reports whether the kubelet should have created the pod's cgroup. The kubelet creates it before
// it mounts volumes, starts the sandbox or pulls images, so a Pending pod needs one too.
func (p Pod) NeedsCgroup(networkReady bool) bool {
	active := p.Phase == "Pending" || p.Phase == "Running"
	return active && p.Admitted && !p.Terminating && (networkReady || p.HostNetwork)
}
