package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
)

// statusLag is how late a pod that has passed a stage may be seen to have.
const statusLag = 15 * time.Second

// stuck is the one definition of a stuck pod: the node has held it up for the grace, and for longer than it has lately needed.
func (s *search) stuck(w wait, grace time.Duration) outcome {
	// A finding that stands keeps its grace, but each canary has its own time.
	if s.previous == nil || w.pod.Canary {
		grace = s.patience(w, grace)
	}
	switch held, byNode := s.heldFor(w); {
	case !byNode:
		return absent
	case held >= grace:
		return present
	case held >= grace-min(grace/3, 30*time.Second):
		return suspected
	}
	return undecided
}

// heldFor is for how long the pod has failed on the error, or with none has waited in a queue that does not move.
// A pod that others pass while it fails for no known cause is held up by its own spec, unless no spec could be the cause.
func (s *search) heldFor(w wait) (_ time.Duration, byNode bool) {
	pod := w.pod
	specless := pod.Canary || pod.Stage == evidence.StageCgroup
	switch {
	case w.err != nil && pod.Canary && pod.Bound:
		return s.waited(pod), true // Each canary has the name of the last, so its lines can be older than it is.
	case w.err != nil:
		return s.ago(w.err.First), specless || !w.err.Generic || w.widespread || s.lastPassed(pod, w.err.Stage).Sub(w.err.First) < statusLag
	case specless:
		return s.queued(pod), true
	}
	passed := s.lastPassed(pod, pod.Stage)
	return min(s.waited(pod), s.ago(passed), s.ago(pod.Since)-pod.StopGrace), len(pod.Errors) == 0 || passed.Sub(pod.Since) <= statusLag
}

// queued is for how long a pod has waited while no other passed its stage. A wait that others keep passing counts for a quarter.
func (n *node) queued(pod *PodState) time.Duration {
	const longestQueue = 4
	waited := min(n.waited(pod), n.ago(pod.Since)-pod.StopGrace)
	if pod.Stage == evidence.StageImage {
		return min(waited, n.pullsStalled())
	}
	return max(min(waited, n.ago(n.progress.passed[pod.Stage])), waited/longestQueue)
}

// waited is for how long a working kubelet has left the pod at its stage.
func (n *node) waited(pod *PodState) time.Duration {
	waited := min(n.ago(pod.Since), n.ago(n.Kubelet.Started))
	switch {
	case n.kubeletDown():
		return 0
	case pod.HostNetwork && pod.Stage == evidence.StageCgroup:
		return waited // The kubelet starts these before the network is ready.
	case n.progress.readySince.IsZero():
		return 0
	case pod.Stage == evidence.StageAdmission:
		// A kubelet that has lost its watch may take that long to make another: see client-go's Reflector.
		const rewatch = 30 * time.Second
		waited = min(waited, max(0, n.ago(n.progress.apiAway)-rewatch))
	}
	return min(waited, n.ago(n.progress.readySince))
}

// lastPassed is when a pod that asks as much of the node as this one last passed the stage.
func (s *search) lastPassed(pod *PodState, stage evidence.Stage) time.Time {
	if stage == evidence.StageStop && !s.overloaded() {
		return time.Time{} // One pod's volumes and processes prove nothing of another's, unless all wait for the processors.
	}
	passed := s.progress.passedByUsers[stage]
	if pod.likeCanary() {
		passed = s.progress.passed[stage]
	}
	// A container's back-off outlasts the fault by minutes, and the pod that showed an earlier agent the cure may have gone.
	if stage == evidence.StageContainer && s.cleared.After(passed) {
		return s.cleared
	}
	return passed
}

// counts is false for a pod that a canary has passed, if the problem would have stopped that canary.
func (s *search) counts(pod *PodState) bool {
	return pod.Excuse == NoExcuse || !s.problem.StopsCanary()
}

// waitingAt returns the pods at those stages that count toward the problem, longest wait first.
func (s *search) waitingAt(stages evidence.Stage) (pods []*PodState) {
	for _, pod := range s.waiting {
		if pod.Stage.In(stages) && s.counts(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// waitsFor returns the pods that a sign is about, with their errors if it reads those.
func (s *search) waitsFor(sign catalog.Sign) (waits []wait) {
	if sign.Errors == catalog.OwnError {
		for _, w := range s.failing[cmp.Or(sign.LinesOf, s.problem.Reason)] {
			if s.counts(w.pod) && (sign.Stage == 0 || w.err.Stage == sign.Stage && w.pod.Stage == sign.Stage) {
				waits = append(waits, w)
			}
		}
		return waits
	}
	// Without the cgroups, the stages between admission and stop look alike.
	stageKnown := sign.Stage.In(evidence.StageAdmission|evidence.StageStop) || s.Usable(evidence.CgroupsSource) && !s.Cgroups.Unused
	if sign.Errors == catalog.NoError {
		stageKnown = s.Usable(evidence.LogSource)
	}
	if !stageKnown || !s.Usable(evidence.PodsSource) {
		return nil
	}
	for _, pod := range s.waitingAt(sign.Stage) {
		if sign.Errors == catalog.AnyError && !pod.pullFailed() || len(pod.Errors) == 0 {
			waits = append(waits, wait{pod: pod})
		}
	}
	return waits
}

// addWait makes the result present, with the pod as a victim.
func (s *search) addWait(r *result, w wait) {
	r.Outcome, r.Stage = present, w.pod.Stage
	if w.err != nil {
		r.addVictim(w.pod, w.err.Tries)
		r.addLine(w.err)
		return
	}
	r.addVictim(w.pod, 0)
	missing, noCgroup := s.Cgroups.Missing[w.pod.UID]
	name, waited := text.Quote(w.pod.FullName()), text.Age(s.ago(w.pod.Since))
	switch {
	case noCgroup && w.pod.Stage == evidence.StageCgroup:
		r.Evidence = append(r.Evidence, fmt.Sprintf("cgroups: %s has waited %s: %s", name, waited, missing.Detail))
	case len(w.pod.Errors) > 0:
		r.addQuote(w.pod.Errors[0].Match)
	default:
		r.Evidence = append(r.Evidence, fmt.Sprintf("pods: %s has been at the %s stage for %s", name, w.pod.Stage, waited))
	}
}

// describeQueue dates a wait at a stage, and names the thing to go and look at.
// The kubelet admits pods and pulls images one at a time, so there it is what the first in line waits for.
func (s *search) describeQueue(stage evidence.Stage) (since time.Time, detail string) {
	pods := s.waitingAt(stage)
	for _, pod := range pods {
		switch {
		case pod.Stage == evidence.StageAdmission && pod.Devices != "":
			detail = pod.FullName() + " " + catalog.CauseAwaitsDevices + " " + pod.Devices
		case pod.pullFailed():
			continue
		case pod.Stage == evidence.StageImage:
			detail = fmt.Sprintf("%s %s, which pulls from %s", catalog.CauseFirstPull, pod.FullName(), pod.Registry)
		case len(pod.Errors) > 0:
			named := max(0, slices.IndexFunc(pod.Errors, func(s evidence.Series) bool { return s.Cause != "" }))
			detail = cmp.Or(pod.Errors[named].Cause, logmatch.Gist(pod.Errors[0].Text))
		case pod.Stage == evidence.StageVolumes && pod.Volume != "":
			detail = fmt.Sprintf("%s waits for %s", pod.FullName(), pod.Volume)
		default:
			continue
		}
		break
	}
	return pods[0].Since, detail
}
