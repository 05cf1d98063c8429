package cgroups

// A QoS is a pod's class, as in its status.qosClass.
type QoS string

// The three classes.
const (
	Guaranteed QoS = "Guaranteed"
	Burstable  QoS = "Burstable"
	BestEffort QoS = "BestEffort"
)

// A Pod holds what decides whether a pod has a cgroup, and what it is called.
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

// CgroupUID is the UID in the pod's cgroup and in the kubelet's log. A static
// pod's is not its mirror's.
func (p Pod) CgroupUID() string {
	if p.MirrorOf != "" {
		return p.MirrorOf
	}
	return p.UID
}

// NeedsCgroup reports whether the kubelet should have made the pod's cgroup.
// It does so before volumes, sandbox and images, so a Pending pod needs one.
func (p Pod) NeedsCgroup(networkReady bool) bool {
	active := p.Phase == "Pending" || p.Phase == "Running"
	return active && p.Admitted && !p.Terminating && (networkReady || p.HostNetwork)
}
