package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// A CanaryState is where the agent's own pod stands, and what waits for its result.
type CanaryState struct {
	Stage evidence.Stage
	// Error is the kubelet's last about it.
	Error string
	// Excused means that the error is about the canary's own image or spec, and not about the node.
	Excused bool
	// Ran means that its program has started. Reached means that its registry has answered, if only with a refusal.
	Ran, Reached bool
	// FailedAt is the stage at which it has had an error or has hung, even if a later try has passed.
	FailedAt evidence.Stage
	// Removable means that the kubelet is between two tries, and can take the pod down.
	Removable bool
	// Overtaken means that another pod has passed its stage while it waited there.
	Overtaken bool
	// Patience is how long it may wait at its stage with no error.
	Patience time.Duration
	Rate     evidence.Rate

	// Owed holds the stages at which too few canaries have passed since one failed.
	Owed     evidence.Stage
	Suspects []Suspect
	// Awaited means that a finding is being held back for a run.
	Awaited bool
	// Question is for the witnesses. It is set from the canary's first failure at a stage whose cause may lie outside the node.
	Question evidence.Question
	Paths    PathState
}

func (n *node) canaryState() CanaryState {
	t := n.progress.tests
	state := CanaryState{Suspects: n.suspects(), Question: cmp.Or(n.progress.inquiry.Question, n.progress.paths.inquiry.Question), Paths: n.pathState()}
	for _, all := range t.byPart {
		state.Owed |= all.owed()
	}
	if !n.usersPull() {
		state.Owed &^= evidence.StageImage
	}
	at := slices.IndexFunc(n.listed(), func(pod PodState) bool { return pod.Canary })
	if at < 0 {
		return state
	}
	pod := &n.states[at]
	state.Stage, state.Error, state.Ran = pod.Stage, pod.lastError(), pod.ran()
	state.Excused = pod.excused() && !n.retryMayPass(pod) || n.registryAnswered(pod)
	state.Reached = n.registryAnswered(pod) && pod.excused()
	if !n.pluginMayBeStarting(pod) {
		state.FailedAt = cmp.Or(t.present(pod.UID, evidence.StageContainer).failedAt, t.present(pod.UID, evidence.StageImage).failedAt)
	}
	state.Removable = pod.failsAtStage() && pod.Stage >= evidence.StageVolumes && !pod.oldSandboxStays
	state.Overtaken = n.progress.passedByUsers[pod.Stage].After(pod.Since)
	state.Patience, state.Rate = n.patience(wait{pod: pod}, n.silenceAllowed(pod.Stage)), t.of(pod.Stage).rate()
	return state
}

// retryMayPass reports whether the canary's errors are all so new that the kubelet's next try may get past them.
// A kubelet that has just started often mounts a volume before it has registered the pod's ConfigMaps and Secrets.
func (n *node) retryMayPass(canary *PodState) bool {
	holds := func(err evidence.Series) bool { return err.Stage == canary.Stage && n.heldBy(canary, &err) }
	return canary.failsAtStage() && !slices.ContainsFunc(canary.Errors, holds)
}

func (p *PodState) lastError() string {
	if len(p.Errors) > 0 {
		return logmatch.Gist(p.Errors[0].Text)
	}
	return logmatch.Gist(p.WaitingMessage)
}

// canaryFails is the detector of a failed test. The pods that wait where the canary does are then the node's victims, however few.
func (s *search) canaryFails(sign catalog.Sign) (r result) {
	if s.problem.Fallback {
		return s.canaryFailsUnexplained(s.duration(sign.For))
	}
	for _, w := range s.waitsFor(sign) {
		if outcome := s.canaryStuck(w, s.duration(sign.For)); outcome == present {
			s.addWait(&r, w)
		} else {
			r.Outcome = max(r.Outcome, outcome)
		}
	}
	switch {
	case r.Outcome != present || s.LogOnly():
		return r
	case sign.LinesOf == catalog.RegistryUnreachable:
		r.Detail = catalog.CauseNoRegistry + " " + r.Detail
	case sign.Errors == catalog.OwnError:
		r.Detail = cmp.Or(r.Detail, logmatch.Gist(r.Series[0].Text))
	default:
		r.Since, r.Detail = s.describeQueue(sign.Stage)
	}
	for _, pod := range s.waitingAt(r.Stage) {
		tries := 0
		for _, err := range pod.Errors {
			tries = max(tries, err.Tries)
		}
		if len(pod.Errors) > 0 || s.ago(pod.Since)-pod.StopGrace >= statusLag {
			r.addVictim(pod, tries)
		}
	}
	return r
}

