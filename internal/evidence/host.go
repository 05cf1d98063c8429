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
	NoFiles   Streak `json:",omitzero"`
	// TableFull counts the ticks at which the kernel was refusing entries in the conntrack table or a neighbour table.
	TableFull Streak `json:",omitzero"`
	// NearLimit counts those at which any of these limits was nearly used up.
	NearLimit Streak `json:",omitzero"`
	// ReadOnly and Full count ticks at which the kubelet's folder, the runtime's
	// or /run was so. Their details name the path, and for Full what ran out.
	ReadOnly, Full Streak
	// ImagesGrew is when one of the runtime's filesystems had last grown as it does under
	// a pull, or when it was first measured. It is zero if it cannot be measured.
	ImagesGrew time.Time
	// RuntimeReceived is when the runtime last received data from the network or tried to connect, or else when
	// the measurement began. It is taken only while a pod may be pulling, and is zero if it cannot be.
	RuntimeReceived time.Time `json:",omitzero"`
}
