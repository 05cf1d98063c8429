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

	// Doubtful holds the pods that may be stuck by their own doing. They are no Waiters, and a reason to test all the same.
	Doubtful []Waiter
	// Awaited is since when a finding has been held back for a run, or zero.
	Awaited time.Time
	// Question is for the witnesses. It is set from the canary's first failure at a stage whose cause may lie outside the node.
	Question evidence.Question
}

// canary returns the agent's own pod while it is trying to start, or nil.
func (n *node) canary() *PodState {
	for i := range n.states {
		if pod := &n.states[i]; pod.Canary && pod.Active() {
			return pod
		}
	}
	return nil
}

func (n *node) canaryState() (state CanaryState) {
	for i := range n.states {
		if pod := &n.states[i]; pod.Excuse == MaybeItsSpec && pod.waits() && !pod.Canary {
			state.Doubtful = append(state.Doubtful, pod.waiter())
		}
	}
	if pod := n.canary(); pod != nil {
		state.Stage, state.Error = pod.Stage, pod.lastError()
		// A host service's canary may pull its image, which takes time and is no failure.
		state.Excused = pod.excused() || pod.Stage == evidence.StageImage && state.Error != ""
	}
	return state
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
		if len(pod.Errors) > 0 || s.ago(pod.Since) >= statusLag {
			r.addVictim(pod, tries)
		}
	}
	return r
}

// canaryStuck says whether the pod is a canary, and stuck in a way that blames the node alone.
func (s *search) canaryStuck(w wait, grace time.Duration) outcome {
	pod := w.pod
	// A network plugin may still be starting.
	newNode := pod.Stage == evidence.StageSandbox && s.ago(s.progress.readySince) < s.SandboxGrace
	switch {
	case !pod.Canary || !pod.Active() && !s.LogOnly() || w.err != nil && w.err.Stage != pod.Stage:
		return absent
	case pod.excused() || pod.Stage == evidence.StageImage || s.overloaded():
		return absent // On an overloaded node one slow pod proves nothing.
	case s.stuck(w, grace) == present && !newNode && (w.err == nil || w.err.Tries >= 2):
		return present
	case w.err != nil:
		return undecided
	}
	return absent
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
	case pod.Stage != evidence.StageRunning && s.canaryStuck(wait{pod: pod}, grace) == present:
		s.addWait(&r, wait{pod: pod})
		r.Detail = cmp.Or(pod.lastError(), fmt.Sprintf("it waits at the %s stage", pod.Stage))
	}
	return r
}

// canaryCanRun reports whether a canary's result can be waited for.
func (n *node) canaryCanRun() bool { return n.Canary.CanTell() && n.Pods.Known }

// shouldAwaitCanary reports whether a new finding that rests on pods must wait until a canary has had its turn.
func (s *search) shouldAwaitCanary(r result) bool {
	// This covers the fleet's spread, the pause between runs, and a canary that hangs in silence.
	patience := 4 * s.CanaryGrace
	testable := s.problem.StopsCanary() && slices.ContainsFunc(r.pods, func(pod *PodState) bool { return pod.Bound && pod.likeCanary() })
	return testable && s.previous == nil && s.canaryCanRun() && !r.Basis.Tested() && s.ago(s.suspectedSince) < patience
}
