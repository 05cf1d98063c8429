package detect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// canary returns the agent's own pod while it is trying to start, or nil.
func (n *Node) canary() *Pod {
	at := slices.IndexFunc(n.Staged, func(pod Pod) bool { return pod.Canary && pod.Active() })
	if at < 0 {
		return nil
	}
	return &n.Staged[at]
}

// A CanaryState is where the agent's own pod stands, and what waits for its word.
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
}

// CanaryState is complete once every detector has run.
func (n *Node) CanaryState() (state CanaryState) {
	state.Awaited = n.CanaryAwaited
	for i := range n.Staged {
		if pod := &n.Staged[i]; pod.doubtful && pod.waits() && !pod.Canary {
			state.Doubtful = append(state.Doubtful, pod.waiter())
		}
	}
	pod := n.canary()
	if pod == nil {
		return state
	}
	state.Stage, state.Error = pod.Stage, pod.WaitingMessage
	if len(pod.Errors) > 0 {
		state.Error = errorOf(pod.Errors[0].Match)
	}
	// A host service's canary may pull its image, which takes time and is no failure.
	state.Excused = pod.excused() || pod.Stage == evidence.StageImage && state.Error != ""
	return state
}

// canaryStuck says whether the canary has waited long enough to blame the node alone.
func (n *Node) canaryStuck(pod *Pod, delay time.Duration) Outcome {
	// A network plugin may still be starting, and on an overloaded node one slow pod proves nothing.
	newNode := n.ago(n.Progress.ReadySince) < n.SandboxGrace && pod.Stage == evidence.StageSandbox
	switch {
	case pod.excused() || pod.Stage == evidence.StageImage || n.overloaded():
		return Absent
	case n.waited(pod) < delay || newNode:
		return Undecided
	}
	return Present
}

// withCanary completes a result for which the canary is stuck. The pods that
// wait where it does are then the node's victims, however few.
func (n *Node) withCanary(r Result, canary *Pod) Result {
	r.Outcome, r.Stage = Present, canary.Stage
	for _, pod := range n.waitingAt(canary.Stage) {
		if pod == canary || len(pod.Errors) > 0 || n.ago(pod.Since) >= statusLag {
			victim := VictimOf(pod.Pod)
			for _, s := range pod.Errors {
				victim.Tries = max(victim.Tries, s.Tries)
			}
			r.Victims = append(r.Victims, victim)
		}
	}
	return r
}

// canaryFailsOnIt finds the canary failing on the problem's own error.
func canaryFailsOnIt() Detector {
	return Detector{
		Proof: "The canary fails on it twice, and for canaryGrace.",
		run: func(n *Node) (r Result) {
			if n.LogOnly() {
				return n.canaryFailsInSavedLog()
			}
			pod := n.canary()
			if pod == nil {
				return r
			}
			at := slices.IndexFunc(pod.Errors, func(s evidence.Series) bool {
				return n.reasonOf(&s) == n.Reason && s.Scope == evidence.NodeScope && s.Stage == pod.Stage
			})
			if at < 0 {
				return r
			}
			s := pod.Errors[at]
			if r.Outcome = n.canaryStuck(pod, n.CanaryGrace); r.Outcome != Present || s.Tries < 2 {
				return Result{Outcome: min(r.Outcome, Undecided)}
			}
			r.cite(s)
			r.Detail = cmp.Or(r.Detail, errorOf(s.Match))
			return n.withCanary(r, pod)
		},
	}
}

func (n *Node) canaryFailsInSavedLog() (r Result) {
	for _, s := range n.lines() {
		lasted := s.Tries >= 2 && s.Time.Sub(s.First) >= n.CanaryGrace && s.Ongoing(n.Now)
		if s.Pod.Namespace == evidence.CanaryNamespace && lasted {
			r.Outcome, r.Stage = Present, s.Stage
			r.Victims = append(r.Victims, VictimOf(LoggedPod(s.Pod)))
			r.cite(s)
		}
	}
	return r
}

