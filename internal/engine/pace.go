package engine

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

const (
	// slowStart times what the node has lately needed is a wait that is too long, but no more than longestPatience.
	slowStart       = 3
	longestPatience = 5 * time.Minute
	// These are the least that an overloaded node gets, since no pod may yet have shown what it needs.
	canaryUnderLoad, podUnderLoad = 2 * time.Minute, 3 * time.Minute
)

// A start is how long a pod with no error took to get its sandbox, and when it did.
type start struct {
	took time.Duration
	at   time.Time
}

// pace holds the last few starts, oldest first.
type pace []start

func (p pace) add(s start) pace {
	const kept = 5
	return append(slices.Clone(p[max(0, len(p)+1-kept):]), s)
}

// needed is the usual start of the last half hour, or on an overloaded node the slowest.
func (n *node) needed() time.Duration {
	var took []time.Duration
	for _, s := range n.progress.pace {
		if n.ago(s.at) < 30*time.Minute {
			took = append(took, s.took)
		}
	}
	if slices.Sort(took); took == nil {
		return 0
	} else if n.overloaded() {
		return took[len(took)-1]
	}
	return took[(len(took)-1)/2]
}

// patience lengthens a grace by how slow the node is, for a wait that slowness alone could explain.
func (n *node) patience(w wait, grace time.Duration) time.Duration {
	switch {
	case w.err != nil && (!n.overloaded() || !mayBeLoad(w.err)):
		return grace
	case n.overloaded() && w.pod.Canary:
		grace = max(2*grace, canaryUnderLoad)
	case n.overloaded():
		grace = max(2*grace, podUnderLoad)
	case w.pod.Canary && n.ago(latest(n.Kubelet.Started, n.Runtime.Started)) < settled:
		grace *= 2 // A new kubelet or runtime first goes over the pods that are there.
	}
	if w.pod.Canary && w.pod.Stage == evidence.StageImage && n.Host.RuntimeReceived.IsZero() {
		grace = max(grace, n.PullGrace) // Only the disk shows the pull, and a slow one shows there seldom.
	}
	return max(grace, min(slowStart*n.needed(), longestPatience))
}

// overloaded stays true for a while, to bridge the ticks at which few tasks happen to be runnable.
func (n *node) overloaded() bool { return n.ago(n.progress.overloaded) < 30*time.Second }

// mayBeLoad reports whether a lack of CPU could be all that is behind an error.
// A call that times out half done leaves errors of every kind after it.
func mayBeLoad(s *evidence.Series) bool { return s.Generic || s.Timeout }
