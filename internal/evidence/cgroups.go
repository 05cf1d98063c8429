package evidence

import "time"

// Cgroups is the state of the kubepods trees.
type Cgroups struct {
	Known      bool
	Unreadable *Unreadable
	// Layout describes the version, the driver and the root, for people.
	Layout string
	// Unused means that the kubelet makes no pod cgroups.
	Unused bool
	// Systemd means that a kubepods tree is systemd's.
	Systemd bool
	// DriverClash says how the kubelet's and the runtime's drivers differ.
	DriverClash string

	NoTree Streak
	// HadTree means that an earlier tick found one.
	HadTree bool
	// Incomplete counts ticks at which kubepods itself lacked controllers.
	Incomplete Streak
	Full       Streak
	// NoPIDs says which cap on the pods' processes is nearly used up.
	NoPIDs string

	// Present holds the UIDs of the pod cgroups that are whole, or lack only a cpuset that kubepods has.
	Present map[string]bool
	// Sandboxed has a key for each active pod that has a cgroup and does not run yet. It says
	// whether that cgroup has a child, which the runtime makes with the sandbox.
	Sandboxed map[string]bool
	// NoContainer has a key for each Pending pod. It is true where the node itself shows that
	// none of the pod's containers was ever made. The pod's status can lag by minutes.
	NoContainer map[string]bool
	// Mounted has a key for each Pending pod of which the node shows whether its volumes are mounted.
	Mounted map[string]bool `json:",omitzero"`
	// Missing holds the bound pods that should have a cgroup, by UID.
	Missing map[string]Streak
	// Expected counts the bound pods that should have one.
	Expected int
	// Orphans holds cgroups that have no pod, and when each was first seen so.
	Orphans map[string]time.Time
	// A new pod cgroup last appeared between BornAfter and BornBefore.
	BornAfter, BornBefore time.Time
}
