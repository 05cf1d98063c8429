package engine

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// canary returns the agent's own pod while it is under test, or nil. One that never started is no test of stopping.
func (n *node) canary() *PodState {
	for i := range n.states {
		if pod := &n.states[i]; pod.Canary && n.underTest(pod) {
			return pod
		}
	}
	return nil
}

func (n *node) underTest(canary *PodState) bool {
	return canary.Active() || canary.Stage == evidence.StageStop && !canary.Started.IsZero()
}

// ran reports whether a canary's program has started well.
func (p *PodState) ran() bool { return p.Running || p.Phase == "Succeeded" }

// followCanary notes what the agent's own pod has failed and passed.
func (n *node) followCanary() {
	if !n.Pods.Known {
		return
	}
	t := &n.progress.tests
	t.forgetOld(n.Now)
	var pod *PodState
	for i := range n.listed() {
		own := &n.states[i]
		t.pulledBefore = t.pulledBefore || (own.Agent || own.Canary) && own.Pulled
		if own.Canary {
			pod = own
		}
	}
	if t.stopping != "" && (pod == nil || pod.UID != t.stopping) {
		// A canary that is deleted by force leaves the API, and keeps its cgroup.
		if !n.Cgroups.Present[t.stopping] {
			t.pass(t.stopping, evidence.StageStop, n.Now)
		}
		t.stopping = ""
	}
	if pod == nil {
		return
	}
	if n.underTest(pod) {
		n.noteFailures(pod)
	}
	if pod.AlwaysPulls && !pod.Terminating && (pod.Stage > evidence.StageImage || pod.ran() || n.registryAnswered(pod)) {
		t.pass(pod.UID, evidence.StageImage, n.Now)
	}
	if pod.ran() && !pod.Terminating {
		t.pass(pod.UID, evidence.StageContainer, n.progress.pods[keyOfPod(pod)].ran)
	}
	if !pod.Started.IsZero() {
		t.stopping = pod.UID
	}
}

func (n *node) noteFailures(pod *PodState) {
	t := &n.progress.tests
	for i := range pod.Errors {
		if err := &pod.Errors[i]; n.failsTest(pod, err) && n.heldBy(pod, err) {
			t.fail(pod.UID, err.Stage, err.Time)
		}
	}
	crashed := pod.Active() && !pod.Running && pod.Crash.ExitCode != 0 && pod.Stage == evidence.StageRunning
	hangs := pod.waits() && !pod.excused() && n.canaryHangs(pod, n.silenceAllowed(pod.Stage))
	if crashed || hangs {
		t.fail(pod.UID, pod.Stage, n.Now)
	}
}

// failsTest reports whether an error at the canary's stage needs no retry to count. A withdrawn excuse does.
func (n *node) failsTest(pod *PodState, err *evidence.Series) bool {
	atItsStage := err.Stage == pod.Stage && (err.Stage != evidence.StageImage || n.testsPulls(pod, err))
	return atItsStage && err.Scope == evidence.NodeScope && err.Needs == 0 && (!n.overloaded() || !mayBeLoad(err))
}

// heldBy reports whether the canary has stayed at its stage after the error, for longer than a healthy one would.
// So no line ends a run by itself.
func (n *node) heldBy(pod *PodState, err *evidence.Series) bool {
	return min(n.waited(pod), n.ago(err.First)) >= max(failingWait, min(3*n.needed()/2, n.CanaryGrace))
}

// canaryHangs reports whether the canary has been held up for that long, whatever the kubelet says of it.
func (n *node) canaryHangs(pod *PodState, grace time.Duration) bool {
	testsStage := pod.Stage != evidence.StageImage || n.testsPulls(pod, nil)
	return testsStage && (&search{node: n}).stuck(wait{pod: pod}, grace) == present
}

// silenceAllowed is how long a canary may wait with no error. The catalogue's signs give the same times.
func (n *node) silenceAllowed(stage evidence.Stage) time.Duration {
	if stage.In(evidence.StageImage | evidence.StageStop) {
		return 4 * n.CanaryGrace
	}
	return 2 * n.CanaryGrace
}

// canaryFailsAt reports whether the canary has failed for most of its grace at one of the stages. A bad measurement then needs no grace of its own.
func (n *node) canaryFailsAt(stages evidence.Stage) bool {
	pod := n.canary()
	return pod != nil && pod.Stage.In(stages) && n.progress.tests.present(pod.UID, pod.Stage).failedAt != 0 && n.waited(pod) >= n.CanaryGrace-twoTicks
}
