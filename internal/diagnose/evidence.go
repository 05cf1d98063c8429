package diagnose

import "time"

// Evidence is what the sources show at one moment.
type Evidence struct {
	Now     time.Time
	Systemd Systemd
	Kubelet Kubelet
	Cgroups Cgroups
	Kernel  Kernel
	Log     Log
	Pods    Pods
}

// Blindness says why a source shows nothing, and how to mend that.
type Blindness struct {
	Reason  Reason
	Message string
}

// The reasons of a condition that is Unknown.
const (
	SystemdUnreachable Reason = "SystemdUnreachable"
	CgroupsUnreadable  Reason = "CgroupsUnreadable"
	LogUnreadable      Reason = "KubeletLogUnreadable"
	PodsUnreadable     Reason = "PodsUnreadable"
	KubeletNotRunning  Reason = "KubeletNotRunning"
	NotYetConfirmed    Reason = "NotYetConfirmed"
)

// A Streak is a run of looks that all found the same thing wrong.
type Streak struct {
	Since time.Time
	Looks int
	// Detail is what the last look found.
	Detail string
}

// Extend adds a look, which ends the streak if detail is empty.
func (s *Streak) Extend(at time.Time, detail string) {
	if detail == "" {
		*s = Streak{}
		return
	}
	if s.Looks == 0 {
		s.Since = at
	}
	s.Looks, s.Detail = s.Looks+1, detail
}

// Systemd is what systemd and its bus answered.
type Systemd struct {
	Blind *Blindness
	// Answered means that it has answered at least once.
	Answered bool
	// OverBus means that the last answer came over the system bus.
	OverBus bool
	Version string
	Units   int
	Jobs    int

	// Silent counts looks that timed out.
	Silent Streak
	// AnswersPrivately means that the private socket works while the bus does not.
	AnswersPrivately bool
	Crowded          Streak
	SliceFails       Streak
	ScopeRefused     Streak
	// SliceDelegate is "supported", "unsupported" or "inconclusive".
	SliceDelegate string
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
}

// Cgroups is the state of the kubepods trees.
type Cgroups struct {
	Blind *Blindness
	// Layout describes the version, the driver and the root, for people.
	Layout string
	// Unused means that the kubelet makes no pod cgroups.
	Unused bool
	// Systemd means that a kubepods tree is systemd's.
	Systemd bool
	// DriverClash says how the kubelet's and the runtime's drivers differ.
	DriverClash string

	NoTree Streak
	// HadTree means that an earlier look found one.
	HadTree bool
	// Incomplete counts looks at which kubepods itself lacked controllers.
	Incomplete Streak
	Full       Streak

	// Present holds the UIDs of the pod cgroups that are whole.
	Present map[string]bool
	// Missing holds the bound pods that should have a cgroup, by UID.
	Missing map[string]Streak
	// Expected counts the bound pods that should have one.
	Expected int
	// Orphans holds cgroups that have no pod, and when each was first seen so.
	Orphans map[string]time.Time
	// A new pod cgroup last appeared between BornAfter and BornBefore.
	BornAfter, BornBefore time.Time
}

// Kernel is the state of limits that all pods share.
type Kernel struct {
	NoPIDs    Streak
	NoInotify Streak
}

// Log is what the kubelet's log says of its present run.
type Log struct {
	Blind  *Blindness
	Trails []Trail
	// Starts holds the time of the first line of each recent run.
	Starts []time.Time
	// Fatal is the last line that ended a run.
	Fatal *Sighting
	// Dropped counts the kubelet's lines that journald threw away.
	Dropped     int
	LastDropped time.Time
	// Hits holds the last match of each of the user's rules, by Rule.Key.
	Hits map[string]Hit
}
