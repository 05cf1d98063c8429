package engine

import (
	"cmp"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// attachErrors gives each pod its lines. Some name a pod by its UID alone, and
// some by its name alone.
func (n *node) attachErrors() {
	var errors []*evidence.Series
	for i := range n.Log.Series {
		if s := &n.Log.Series[i]; s.Pod != (kubeletlog.Pod{}) && n.current(s) && s.Ongoing(n.Now) {
			errors = append(errors, s)
		}
	}
	if len(errors) == 0 {
		return
	}
	index := make(map[string]int, 2*len(n.states)+len(errors))
	register := func(i int) {
		for _, key := range []string{n.states[i].UID, n.states[i].FullName()} {
			// A static pod's old mirror can linger beside its new one.
			if _, taken := index[key]; key != "" && key != "/" && (!taken || n.states[i].Active()) {
				index[key] = i
			}
		}
	}
	for i := range n.states {
		register(i)
	}
	find := func(named kubeletlog.Pod) int {
		at, known := index[named.UID]
		if named.UID == "" {
			at, known = index[named.Namespace+"/"+named.Name]
		}
		if !known {
			at = len(n.states)
			n.states = append(n.states, PodState{Pod: LoggedPod(named)})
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
		switch pod := &n.states[at]; {
		case pod.cameAfter(s), n.canaryGotPast(pod, s), s.Reason == catalog.SystemPodCrashLooping:
		case s.Reason == logmatch.ProbeFailing:
			pod.Probes = append(pod.Probes, *s)
		default:
			pod.Errors = append(pod.Errors, *s)
		}
	}
}

// cameAfter reports whether lines that give only a name were about an earlier pod
// of that name, as a StatefulSet's pods and canaries have.
func (p *PodState) cameAfter(s *evidence.Series) bool {
	// A mirror pod can be much younger than its static pod. Admitted is by the node's clock, as the lines are.
	return s.Pod.UID == "" && p.Bound && !p.Static && s.Time.Before(cmp.Or(p.Admitted, p.Created))
}

// canaryGotPast reports whether the line is an excuse for a canary's volumes, which have been mounted since.
// That is not known of another pod, whose folder for logs may be from before a reboot.
func (n *node) canaryGotPast(pod *PodState, s *evidence.Series) bool {
	return pod.Canary && s.Stage == evidence.StageVolumes && s.Scope == evidence.WorkloadScope && n.Cgroups.Mounted[pod.UID]
}

// restageTeardowns moves a failure to stop to the sandbox stage, for a pod that is meant to run. The kubelet takes down
// a pod's last sandbox before it makes another, and containerd keeps one whose network it could not set up.
// So with a broken network plugin, every try but the first fails there.
func (n *node) restageTeardowns() {
	sandboxFailed := map[string]bool{}
	for i := range n.Log.Series {
		if s := &n.Log.Series[i]; s.Stage == evidence.StageSandbox && s.Pod.UID != "" {
			sandboxFailed[s.Pod.UID] = true
		}
	}
	for i := range n.states {
		pod := &n.states[i]
		wantsSandbox := pod.Bound && pod.Active() && !pod.Running || !pod.Bound && sandboxFailed[pod.UID]
		for j := range pod.Errors {
			if s := &pod.Errors[j]; s.Stage == evidence.StageStop && wantsSandbox {
				if match, ok := catalog.Matcher().AsSandboxError(s.Match); ok {
					s.Match, pod.oldSandboxStays = match, true
				}
			}
		}
	}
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

// attachStatusError reads the error in a container's status, which stands in for lines that were lost, or were never to be had.
func (n *node) attachStatusError(pod *PodState) {
	if pod.WaitingReason == "" || pod.Stage != pod.Waiting || pod.failsAtStage() {
		return
	}
	m, ok := catalog.Matcher().MatchStatus(pod.WaitingReason, pod.WaitingMessage)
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