// canaryWaits finds the canary stuck at a stage, whatever the error says, and if there is none.
func (n *Node) canaryWaits(stage evidence.Stage) Result {
	pod := n.canary()
	if pod == nil || pod.Stage != stage {
		return Result{}
	}
	// Admission is instant on a working kubelet. The runtime can be merely slow.
	delay := 2 * n.CanaryGrace
	if stage == evidence.StageAdmission {
		delay = n.CanaryGrace
	}
	if n.ago(n.Progress.Passed[stage]) < delay || n.canaryStuck(pod, delay) != Present {
		return Result{}
	}
	waiting := n.waitingAt(stage)
	r := Result{Since: waiting[0].Since, Detail: suspect(waiting), Evidence: []string{describeWait(pod, n.ago(pod.Since))}}
	return n.withCanary(r, pod)
}

// CanaryUnexplained finds a canary that fails where no other problem accounts for it.
func CanaryUnexplained() Detector {
	return Detector{
		Needs: needs(evidence.PodsSource),
		Proof: "The canary's program ends badly twice, or the canary waits for twice canaryGrace, and no other problem accounts for it.",
		run: func(n *Node) Result {
			pod := n.canary()
			if pod == nil || n.CanaryExplained {
				return Result{}
			}
			r := Result{Outcome: Present, Victims: []Victim{VictimOf(pod.Pod)}}
			switch crash := pod.Crash; {
			case pod.Stage == evidence.StageRunning && crash.ExitCode != 0 && crash.Restarts > 0 && !pod.Running:
				r.Detail = fmt.Sprintf("its program ends with code %d", crash.ExitCode)
				r.Evidence = []string{fmt.Sprintf("pods: the canary's container has ended %d times", crash.Restarts+1)}
			case pod.Stage != evidence.StageRunning && n.canaryStuck(pod, 2*n.CanaryGrace) == Present && !n.queueMoves(pod):
				r.Detail = cmp.Or(n.CanaryState().Error, fmt.Sprintf("it waits at the %s stage", pod.Stage))
				r.Evidence = []string{describeWait(pod, n.ago(pod.Since))}
			default:
				return Result{}
			}
			return r
		},
	}
}

func (n *Node) queueMoves(pod *Pod) bool { return n.Progress.Passed[pod.Stage].After(pod.Since) }

// canaryCanRun reports whether a canary's word can be waited for.
func (n *Node) canaryCanRun() bool { return n.Canary.CanTell() && n.Pods.Known }

// RunUnderCanary is Run for a problem that would stop the canary too. It leaves out the pods that a
// canary has passed, and holds back a new finding that rests on pods until a canary has had its turn.
func (d Detector) RunUnderCanary(n *Node) Result {
	acquitted := func(pod Pod) bool { return pod.acquitted }
	rest := n
	if slices.ContainsFunc(n.Staged, acquitted) {
		rest = new(*n)
		rest.Staged = slices.DeleteFunc(slices.Clone(n.Staged), acquitted)
	}
	r := d.Run(rest)
	if r.Outcome != Present || n.Previous != nil || !n.canaryCanRun() {
		return r
	}
	if basis, _ := n.BasisOf(r); basis.Tested() {
		return r
	}
	// This covers the fleet's spread, the pause between runs, and a canary that hangs in silence.
	patience := 4 * n.CanaryGrace
	testable := slices.ContainsFunc(n.victimsOf(r), func(pod *Pod) bool { return pod.Bound && pod.likeCanary() })
	if !testable || n.ago(n.SuspectedSince) >= patience {
		return r
	}
	n.CanaryAwaited = cmp.Or(n.CanaryAwaited, n.SuspectedSince)
	return Result{Outcome: Suspected}
}

// likeCanary reports whether the canary asks the same of the node as the pod does at its stage.
func (p *Pod) likeCanary() bool {
	switch p.Stage {
	case evidence.StageAdmission, evidence.StageCgroup:
		return true // A device plugin that hangs stops the canary's admission too.
	case evidence.StageSandbox:
		return p.Devices == ""
	case evidence.StageContainer:
		return p.Devices == "" && p.Volume == ""
	}
	return false
}

// overtaken is when a pod whose passing says something of this one last passed the stage.
func (n *Node) overtaken(pod *Pod, stage evidence.Stage) time.Time {
	passed := n.Progress.PassedByUsers[stage]
	if pod.likeCanary() {
		passed = n.Progress.Passed[stage]
	}
	// A container's back-off outlasts the fault by minutes, and the pod that showed an earlier agent the cure may have gone.
	if stage == evidence.StageContainer && n.Cleared.After(passed) {
		return n.Cleared
	}
	return passed
}
