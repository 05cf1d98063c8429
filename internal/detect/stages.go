package detect

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A Pod is a pod with its stage, which its status, its cgroup and the log give.
type Pod struct {
	*evidence.Pod
	// Bound is false for a pod that only the log tells of.
	Bound bool
	Stage evidence.Stage
	// Since is when it came to that stage.
	Since time.Time
	// Errors are the kubelet's ongoing failures at it, newest first.
	Errors []evidence.Series

	// explained means that its own spec is what holds it up, and doubtful that only a test could tell.
	explained, doubtful bool
	// acquitted means that a canary has passed the stage since the pod came to it.
	acquitted bool
	// oldSandboxStays means that it waits for its last sandbox to be taken down.
	oldSandboxStays bool
	// restartsFast means that the agent has seen it restart at the pace of a crash loop.
	restartsFast bool
}

// VictimOf names a pod as well as is known.
func VictimOf(pod *evidence.Pod) Victim {
	name := pod.FullName()
	if pod.Name == "" || pod.Namespace == "" {
		name = cmp.Or(pod.Name, pod.UID)
	}
	return Victim{UID: pod.UID, Name: text.Quote(name), Owner: pod.Owner, Static: pod.Static, Canary: pod.Canary}
}

// StagePods fills Staged and Progress. before is the last look's Progress, and
// the matcher reads the errors in containers' statuses.
func (n *Node) StagePods(before Progress, matcher *logmatch.Matcher) {
	n.Staged = make([]Pod, 0, len(n.Pods.All))
	for i := range n.Pods.All {
		n.Staged = append(n.Staged, Pod{Pod: &n.Pods.All[i], Bound: true})
	}
	n.attachErrors()
	for i := range n.Staged {
		n.restageTeardowns(&n.Staged[i], matcher)
		n.Staged[i].Stage = n.stageOf(&n.Staged[i])
	}
	n.Progress = nextProgress(before, n)
	for i := range n.Staged {
		n.attachStatusError(&n.Staged[i], matcher)
	}
	n.excusePods()
}

// attachErrors gives each pod its lines. Some name a pod by its UID alone, and
// some by its name alone.
func (n *Node) attachErrors() {
	var errors []evidence.Series
	for i := range n.Log.Series {
		if s := &n.Log.Series[i]; s.Pod != (kubeletlog.Pod{}) && n.current(s) && s.Ongoing(n.Now) {
			errors = append(errors, *s)
		}
	}
	if len(errors) == 0 {
		return
	}
	index := make(map[string]int, 2*len(n.Staged))
	register := func(i int) {
		for _, key := range []string{n.Staged[i].UID, n.Staged[i].FullName()} {
			// A static pod's old mirror can linger beside its new one.
			if _, taken := index[key]; key != "" && key != "/" && (!taken || n.Staged[i].Active()) {
				index[key] = i
			}
		}
	}
	for i := range n.Staged {
		register(i)
	}
	find := func(named kubeletlog.Pod) int {
		at, known := index[cmp.Or(named.UID, named.Namespace+"/"+named.Name)]
		if !known {
			at = len(n.Staged)
			n.Staged = append(n.Staged, Pod{Pod: LoggedPod(named)})
			register(at)
		}
		return at
	}
	for _, s := range errors {
		if s.Pod.UID != "" && s.Pod.Name != "" {
			find(s.Pod)
		}
	}
	for _, s := range errors {
		at := find(s.Pod)
		if pod := &n.Staged[at]; !pod.cameAfter(s) {
			pod.Errors = append(pod.Errors, s)
		}
	}
}

// cameAfter reports whether lines that give only a name were about an earlier pod
// of that name, as a StatefulSet's pods and canaries have.
func (p *Pod) cameAfter(s evidence.Series) bool {
	// A mirror pod can be much younger than its static pod. Admitted is by the node's clock, as the lines are.
	return s.Pod.UID == "" && p.Bound && !p.Static && s.Time.Before(cmp.Or(p.Admitted, p.Created))
}

// restageTeardowns is for a pod that is meant to run. The kubelet takes down its
// last sandbox before it makes another, and containerd keeps one whose network
// it could not set up. So with a broken plugin, every try but the first fails there.
func (n *Node) restageTeardowns(pod *Pod, matcher *logmatch.Matcher) {
	for i, s := range pod.Errors {
		if s.Stage != evidence.StageStop || !n.wantsSandbox(pod) {
			continue
		}
		if match, ok := matcher.AsSandboxError(s.Match); ok {
			pod.Errors[i].Match, pod.oldSandboxStays = match, true
		}
	}
}