// canaryStuck says whether the pod is a canary, and stuck in a way that blames the node alone.
func (s *search) canaryStuck(w wait, grace time.Duration) outcome {
	pod := w.pod
	switch {
	case !pod.Canary || !s.underTest(pod) && !s.LogOnly() || w.err != nil && w.err.Stage != pod.Stage || pod.excused():
		return absent
	case pod.Stage == evidence.StageImage && (!s.testsPulls(pod, w.err) || !s.usersPull() && s.previous == nil):
		return absent
	case s.pluginMayBeStarting(pod):
	case w.err != nil && s.failsTest(pod, w.err) && s.heldBy(pod, w.err) && s.failsOften(pod.Stage):
		return present
	case s.stuck(w, grace) == present && (w.err == nil || w.err.Tries >= triesNeeded(pod.Stage)):
		return present
	}
	if w.err != nil {
		return undecided
	}
	return absent
}

// triesNeeded is how many tries show that the kubelet's retry has failed too. One try at a stop can count as two:
// after a container that it could not kill, the kubelet takes the sandbox down, and only then reports the try.
func triesNeeded(stage evidence.Stage) int {
	if stage == evidence.StageStop {
		return enoughTries
	}
	return 2
}

// failsOften reports whether so many canaries have failed that this one's first error is enough.
func (s *search) failsOften(stage evidence.Stage) bool {
	convicted := s.previous != nil && s.previous.Basis == evidence.OnCanary
	return convicted || s.progress.tests.of(stage).rate().Failed >= passesNeeded
}

// canaryFailsUnexplained finds a canary that fails where no other problem accounts for it.
func (s *search) canaryFailsUnexplained(grace time.Duration) (r result) {
	pod := s.canary()
	if pod == nil || s.canaryExplained || !s.Usable(evidence.PodsSource) {
		return r
	}
	switch crash := pod.Crash; {
	case pod.Stage == evidence.StageRunning && crash.ExitCode != 0 && crash.Restarts > 0 && !pod.Running:
		r.Outcome, r.Detail = present, fmt.Sprintf("its program ends with code %d", crash.ExitCode)
		r.Evidence = []string{fmt.Sprintf("pods: the canary's container has ended %d times", crash.Restarts+1)}
		r.addVictim(pod, 0)
	case pod.Stage < evidence.StageRunning && pod.Stage != evidence.StageImage && s.canaryStuck(wait{pod: pod}, grace) == present:
		s.addWait(&r, wait{pod: pod})
		r.Detail = cmp.Or(pod.lastError(), fmt.Sprintf("it waits at the %s stage", pod.Stage))
	}
	return r
}

// canaryCanRun reports whether a canary's result can be waited for.
func (n *node) canaryCanRun() bool { return n.Canary.CanTell() && n.Pods.Known }

// shouldAwaitCanary reports whether a new finding that rests on pods must wait until the canary has had its turns.
func (s *search) shouldAwaitCanary(r result) bool {
	// firstRun covers the fleet's spread, and nextRun the longest pause that a tenant's runs are given.
	const firstRun, nextRun = 3 * time.Minute, 6 * time.Minute
	testable := s.problem.StopsCanary() && slices.ContainsFunc(r.pods, func(pod *PodState) bool {
		return pod.Bound && (pod.likeCanary() || pod.Stage == evidence.StageImage && !pod.cleared)
	})
	streak := s.progress.tests.of(evidence.StageContainer).streak()
	coming := s.ago(s.suspectedSince) < firstRun || s.canary() != nil || len(streak) > 0 && s.ago(streak[len(streak)-1].passed) < nextRun
	return testable && s.previous == nil && s.canaryCanRun() && !r.Basis.Tested() && coming
}
