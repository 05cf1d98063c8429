package detect

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// manyOwners times 'owners' is how many workloads must share a wording before it stops excusing those whose specs do not confirm it.
const manyOwners = 3

// brokenSpec reports whether the pod's own spec keeps its cgroup or its sandbox
// from being made. Such a pod can make the runtime say anything.
func (p *Pod) brokenSpec() bool {
	return p.OddLimits || slices.ContainsFunc(p.Errors, func(s evidence.Series) bool { return s.BreaksItself() })
}

// excused reports whether the pod's own spec explains its wait, or may.
func (p *Pod) excused() bool { return p.explained || p.doubtful || p.brokenSpec() }

// failsAtStage reports whether the kubelet has an error for the stage that the pod is at.
func (p *Pod) failsAtStage() bool {
	return slices.ContainsFunc(p.Errors, func(s evidence.Series) bool { return s.Stage == p.Stage })
}

// unconfirmed reports whether an error blames the pod for something that its spec is not known to ask for.
func (p *Pod) unconfirmed(s *evidence.Series) bool {
	return s.Scope == evidence.WorkloadScope && s.Stage == p.Stage && s.Needs != 0 && !s.Needs.In(p.Features)
}

// excusePods decides which pods are stuck by their own doing, and which only may be.
func (n *Node) excusePods() {
	// The canary's own pull proves nothing.
	var canaryFailsAt evidence.Stage
	if canary := n.canary(); canary != nil && canary.failsAtStage() && canary.likeCanary() {
		canaryFailsAt = canary.Stage
	}
	n.withdrawExcuses(canaryFailsAt)
	for i := range n.Staged {
		pod := &n.Staged[i]
		confirmed, unconfirmed, namesNode := pod.OddLimits || n.inHook(pod), false, false
		for _, s := range pod.Errors {
			switch {
			case s.Stage != pod.Stage:
			case pod.unconfirmed(&s):
				unconfirmed = true
			case s.Scope == evidence.WorkloadScope || s.Stage.In(n.Excuses[s.Reason]):
				confirmed = true
			default:
				namesNode = namesNode || s.Conclusive
			}
		}
		special := pod.Features.In(evidence.FeaturesAt(pod.Stage)) && !namesNode && pod.Stage != canaryFailsAt
		pod.explained, pod.doubtful = confirmed, !confirmed && (unconfirmed || special)
		pod.acquitted = pod.Bound && !pod.Canary && pod.likeCanary() && n.Progress.CanaryPassed.After(pod.Since)
	}
}

// withdrawExcuses makes an unknown error of the node's out of an unconfirmed
// excuse that many workloads share, or that is at the stage where the canary fails.
func (n *Node) withdrawExcuses(canaryFailsAt evidence.Stage) {
	type wording struct {
		reason evidence.Reason
		stage  evidence.Stage
		needs  evidence.Feature
	}
	owners, uses := map[wording]map[string]bool{}, map[wording][]*evidence.Series{}
	for i := range n.Staged {
		pod := &n.Staged[i]
		for j := range pod.Errors {
			if s := &pod.Errors[j]; pod.unconfirmed(s) && !pod.OddLimits {
				w := wording{s.Reason, s.Stage, s.Needs}
				if owners[w] == nil {
					owners[w] = map[string]bool{}
				}
				owners[w][pod.Owner], uses[w] = true, append(uses[w], s)
			}
		}
	}
	for w, all := range uses {
		if len(owners[w]) >= manyOwners*n.Owners || w.stage == canaryFailsAt {
			for _, s := range all {
				s.Scope, s.Generic = evidence.NodeScope, true
			}
		}
	}
}

// reasonOf returns the problem that an error counts toward. A withdrawn excuse counts as any unknown error at its stage does.
func (n *Node) reasonOf(s *evidence.Series) evidence.Reason {
	if s.Scope == evidence.NodeScope && s.Needs != 0 {
		return n.UnknownCauses[s.Stage]
	}
	return s.Reason
}

// inHook reports whether the kubelet may be waiting for the pod's postStart hook, which also holds up the pod's deletion.
func (n *Node) inHook(pod *Pod) bool {
	afterSandbox := pod.Stage.In(evidence.StageImage | evidence.StageContainer | evidence.StageStop)
	return pod.AwaitsHook && afterSandbox && !pod.failsAtStage() && !n.Cgroups.NoContainer[pod.UID]
}

// echoesAPod reports whether lines that name no pod are the runtime's side of a pod's failure, and add nothing to it.
// A known error is worth telling where a pod that is not excused has it too, once that has had the time to make a finding.
func (n *Node) echoesAPod(s *evidence.Series) bool {
	if !slices.Contains(evidence.WaitingStages(), s.Stage) {
		return false
	}
	echoes := false
	for i := range n.Staged {
		pod := &n.Staged[i]
		if pod.oldSandboxStays && s.Stage == evidence.StageStop {
			return true
		}
		for _, own := range pod.Errors {
			counts := !pod.excused() && !pod.acquitted && (!pod.Bound || n.ago(own.First) >= 2*n.SandboxGrace)
			if counts && !s.Generic && own.Reason == s.Reason && own.Stage == s.Stage {
				return false
			}
			echoes = echoes || own.Stage == s.Stage
		}
	}
	return echoes
}
