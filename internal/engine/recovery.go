package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// recovered is the one definition of recovery, for a previous finding that no sign shows any more.
func (s *search) recovered() bool {
	last, rule := s.previous, s.problem.Clear
	// A canary that has failed will run again, so there is no need to guess.
	awaitsCanary := s.Canary.Failing()
	kept, _ := s.fact(rule.Unless)
	switch {
	case kept:
		return false
	case unreadable(s.Evidence, s.problem.Sources()) != nil:
		return last.Measured // A measurement that can no longer be made leaves its condition Unknown.
	case s.problem.Paths() != 0:
		return last.Basis != evidence.OnCanary || s.retested() || !s.pathsCanBeTested() && s.ago(last.Seen) > rule.After
	case rule.OnlyCanary:
		return s.retested() || !awaitsCanary && s.ago(last.Seen) > rule.After
	case rule.Stage == 0 || last.Measured || last.AtStart:
		return true
	case last.Basis == evidence.OnCanary && s.retested():
		return true
	case last.Basis == evidence.OnCanary && s.canaryCanRun() && last.Stage > evidence.StageCgroup:
		return false // The fault may spare some pods, so one that passes proves nothing.
	}
	stage, passed := cmp.Or(last.Stage, rule.Stage), s.progress.passed
	if rule.OwnImage && last.Basis != evidence.OnCanary {
		passed = s.progress.passedByUsers
	}
	switch {
	case stage != evidence.StageStop && passed[stage].After(last.Seen) || s.victimPassed(stage) || s.victimRan(stage):
		return true
	case awaitsCanary || len(s.stillWaiting(stage)) > 0:
		return false
	}
	return rule.Restart && s.Kubelet.Started.After(last.Seen) || rule.After > 0 && s.ago(last.Seen) > rule.After
}

// retested reports whether enough canaries have passed the previous finding's stage since it was last seen.
func (s *search) retested() bool {
	if paths := cmp.Or(s.previous.Paths, s.problem.Paths()); paths != 0 {
		return s.progress.paths.clearedSince(paths, s.previous.Seen)
	}
	return s.progress.tests.passedAt(s.previous.Stage).After(s.previous.Seen)
}

// PodRanSince reports whether a pod, the canary included, has got a sandbox and started a container since then.
// That is the recovery that undoes an action, for which a quiet time or a new kubelet is not enough.
func (d *Diagnosis) PodRanSince(then time.Time) bool {
	return d.Passed[evidence.StageSandbox].After(then) && d.Passed[evidence.StageContainer].After(then)
}

// previousVictims returns the UIDs of the previous finding's victims.
func (s *search) previousVictims() map[string]bool {
	if s.previous == nil {
		return nil
	}
	uids := make(map[string]bool, len(s.previous.Victims))
	for _, v := range s.previous.Victims {
		uids[v.UID] = true
	}
	return uids
}

// victimPassed reports whether a victim is seen to be past the stage.
func (s *search) victimPassed(stage evidence.Stage) bool {
	switch stage {
	case evidence.StageCgroup:
		return slices.ContainsFunc(s.previous.Victims, func(v Victim) bool { return s.Cgroups.Present[v.UID] })
	case evidence.StageStop:
		// A pod that is deleted by force leaves the API, and keeps its cgroup.
		return s.Usable(evidence.CgroupsSource) && slices.ContainsFunc(s.previous.Victims, func(v Victim) bool { return !s.Cgroups.Present[v.UID] })
	}
	wasVictim := s.previousVictims()
	return slices.ContainsFunc(s.states, func(pod PodState) bool {
		// A pull that fails for the pod's own reasons has had its turn.
		pullEnded := stage == evidence.StageImage && pod.Stage == stage && pod.excused()
		// A sandbox that fails has a cgroup for a moment, so that stage needs the status.
		beyond := pod.Stage > stage && (stage != evidence.StageSandbox || pod.HasSandbox)
		return pod.Bound && wasVictim[pod.UID] && !pod.Terminating && (pullEnded || beyond || pod.Phase == "Succeeded")
	})
}

// victimRan reports whether a victim has run, though it may have ended or gone between two ticks.
// At the volumes stage its replacement counts too, since a workload's pods use the same driver.
func (s *search) victimRan(stage evidence.Stage) bool {
	if !stage.In(evidence.StageVolumes | evidence.StageImage) {
		return false
	}
	wasVictim, owners, seen := s.previousVictims(), map[string]bool{}, s.previous.Seen
	for _, v := range s.previous.Victims {
		owners[v.Owner] = v.Owner != ""
	}
	ran := func(pod evidence.Pod) bool {
		// An older replica mounted its volumes before the fault, and keeps them when its container restarts.
		replaces := stage == evidence.StageVolumes && pod.Volume != "" && owners[pod.Owner] && pod.Admitted.After(seen)
		return (wasVictim[pod.UID] || replaces) && pod.Started.After(seen.Add(-statusLag))
	}
	return slices.ContainsFunc(s.Pods.All, ran) || slices.ContainsFunc(s.Pods.Departed, ran)
}

// stillWaiting returns the pods that have been at the stage since the previous finding.
func (s *search) stillWaiting(stage evidence.Stage) (victims []Victim) {
	wasVictim, listed := s.previousVictims(), map[string]bool{}
	for i := range s.states {
		pod := &s.states[i]
		there := pod.waits() && pod.Stage.In(stage)
		// A victim's stage can be in doubt, as when a new kubelet says for a moment that the node is not Ready.
		notPast := stage != 0 && pod.Bound && pod.Active() && pod.Stage != evidence.StageRunning
		if !pod.excused() && (wasVictim[pod.UID] && (there || notPast) || there && !pod.Since.After(s.previous.Seen)) {
			victims, listed[pod.UID] = append(victims, VictimOf(pod.Pod)), true
		}
	}
	for _, v := range s.previous.Victims {
		// With no mirror, or no API server, only a new kubelet's next lines can tell of the pod.
		if (v.Static || !s.Pods.Known) && !listed[v.UID] && stage == evidence.StageCgroup && s.kubeletUnsettled() {
			victims = append(victims, Victim{UID: v.UID, Name: v.Name, Static: v.Static})
		}
	}
	return victims
}

// standingFinding repeats a finding that nothing has refuted. It names only the
// pods that still wait, and is not fresh enough to act on.
func (s *search) standingFinding(r result) Finding {
	if r.Victims = s.stillWaiting(cmp.Or(r.Stage, s.problem.Clear.Stage)); s.problem.HitsRunning {
		r.Victims = s.unreadyVictims()
	}
	r.Evidence = []string{"seen at " + r.Seen.UTC().Format(time.RFC3339) + ", with no sign of recovery since"}
	f := newFinding(s.problem, r)
	f.Standing = true
	return f
}
