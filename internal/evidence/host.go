package evidence

import "time"

// Host is the state of what all pods share: the kernel's limits, and the
// filesystems that the kubelet and the runtime write to.
type Host struct {
	Known      bool
	Unreadable *Unreadable

	// Overloaded means that far more tasks want to run than there are processors.
	Overloaded bool

	NoPIDs    Streak
	NoInotify Streak
	// ReadOnly and Full count ticks at which the kubelet's folder, the runtime's
	// or /run was so. Their details name the path, and for Full what ran out.
	ReadOnly, Full Streak
	// ImagesGrew is when one of the runtime's filesystems had last grown as it does under
	// a pull, or when it was first measured. It is zero if it cannot be measured.
	ImagesGrew time.Time
}
