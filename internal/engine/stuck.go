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

const (
	// statusLag is how late a pod that has passed a stage may be seen to have.
	statusLag = 15 * time.Second
	// loadPatience is how long a lack of CPU may account for a pod's wait.
	loadPatience = 10 * time.Minute
)

// stuck is the one definition of a stuck pod: the node has held it up for the grace, and load is not the reason.
func (s *search) stuck(w wait, grace time.Duration) outcome {
	// Pods start side by side on an overloaded node, so no queue is seen to move. A finding that stands keeps its grace.
	if s.overloaded() && s.previous == nil && (w.err == nil || mayBeLoad(w.err)) {
		grace = max(grace, loadPatience)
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
	const longestQueue = 4
	pod := w.pod
	specless := pod.Canary || pod.Stage == evidence.StageCgroup
	switch {
	case w.err != nil && pod.Canary && pod.Bound:
		return s.waited(pod), true // Each canary has the name of the last, so its lines can be older than it is.
	case w.err != nil:
		return s.ago(w.err.First), specless || !w.err.Generic || s.lastPassed(pod, w.err.Stage).Sub(w.err.First) < statusLag
	}
	waited, passed := s.waited(pod), s.lastPassed(pod, pod.Stage)
	if specless {
		return max(min(waited, s.ago(passed)), waited/longestQueue), true
	}
	return min(waited, s.ago(passed), s.ago(pod.Since)-pod.StopGrace), len(pod.Errors) == 0 || passed.Sub(pod.Since) <= statusLag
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
	}
	return min(waited, n.ago(n.progress.readySince))
}

// lastPassed is when a pod that asks as much of the node as this one last passed the stage.
func (s *search) lastPassed(pod *PodState, stage evidence.Stage) time.Time {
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
		if sign.Errors == catalog.AnyError || len(pod.Errors) == 0 {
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
			detail = fmt.Sprintf("%s waits for the device plugin of %s", pod.FullName(), pod.Devices)
		case pod.Stage == evidence.StageImage:
			detail = fmt.Sprintf("the first in line is %s, which pulls from %s", pod.FullName(), pod.Registry)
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
