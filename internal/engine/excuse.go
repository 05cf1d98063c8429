package engine

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// An Excuse says why a pod's wait may not count against the node.
type Excuse int

// The excuses, from the weakest.
const (
	NoExcuse Excuse = iota
	// CanaryPassed means that enough canaries have run since the pod came to its stage. It holds for the problems that would stop a canary.
	CanaryPassed
	// MaybeItsSpec means that only a test could tell the pod's fault from the node's.
	MaybeItsSpec
	// ItsSpec means that the pod's own spec holds it up.
	ItsSpec
	// Retrying means that what held it up is shown to be over, and that it waits for the kubelet's next try.
	Retrying
)

// longestBackOff is how long the kubelet may leave a pod before it tries again.
const longestBackOff = 5 * time.Minute

// manyOwners times 'owners' is how many workloads must share a wording before it stops excusing those whose specs do not confirm it.
const manyOwners = 3

// excused reports whether something other than the node explains the pod's wait, or may.
func (p *PodState) excused() bool { return p.Excuse >= MaybeItsSpec }

// unconfirmed reports whether an error blames the pod for something that its spec is not known to ask for.
func (p *PodState) unconfirmed(s *evidence.Series) bool {
	return s.Scope == evidence.WorkloadScope && s.Stage == p.Stage && s.Needs != 0 && !s.Needs.In(p.Features)
}

func (n *node) excusePods() {
	// The canary's own pull proves nothing, so likeCanary leaves that stage out.
	var canaryFailsAt evidence.Stage
	if canary := n.canary(); canary != nil && canary.failsAtStage() && canary.likeCanary() {
		canaryFailsAt = canary.Stage
	}
	n.withdrawExcuses(canaryFailsAt)
	for i := range n.states {
		n.states[i].Excuse = n.excuseOf(&n.states[i], canaryFailsAt)
	}
}

func (n *node) excuseOf(pod *PodState, canaryFailsAt evidence.Stage) Excuse {
	confirmed, unconfirmed, namesNode := pod.OddLimits || n.inHook(pod), false, false
	for i := range pod.Errors {
		switch s := &pod.Errors[i]; {
		case s.Stage != pod.Stage:
		case pod.unconfirmed(s):
			unconfirmed = true
		case s.Scope == evidence.WorkloadScope || n.aboutOnePod(s):
			confirmed = true
		default:
			namesNode = namesNode || s.Conclusive
		}
	}
	special := pod.Features.In(evidence.FeaturesAt(pod.Stage)) && !namesNode && pod.Stage != canaryFailsAt
	switch {
	case confirmed:
		return ItsSpec
	case unconfirmed || special:
		return MaybeItsSpec
	case slices.ContainsFunc(pod.Errors, func(s evidence.Series) bool { return s.BreaksItself() }):
		return ItsSpec // A pod whose spec breaks its cgroup or its sandbox can make the runtime say anything.
	}
	return NoExcuse
}

// clearPods excuses the pods for which a test has spoken.
func (n *node) clearPods() {
	for i := range n.listed() {
		pod := &n.states[i]
		if pod.Canary || pod.Stage.In(evidence.NoStage|evidence.StageRunning) {
			continue
		}
		followed := n.progress.pods[keyOfPod(pod)]
		followed.cleared = followed.cleared || n.progress.tests.passedFrom(pod.Stage).After(pod.Since)
		pod.cleared, n.progress.pods[keyOfPod(pod)] = followed.cleared, followed
		switch {
		case pod.Excuse != NoExcuse:
		case n.retrying(pod):
			pod.Excuse = Retrying
		case pod.cleared && pod.likeCanary():
			pod.Excuse = CanaryPassed
		}
	}
}

func (n *node) retrying(pod *PodState) bool {
	mended := n.progress.tests.mended[pod.Stage]
	failedSince := slices.ContainsFunc(pod.Errors, func(s evidence.Series) bool { return s.Time.After(mended) })
	if mended.After(pod.Since) && n.ago(mended) < longestBackOff && !failedSince {
		return true
	}
	return slices.ContainsFunc(pod.Errors, func(s evidence.Series) bool { return n.driverIsBack(&s) })
}

// aboutOnePod reports whether an error of the node's is about what this pod asks for, and says nothing of other pods.
func (n *node) aboutOnePod(s *evidence.Series) bool {
	problem, _ := catalog.Lookup(s.Reason)
	return problem.ExcusesPods || s.Stage.In(problem.MeasuredAt) && n.Usable(evidence.HostSource)
}

// inHook reports whether the kubelet may be waiting for the pod's postStart hook, which also holds up the pod's deletion.
func (n *node) inHook(pod *PodState) bool {
	afterSandbox := pod.Stage.In(evidence.StageImage | evidence.StageContainer | evidence.StageStop)
	return pod.AwaitsHook && afterSandbox && !pod.failsAtStage() && !n.Cgroups.NoContainer[pod.UID]
}

// withdrawExcuses turns an unconfirmed excuse into an unknown error of the node's,
// if many workloads share it or the canary fails at the same stage.
func (n *node) withdrawExcuses(canaryFailsAt evidence.Stage) {
	type wording struct {
		reason evidence.Reason
		stage  evidence.Stage
		needs  evidence.Feature
	}
	owners, uses := map[wording]map[string]bool{}, map[wording][]*evidence.Series{}
	for i := range n.states {
		pod := &n.states[i]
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

// reasonOf returns the problem that an error of the node's counts toward. A withdrawn excuse counts as any unknown error at its stage does.
func reasonOf(s *evidence.Series) catalog.Reason {
	if s.Needs != 0 {
		for _, problem := range catalog.Problems() {
			if problem.CatchAll == s.Stage {
				return problem.Reason
			}
		}
	}
	return s.Reason
}
