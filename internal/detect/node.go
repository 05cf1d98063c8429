package detect

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Node is the evidence of one look, as a detector reads it.
type Node struct {
	*evidence.Evidence
	*Thresholds
	System SystemPods
	// Excuses holds the stages at which a problem's wording is about what the pod asks for, and not about the whole node.
	Excuses map[evidence.Reason]evidence.Stage
	// UnknownCauses holds the problem that an unknown error at each stage counts toward.
	UnknownCauses map[evidence.Stage]evidence.Reason
	// Staged holds each pod that the API server or the log tells of.
	Staged   []Pod
	Progress Progress

	// Reason is the problem that is being looked for.
	Reason evidence.Reason
	// Previous is its last finding, if that still stands.
	Previous *Result
	// Cleared is when an earlier agent set its condition False, or zero.
	Cleared time.Time
	// SuspectedSince is when it was first suspected, or now.
	SuspectedSince time.Time
	// Found holds the problems that this look has found so far.
	Found map[evidence.Reason]bool
	// CanaryExplained means that one of them has the canary as a victim.
	CanaryExplained bool
	// CanaryAwaited is since when a finding has been held back for the canary's word, or zero.
	CanaryAwaited time.Time
}

func (n *Node) ago(then time.Time) time.Duration { return n.Now.Sub(then) }

// current reports whether the lines are the kernel's, or from this run of the kubelet.
func (n *Node) current(s *evidence.Series) bool {
	return s.Stage == evidence.StageKernel || !s.Time.Before(n.Kubelet.Started)
}

// lines returns the current series of the problem, newest first.
func (n *Node) lines() (found []evidence.Series) {
	for i := range n.Log.Series {
		if s := &n.Log.Series[i]; s.Reason == n.Reason && s.Scope == evidence.NodeScope && n.current(s) {
			found = append(found, *s)
		}
	}
	return found
}

func (n *Node) kubeletDown() bool { return n.Kubelet.State != "" && n.Kubelet.State != "active" }

// KubeletUnsettled reports whether the kubelet is down, or too young to be trusted.
func (n *Node) KubeletUnsettled() bool { return n.kubeletDown() || n.ago(n.Kubelet.Started) < settled }

// waited is for how long a working kubelet has left the pod at its stage.
func (n *Node) waited(pod *Pod) time.Duration {
	if n.kubeletDown() {
		return 0
	}
	waited := min(n.ago(pod.Since), n.ago(n.Kubelet.Started))
	if pod.HostNetwork && pod.Stage == evidence.StageCgroup {
		return waited // The kubelet starts these before the network is ready.
	}
	if n.Progress.ReadySince.IsZero() {
		return 0
	}
	return min(waited, n.ago(n.Progress.ReadySince))
}
