package engine

import (
	"fmt"
	"slices"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A SystemPod is a pod on the node that serves a part of a finding's ladder.
type SystemPod struct {
	evidence.Pod
	Part evidence.Part
	// trusted means that no tenant can have made it, so that advice may name it.
	trusted bool
}

// Ladder returns the parts whose restart could cure the finding.
func (f Finding) Ladder() evidence.Part {
	if f.FromRule || f.AtStart() {
		return 0
	}
	problem, _ := catalog.Lookup(f.Reason)
	return problem.Ladder.Parts &^ f.result.RuledOut
}

// addLadder narrows the problem's ladder by the cause, and finds the pods that are on what is left.
func (s *search) addLadder(r *result) {
	if s.problem.Ladder.Parts == 0 {
		return
	}
	r.RuledOut, r.HasCause = s.ruledOut(r)
	r.SystemPods = nil
	for _, part := range (s.problem.Ladder.Parts & evidence.PodParts &^ r.RuledOut).Each() {
		r.SystemPods = append(r.SystemPods, s.podsServing(part, r.Detail)...)
	}
}

// ruledOut goes by the canary's error, which no tenant can write. Until the canary has had one, the other pods' errors stand in.
func (s *search) ruledOut(r *result) (_ evidence.Part, hasCause bool) {
	if parts, found := s.ruledOutBy(s.canary()); found {
		return parts, true
	}
	if s.previous != nil && (s.previous.HasCause || s.standing) {
		return s.previous.RuledOut, s.previous.HasCause
	}
	for _, pod := range r.pods {
		if parts, found := s.ruledOutBy(pod); found {
			return parts, false
		}
	}
	// Only a sandbox hangs for the network plugin alone. A pod that does not stop says so if that is the cause.
	if r.Stage == evidence.StageStop {
		return s.problem.Ladder.RuledOut(""), false
	}
	return 0, false
}

// ruledOutBy prefers an error that names a cause, since the kubelet logs one failure in several lines.
func (s *search) ruledOutBy(pod *PodState) (parts evidence.Part, found bool) {
	if pod == nil {
		return 0, false
	}
	for _, err := range pod.Errors {
		switch {
		case err.Reason == catalog.RegistryUnreachable && s.problem.CatchAll == evidence.StageImage:
			return s.problem.Ladder.Parts, true
		case err.Reason != s.problem.Reason:
		case err.Cause != "":
			return s.problem.Ladder.RuledOut(err.Cause), true
		default:
			parts, found = s.problem.Ladder.RuledOut(""), true
		}
	}
	return parts, found
}

// podsServing takes the finding's detail, which for a storage driver starts with its name.
func (n *node) podsServing(part evidence.Part, detail string) (pods []SystemPod) {
	driver := driverIn(detail)
	for _, pod := range n.listed() {
		if part.In(pod.Plugin.Parts()) && (part != evidence.PartStorage || pod.Plugin.Driver == driver) && pod.Phase != "Failed" {
			// Anyone can give a DaemonSet kube-proxy's name, but not the host's folders by which the other parts are known.
			byName := part.In(evidence.PartProxy | evidence.PartDNS)
			pods = append(pods, SystemPod{*pod.Pod, part, !byName || n.System.Includes(*pod.Pod)})
		}
	}
	// Nothing says which of several device plugins serves a resource, unless one of them is down.
	if part == evidence.PartDevices && len(pods) > 1 {
		pods = slices.DeleteFunc(pods, func(pod SystemPod) bool { return pod.Ready })
	}
	return pods
}

// replacement gives the sentence that says how to replace the first system pod on the ladder, after a space. It is empty if there is none.
func (r *result) replacement() string {
	at := slices.IndexFunc(r.SystemPods, func(pod SystemPod) bool { return pod.trusted && !pod.Static && !pod.Terminating })
	if at < 0 || r.Shared {
		return ""
	}
	pod, caveat := r.SystemPods[at], ""
	if pod.Part == evidence.PartStorage {
		caveat = ", if its mounts outlive its pod"
	}
	return fmt.Sprintf(" To replace %s here%s, run 'kubectl delete pod --namespace %s %s'.", pod.Part, caveat, pod.Namespace, pod.Name)
}
