package evidence

import (
	"strings"
	"time"
)

// Pods is what the API server says of this node.
type Pods struct {
	Unreadable *Unreadable
	// Known is false with no API server, whether one is wanted or not.
	Known bool
	All   []Pod
	// ReadySince is when the node last became Ready, or zero if it is not.
	ReadySince time.Time
	// Departed holds the pods that have lately gone, since WatchedSince.
	Departed     []Pod
	WatchedSince time.Time
	// Cordoned is when the node was last seen closed to new pods.
	Cordoned time.Time
	// Skew is how far the API server's clock, which stamps Created and Left, is ahead of the node's.
	Skew    time.Duration
	Plugins Plugins `json:",omitzero"`
}

// A Pod is one that is bound to this node.
type Pod struct {
	Namespace, Name string
	// UID is the one in its cgroup's name and in the kubelet's log.
	UID    string
	Static bool
	// Canary means that it is the agent's own test of the node.
	Canary bool
	// Paths are those that a canary tries.
	Paths Path `json:",omitzero"`
	// Agent means that the agent itself runs in it.
	Agent bool
	// Owner is the same for the replicas of one workload.
	Owner       string
	Phase, QoS  string
	HostNetwork bool
	Terminating bool
	// Admitted is when the kubelet took it on, or zero.
	Admitted time.Time
	// Running means that a container runs, and Started is when the last one began.
	Running bool
	Started time.Time
	// OddLimits means that its limits are too small or too large to work.
	OddLimits bool
	Features  Feature
	// AwaitsHook means that a container has a postStart hook, and is not known to be past it.
	AwaitsHook bool
	// Blocked means that the kubelet has refused to run it, and keeps it Pending.
	Blocked bool
	// Waiting is StageImage or StageContainer where a container's status shows
	// a failure there, with that status's reason and message.
	Waiting                       Stage
	WaitingReason, WaitingMessage string
	// HasSandbox comes from the status, which lags for as long as a pull takes.
	HasSandbox bool
	// Volume describes its first volume that the kubelet cannot mount alone.
	Volume string
	// HasVolume means that it has such a volume. Volume is set only while it starts.
	HasVolume bool `json:",omitzero"`
	// Registry is that of the next image it may pull, or empty if it pulls none.
	Registry string
	// FirstRegistry is that of its first container's image, pulled or not.
	FirstRegistry string
	// AlwaysPulls is that container's pull policy. Pulled means that the node has had the image from that registry.
	AlwaysPulls, Pulled bool `json:",omitzero"`
	// Rebooted means that its containers ended with the node, and that none has started since.
	Rebooted bool   `json:",omitzero"`
	Plugin   Plugin `json:",omitzero"`
	// StopGrace is the longest grace period that it may be given, until the kubelet reports it stopped.
	StopGrace time.Duration
	// Devices names a device-plugin resource that it holds.
	Devices string
	// MovableAt is its resourceVersion, and is set only while it would lose nothing
	// by being deleted, and could be replaced on another node.
	MovableAt string

	PriorityClass string
	// Controller is KIND/NAME, and Template tells its revisions apart.
	Controller, Template string
	// Left is when its deletion was asked for or seen, or zero.
	Created, Left time.Time
	// Changed is when one of its conditions last did.
	Changed time.Time
	Ready   bool
	// NeverReady means that it is known not to have been ready since the kubelet took it on.
	NeverReady bool `json:",omitzero"`
	// ReadyDelay is the longest that its spec has the kubelet wait before a first probe.
	ReadyDelay time.Duration `json:",omitzero"`
	// Elsewhere is for a listed pod of whose controller no pod is ready on this node. It counts the nodes on which one is.
	Elsewhere int `json:",omitzero"`
	// Rejection is status.reason and status.message, if the kubelet refused it.
	Rejection, RejectionMessage string
	// Restarts is the sum over its containers, and Crash is about the worst.
	Restarts int
	Crash    Crash
}

// LongRun is how long a container must run for the kubelet to forget its crashes.
const LongRun = 10 * time.Minute

// ThirdBackOff is the kubelet's pause after a container's third crash in a row.
const ThirdBackOff = 40 * time.Second

// BackOff reads the length of the pause from the kubelet's words about a container that has crashed.
func BackOff(message string) (_ time.Duration, told bool) {
	_, rest, _ := strings.Cut(message, "ack-off ")
	length, _, _ := strings.Cut(rest, " ")
	backOff, err := time.ParseDuration(length)
	return backOff, err == nil
}

// A Crash is the last end of a container.
type Crash struct {
	Container string
	ExitCode  int
	Restarts  int
	// Ran is for how long it ran.
	Ran time.Duration
	// Down means that it waits to be started again, and Looping that its status shows a run of crashes too.
	Down, Looping bool
	// UpSince is when it started again, if it runs now.
	UpSince time.Time
}

// FullName is NAMESPACE/NAME.
func (p Pod) FullName() string { return p.Namespace + "/" + p.Name }

// Active reports whether the kubelet should be running the pod.
func (p Pod) Active() bool { return !p.Terminating && (p.Phase == "Pending" || p.Phase == "Running") }

// Starting reports whether the pod has yet to get its containers, for the first time or after a reboot.
func (p Pod) Starting() bool { return p.Phase == "Pending" || p.Rebooted }

// Movable reports whether MovableAt is set.
func (p Pod) Movable() bool { return p.MovableAt != "" }
