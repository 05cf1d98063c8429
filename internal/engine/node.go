package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A node is the evidence of one tick, arranged for the detectors.
type node struct {
	*evidence.Evidence
	*Settings
	progress progress
	// states holds each pod that the API server or the log tells of. The first are those of Pods.All, in its order.
	states []PodState
	// waiting holds the pods that wait for the node with no excuse in their specs, longest wait first.
	waiting []*PodState
	// failing holds those pods' errors, by the problem that each counts toward.
	failing map[catalog.Reason][]wait
	// lines holds the errors of this run of the kubelet that blame the node, newest first.
	lines map[catalog.Reason][]*evidence.Series
	// nodeErrors are those among them that name no pod, but for the kernel's, which may be about one pod's namespace.
	nodeErrors []*evidence.Series
	// canaryExplained means that a problem other than a fallback has the canary as a victim.
	canaryExplained bool
}

// A wait is a pod that may be stuck, with the error that it fails on. With no error only its time at the stage counts.
type wait struct {
	pod *PodState
	err *evidence.Series
	// widespread means that so many workloads fail there that the others which pass do not speak against them.
	widespread bool
}

func newNode(e *evidence.Evidence, s *Settings, before State) *node {
	n := &node{Evidence: e, Settings: s, failing: map[catalog.Reason][]wait{}, lines: map[catalog.Reason][]*evidence.Series{}}
	n.buildStates(before)
	for i := range n.Log.Series {
		if line := &n.Log.Series[i]; line.Scope == evidence.NodeScope && n.current(line) {
			n.lines[line.Reason] = append(n.lines[line.Reason], line)
			if line.Pod == (kubeletlog.Pod{}) && line.Stage != evidence.StageKernel {
				n.nodeErrors = append(n.nodeErrors, line)
			}
		}
	}
	for i := range n.states {
		pod := &n.states[i]
		if pod.excused() {
			continue
		}
		if pod.waits() {
			n.waiting = append(n.waiting, pod)
		}
		for j := range pod.Errors {
			if err := &pod.Errors[j]; err.Scope == evidence.NodeScope && !n.aboutOnePod(err) {
				reason := reasonOf(err)
				n.failing[reason] = append(n.failing[reason], wait{pod: pod, err: err})
			}
		}
	}
	slices.SortStableFunc(n.waiting, func(a, b *PodState) int { return cmp.Or(a.Since.Compare(b.Since), a.Created.Compare(b.Created)) })
	n.inquire(before)
	return n
}

func (n *node) ago(then time.Time) time.Duration { return n.Now.Sub(then) }

// current reports whether the lines are the host's, or from this run of the kubelet.
func (n *node) current(s *evidence.Series) bool {
	return s.Stage.In(evidence.HostStages) || !s.Time.Before(n.Kubelet.Started)
}

func (n *node) kubeletDown() bool { return n.Kubelet.State != "" && n.Kubelet.State != "active" }

// kubeletUnsettled reports whether the kubelet is down, or too young to be trusted.
func (n *node) kubeletUnsettled() bool { return n.kubeletDown() || n.ago(n.Kubelet.Started) < settled }
