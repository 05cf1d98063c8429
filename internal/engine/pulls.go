package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const (
	// quickGrowth is the most time in which a disk gains a mebibyte while an image is unpacked. Logs seldom keep that pace.
	quickGrowth = 12 * time.Second
	// longestUnpack is for how long after the last download a growing disk may still be an image.
	longestUnpack = 15 * time.Minute
)

// pullProgress follows the growth of the runtime's disk.
type pullProgress struct{ grew, grewQuickly time.Time }

func (p pullProgress) next(host *evidence.Host) pullProgress {
	if host.ImagesGrew.After(p.grew) && host.ImagesGrew.Sub(p.grew) <= quickGrowth {
		p.grewQuickly = host.ImagesGrew
	}
	p.grew = host.ImagesGrew
	return p
}

// imagesMoved is when an image was last seen to arrive or to be unpacked. It is now where nothing can tell.
func (n *node) imagesMoved() time.Time {
	switch received := n.Host.RuntimeReceived; {
	case !n.Usable(evidence.HostSource) || n.Host.ImagesGrew.IsZero():
		return n.Now
	case received.IsZero():
		return n.Host.ImagesGrew
	case n.ago(received) < longestUnpack:
		return latest(received, n.progress.pulls.grewQuickly)
	default:
		return received
	}
}

// pullsStalled is for how long no pull has moved or failed. The kubelet pulls
// one image at a time, so a pull that has failed makes way for the next.
func (n *node) pullsStalled() time.Duration {
	moved := n.imagesMoved()
	for i := range n.Log.Series {
		if s := &n.Log.Series[i]; s.Stage == evidence.StageImage && s.Pod.Name != "" {
			moved = latest(moved, s.Time)
		}
	}
	return n.ago(moved)
}

// pullFailed reports whether the pod's pull has ended badly, so that it is in no queue.
func (p *PodState) pullFailed() bool {
	return p.Stage == evidence.StageImage && (p.Waiting != 0 || len(p.Errors) > 0)
}

// testsPulls reports whether a canary's error at the image stage, or with none its wait there, tells of the node.
// A cluster may be cut off from the canary's registry by design, so only one that has served this node can fail the test.
func (n *node) testsPulls(canary *PodState, err *evidence.Series) bool {
	if err == nil {
		return canary.AlwaysPulls && !canary.pullFailed()
	}
	return canary.AlwaysPulls && (err.Reason != catalog.RegistryUnreachable || n.progress.tests.pulledBefore)
}

// registryAnswered reports whether a canary's pull has had its turn, and was refused, as for a lack of credentials.
func (n *node) registryAnswered(canary *PodState) bool {
	counts := func(s evidence.Series) bool {
		return s.Scope == evidence.NodeScope && s.Needs == 0 && n.testsPulls(canary, &s)
	}
	return canary.Stage == evidence.StageImage && canary.failsAtStage() && !slices.ContainsFunc(canary.Errors, counts)
}

// usersPull reports whether a user's pod waits for its image. Without one a failed pull holds nobody up.
func (n *node) usersPull() bool {
	return slices.ContainsFunc(n.waiting, func(pod *PodState) bool { return !pod.Canary && pod.Stage == evidence.StageImage })
}

// doubtTypos makes an unknown host the node's error, if a pod here has had its image from that registry.
func (n *node) doubtTypos(pod *PodState) {
	served := func(other PodState) bool { return other.Pulled && other.FirstRegistry == pod.Registry }
	for i := range pod.Errors {
		if s := &pod.Errors[i]; s.Stage == evidence.StageImage && strings.Contains(s.Text, "no such host") && slices.ContainsFunc(n.states, served) {
			s.Reason, s.Scope, s.Cause, s.Needs, s.Generic = catalog.RegistryUnreachable, evidence.NodeScope, pod.Registry, 0, false
		}
	}
}