// wantsSandbox goes by the log for a pod that only the log tells of.
func (n *Node) wantsSandbox(pod *Pod) bool {
	if pod.Bound {
		return pod.Active() && !pod.Running
	}
	return slices.ContainsFunc(n.Log.Series, func(s evidence.Series) bool {
		return s.Stage == evidence.StageSandbox && s.Pod.UID != "" && s.Pod.UID == pod.UID
	})
}

// LoggedPod is what a line's naming of a pod tells of it.
func LoggedPod(named kubeletlog.Pod) *evidence.Pod {
	pod := &evidence.Pod{Namespace: named.Namespace, Name: named.Name, UID: named.UID, Static: evidence.StaticUID(named.UID)}
	pod.Canary = pod.Namespace == evidence.CanaryNamespace
	if pod.Name != "" {
		pod.Owner = evidence.OwnerByName(pod.Namespace, pod.Name)
	}
	return pod
}

// attachStatusError stands in for lines that were lost, or were never to be had.
func (n *Node) attachStatusError(pod *Pod, matcher *logmatch.Matcher) {
	if pod.WaitingReason == "" || pod.Stage != pod.Waiting || pod.failsAtStage() {
		return
	}
	m, ok := matcher.MatchStatus(pod.WaitingReason, pod.WaitingMessage)
	m.Stage = pod.Stage
	m.Pod = kubeletlog.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
	if !ok || !m.Matters() {
		return
	}
	// The kubelet tries an active pod again and again, and a Failed one once.
	m.Time = n.Now
	series := evidence.Series{Match: m, First: pod.Since, Lines: 1, Tries: 2}
	if !pod.Active() {
		series.Time, series.Tries = pod.Since, 1
	}
	if n.ago(series.Time) <= m.RetryGap() {
		pod.Errors = append(pod.Errors, series)
	}
}

func (n *Node) stageOf(pod *Pod) evidence.Stage {
	_, noCgroup := n.Cgroups.Missing[pod.UID]
	logged := n.loggedStage(pod)
	switch {
	case !pod.Bound:
		return logged
	case pod.Terminating && pod.StopGrace > 0:
		return evidence.StageStop
	case !pod.Terminating && pod.Waiting == evidence.StageContainer && pod.Phase == "Failed":
		return evidence.StageContainer
	case !pod.Active(), pod.Blocked:
		return evidence.NoStage
	case noCgroup && !logged.In(evidence.StageVolumes|evidence.StageSandbox):
		return evidence.StageCgroup
	case logged != evidence.NoStage && logged >= pod.Waiting:
		return logged
	case pod.Waiting != 0:
		return pod.Waiting
	case pod.Running || pod.Phase != "Pending" || pod.Static || pod.Crash.Container != "":
		return evidence.StageRunning
	case pod.Admitted.IsZero() && !n.Cgroups.Present[pod.UID]:
		return evidence.StageAdmission
	}
	return n.silentStage(pod)
}

// loggedStage is that of the newest error which the pod has not got past.
func (n *Node) loggedStage(pod *Pod) evidence.Stage {
	for _, s := range pod.Errors {
		var passed bool
		switch s.Stage {
		case evidence.StageCgroup:
			passed = n.Cgroups.Present[pod.UID] || pod.HasSandbox && pod.Phase == "Pending"
		case evidence.StageVolumes, evidence.StageSandbox:
			passed = pod.Running || pod.HasSandbox && pod.Phase == "Pending"
		case evidence.StageImage, evidence.StageContainer:
			passed = pod.Ready
		default:
			passed = pod.Bound || s.Stage != evidence.StageStop
		}
		if !passed && (pod.Started.IsZero() || !pod.Started.After(s.Time)) {
			return s.Stage
		}
	}
	return evidence.NoStage
}

// silentStage places an admitted pod of which no line and no status says more.
func (n *Node) silentStage(pod *Pod) evidence.Stage {
	sandboxed := pod.HasSandbox || n.Cgroups.Sandboxed[pod.UID]
	switch {
	case sandboxed && pod.Registry != "":
		return evidence.StageImage
	case sandboxed:
		return evidence.StageContainer
	case pod.Volume != "":
		return evidence.StageVolumes
	default:
		return evidence.StageSandbox
	}
}
