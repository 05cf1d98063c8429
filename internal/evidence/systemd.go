package evidence

import "time"

// Systemd is what systemd and its bus answered.
type Systemd struct {
	// Known means that systemd has been asked, even if it has not answered.
	Known      bool
	Unreadable *Unreadable
	// Asked is when the last tick began.
	Asked time.Time
	// Answered means that it has answered at least once.
	Answered bool
	// OverBus means that the last answer came over the system bus.
	OverBus bool
	// BusRestarted is when the bus was last seen to be in a new run, or zero.
	BusRestarted time.Time
	Version      string
	Units        int
	Jobs         int

	// Silent counts ticks that timed out.
	Silent Streak
	// AnswersPrivately means that the private socket works while the bus does not.
	AnswersPrivately bool
	SliceFails       Streak
	ScopeRefused     Streak
	// SliceDelegate is "supported", "unsupported" or "inconclusive".
	SliceDelegate string
	// ReadOnlyMount is the path of a read-only mount at the kubelet's folder or the runtime's.
	ReadOnlyMount string
	// DownloadsApart means that CRI-O downloads to a filesystem that is neither its store's nor that of /var/log.
	DownloadsApart bool
}

// Kubelet is the state of the kubelet's unit.
type Kubelet struct {
	Unit string
	// State is systemd's ActiveState, or empty if that is not known.
	State string
	// Started is when this run began, or zero if that is not known.
	Started time.Time
	// Restarts counts those that systemd made by itself.
	Restarts int
	// Cgroup is the path of the unit's cgroup.
	Cgroup string
}

// Runtime is the state of the container runtime's unit. It is zero where the
// runtime has no unit of its own.
type Runtime struct {
	Unit    string
	State   string
	Started time.Time
	// Restarts counts those that systemd made by itself.
	Restarts int
	Cgroup   string
	// Frozen counts samples at which the runtime had used no CPU for over a second,
	// though the kubelet, which asks it for its containers every second, had.
	Frozen Streak
}
