package detect

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Clear says what counts as recovery once no detector finds the problem. With
// the zero value nothing more is needed.
type Clear struct {
	// Stage is the one that a pod must pass, unless the finding had its own.
	// Deleting the stuck pods passes none.
	Stage evidence.Stage
	// Restart accepts a new kubelet, and After a time with no sign of the
	// problem. Neither counts while a victim still waits.
	Restart bool
	After   time.Duration
	// OwnImage means that the canary, which has another image, does not count as such a pod.
	OwnImage bool
	// OnlyCanary means that nothing but a canary's pass, or After, is enough.
	OnlyCanary bool
}

// Proof describes the rule, for the runbook.
func (c Clear) Proof() string {
	switch {
	case c.OnlyCanary:
		return "It clears when a canary passes, or after " + text.Age(c.After) + " in which none could run."
	case c.Stage == 0:
		return "It clears when that ends."
	}
	proof := "It clears when a pod passes the stage that failed, or the measurement is good again."
	switch {
	case c.Restart:
		proof += " Once no pod waits there, a new kubelet is enough."
	case c.After > 0:
		proof += " Once no pod waits there, " + text.Age(c.After) + " with no sign of it are enough."
	}
	return proof
}

// Recovered reports whether the node's Previous finding has ended.
func (c Clear) Recovered(n *Node) bool {
	last := n.Previous
	// A canary that has failed will run again, so there is no need to guess.
	awaitsCanary := n.Canary.On && n.Canary.Last.Result == evidence.CanaryFailed
	switch {
	case c.OnlyCanary:
		return n.Progress.CanaryPassed.After(last.Seen) || !awaitsCanary && n.ago(last.Seen) > c.After
	case c.Stage == 0 || last.Measured || last.AtStart:
		return true
	}
	stage, passed := cmp.Or(last.Stage, c.Stage), n.Progress.Passed
	if c.OwnImage && last.Basis != evidence.OnCanary {
		passed = n.Progress.PassedByUsers
	}
	recovered := func(v Victim) bool { return n.passed(v, stage) || n.ranSinceLastSign(v, stage) }
	if passed[stage].After(last.Seen) || slices.ContainsFunc(last.Victims, recovered) {
		return true
	}
	if awaitsCanary || len(n.StillWaiting(stage)) > 0 {
		return false
	}
	restarted := c.Restart && n.Kubelet.Started.After(last.Seen)
	return restarted || c.After > 0 && n.ago(last.Seen) > c.After
}

// passed reports whether a victim is seen to be past the stage.
func (n *Node) passed(v Victim, stage evidence.Stage) bool {
	at := slices.IndexFunc(n.Staged, func(pod Pod) bool { return pod.Bound && pod.UID == v.UID })
	switch {
	case stage == evidence.StageCgroup:
		return n.Cgroups.Present[v.UID]
	case stage == evidence.StageStop:
		// A pod that is deleted by force leaves the API, and keeps its cgroup.
		return n.Usable(evidence.CgroupsSource) && !n.Cgroups.Present[v.UID]
	case at < 0 || n.Staged[at].Terminating:
		return false
	}
	pod := &n.Staged[at]
	if stage == evidence.StageImage && pod.Stage == stage {
		return pod.excused() // Its pull has had its turn, and failed for its own reasons.
	}
	// A sandbox that fails has a cgroup for a moment, so that stage needs the status.
	beyond := pod.Stage > stage && (stage != evidence.StageSandbox || pod.HasSandbox)
	return beyond || pod.Phase == "Succeeded"
}

// ranSinceLastSign reports whether a victim has run, though it may have ended or gone between two looks.
// At the volumes stage its replacement counts too, since a workload's pods use the same driver.
func (n *Node) ranSinceLastSign(v Victim, stage evidence.Stage) bool {
	ran := func(pod evidence.Pod) bool {
		// An older replica mounted its volumes before the fault, and keeps them when its container restarts.
		replaces := stage == evidence.StageVolumes && pod.Volume != "" && v.Owner != "" && pod.Owner == v.Owner &&
			pod.Admitted.After(n.Previous.Seen)
		return (pod.UID == v.UID || replaces) && pod.Started.After(n.Previous.Seen.Add(-statusLag))
	}
	return stage.In(evidence.StageVolumes|evidence.StageImage) && (slices.ContainsFunc(n.Pods.All, ran) || slices.ContainsFunc(n.Pods.Departed, ran))
}

// StillWaiting returns the pods that have been at the stage since the Previous finding.
func (n *Node) StillWaiting(stage evidence.Stage) (victims []Victim) {
	waiting := n.waitingAt(stage)
	for i := range n.Staged {
		pod := &n.Staged[i]
		// A victim's stage can be in doubt, as when a new kubelet says for a moment that the node is not Ready.
		notPast := pod.Bound && pod.Active() && pod.Stage != evidence.StageRunning && !pod.excused()
		there := slices.Contains(waiting, pod)
		if n.wasVictim(pod.UID) && (there || notPast && stage != 0) || there && !pod.Since.After(n.Previous.Seen) {
			victims = append(victims, VictimOf(pod.Pod))
		}
	}
	for _, v := range n.Previous.Victims {
		// With no mirror, or no API server, only a new kubelet's next lines can tell of the pod.
		unseen := (v.Static || !n.Pods.Known) && !slices.ContainsFunc(victims, func(other Victim) bool { return other.UID == v.UID })
		if unseen && stage == evidence.StageCgroup && n.KubeletUnsettled() {
			victims = append(victims, Victim{UID: v.UID, Name: v.Name, Static: v.Static})
		}
	}
	return victims
}

func (n *Node) wasVictim(uid string) bool {
	return n.Previous != nil && slices.ContainsFunc(n.Previous.Victims, func(v Victim) bool { return v.UID == uid })
}
