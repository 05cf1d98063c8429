package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A PodState is all that a detector knows of a pod. Its status, its cgroup and the log give it.
type PodState struct {
	*evidence.Pod
	// Bound is false for a pod that only the log tells of.
	Bound bool
	Stage evidence.Stage
	// Since is when it came to that stage.
	Since time.Time
	// Errors are the kubelet's ongoing failures at it, newest first.
	Errors []evidence.Series
	Excuse Excuse
	// Probes are the failures of its probes.
	Probes []evidence.Series

	// oldSandboxStays means that it waits for its last sandbox to be taken down.
	oldSandboxStays bool
	// cleared means that enough canaries have passed its stage since it came there.
	cleared bool
	// restartsFast means that the agent has seen it restart at the pace of a crash loop.
	restartsFast bool
}

// buildStates works out each pod's errors, then its stage, the time at which it came there, and last its excuse.
func (n *node) buildStates(before State) {
	n.states = make([]PodState, 0, len(n.Pods.All))
	for i := range n.Pods.All {
		n.states = append(n.states, PodState{Pod: &n.Pods.All[i], Bound: true})
	}
	n.attachErrors()
	n.restageTeardowns()
	for i := range n.states {
		n.states[i].Stage = n.stageOf(&n.states[i])
	}
	n.progress = n.nextProgress(before)
	for i := range n.states {
		n.attachStatusError(&n.states[i])
		n.doubtTypos(&n.states[i])
	}
	n.excusePods()
	n.followCanary()
	n.clearPods()
	n.followPaths()
}

// waits reports whether the pod waits for the node to start or to stop it. A pull that has failed is a wait only on an error of the node's.
func (p *PodState) waits() bool {
	ownPull := p.pullFailed() && !slices.ContainsFunc(p.Errors, func(s evidence.Series) bool { return s.Scope == evidence.NodeScope })
	return p.Bound && (p.Active() || p.Stage == evidence.StageStop) && !p.Stage.In(evidence.NoStage|evidence.StageRunning) && !ownPull
}

// failsAtStage reports whether the kubelet has an error for the stage that the pod is at.
func (p *PodState) failsAtStage() bool {
	return slices.ContainsFunc(p.Errors, func(s evidence.Series) bool { return s.Stage == p.Stage })
}

// likeCanary reports whether the canary asks the same of the node as the pod does at its stage.
func (p *PodState) likeCanary() bool {
	switch p.Stage {
	case evidence.StageAdmission, evidence.StageCgroup:
		return true // A device plugin that hangs stops the canary's admission too.
	case evidence.StageVolumes:
		return p.Volume == ""
	case evidence.StageSandbox:
		return p.Devices == ""
	case evidence.StageContainer:
		return p.Devices == "" && p.Volume == ""
	}
	return false
}

// A Victim is a pod that a problem keeps from running or from stopping.
type Victim struct {
	// UID is the one in its cgroup's name.
	UID string
	// Name is NAMESPACE/NAME.
	Name string
	// Owner is the same for the replicas of one workload.
	Owner  string
	Static bool
	// Canary means that it is the agent's own pod, which is not to be counted or moved.
	Canary bool
	// Tries counts the times that the kubelet has been seen to fail at it.
	Tries int
}

// VictimOf names a pod as well as is known.
func VictimOf(pod *evidence.Pod) Victim {
	name := pod.FullName()
	if pod.Name == "" || pod.Namespace == "" {
		name = cmp.Or(pod.Name, pod.UID)
	}
	return Victim{UID: pod.UID, Name: text.Quote(name), Owner: pod.Owner, Static: pod.Static, Canary: pod.Canary}
}

func hasCanary(victims []Victim) bool {
	return slices.ContainsFunc(victims, func(v Victim) bool { return v.Canary })
}

// A Waiter is a pod that waits for the node, with nothing in its spec to explain it.
type Waiter struct {
	Victim
	Stage evidence.Stage
	Since time.Time
	// Failing means that the kubelet has said why.
	Failing bool
}

// waiters returns the users' pods that wait to start or to stop, longest wait first.
func (n *node) waiters() (waiters []Waiter) {
	for _, pod := range n.waiting {
		if !pod.Canary {
			waiters = append(waiters, pod.waiter())
		}
	}
	return waiters
}

func (p *PodState) waiter() Waiter {
	return Waiter{VictimOf(p.Pod), p.Stage, p.Since, len(p.Errors) > 0}
}
