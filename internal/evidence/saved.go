package evidence

import "time"

// Saved is what only saved files are judged for. On a live cluster Kubernetes shows most of it by itself.
type Saved struct {
	// Series have SavedScope. They are those that are under way now, each whole, with its later lines.
	Series []Series
	// Recovered holds the time of the last line that ended each outage.
	Recovered map[Reason]time.Time
	// Whole means that all of the log has been read. End is then the time of the kubelet's last line.
	Whole bool
	End   time.Time
	// NotReady is from a saved node whose Ready condition is not True.
	NotReady *Streak
}

// Recovery is the Cause of a match whose line says that an outage is over.
const Recovery = "recovery"
