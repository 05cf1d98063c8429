package engine

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// basisOf says what a result that is present rests on.
//
// A line can name a missing cgroup at once, but every pod lacks its cgroup for a moment. While
// the result's only test is of such pods it is brief, and it confirms no finding that was untested.
func (s *search) basisOf(r result) (_ evidence.Basis, brief bool) {
	if r.Measured || r.AtStart && s.Usable(evidence.SystemdSource) {
		return evidence.OnMeasurement, false
	}
	lasting, momentary := r.Basis, evidence.OnLog
	// A measurement is made again at each tick, but a canary's failure holds between its runs.
	if s.previous != nil && s.previousBasis() == evidence.OnCanary {
		lasting = max(lasting, evidence.OnCanary)
	}
	for _, pod := range r.pods {
		basis := s.basisOfVictim(pod, r.Stage)
		if r.Stage == evidence.StageCgroup && s.ago(pod.Since) < twoTicks {
			momentary, basis = max(momentary, basis), min(basis, evidence.OnStuckPods)
		}
		lasting = max(lasting, basis)
	}
	if !lasting.Tested() && momentary.Tested() && (s.previous == nil || s.previous.Basis.Tested()) {
		return momentary, true
	}
	return lasting, false
}

func (n *node) basisOfVictim(pod *PodState, stage evidence.Stage) evidence.Basis {
	switch {
	case pod.Bound && pod.Canary:
		return evidence.OnCanary
	case stage == evidence.StageCgroup && n.measuredWithoutCgroup(pod):
		return evidence.OnMeasurement
	case pod.Bound:
		return evidence.OnStuckPods
	}
	return evidence.OnLog
}

// previousBasis is the basis of the previous finding, as far as that still holds. Enough passes undo a canary's failure.
func (s *search) previousBasis() evidence.Basis {
	last := s.previous
	if last.Brief || last.Basis == evidence.OnCanary && s.retested() {
		return evidence.OnStuckPods
	}
	return last.Basis
}

// measuredWithoutCgroup reports whether a real pod's cgroup is absent, on a node whose systemd could make it.
func (n *node) measuredWithoutCgroup(pod *PodState) bool {
	systemd := &n.Systemd
	systemdWell := n.Usable(evidence.SystemdSource) && systemd.Answered && systemd.Silent.Ticks == 0 && systemd.SliceFails.Ticks == 0
	if !systemdWell || !n.Usable(evidence.CgroupsSource) || n.Cgroups.Unused || n.Cgroups.Present[pod.UID] {
		return false
	}
	if !pod.Bound {
		// Only the kubelet's retries show that such a pod is real, so the canary decides where it can.
		return !n.canaryCanRun()
	}
	// The kernel or systemd may refuse a pod's limits in words that no pattern knows.
	logWhole, _ := n.Status(evidence.LogSource)
	unknownError := slices.ContainsFunc(pod.Errors, func(s evidence.Series) bool { return s.Generic }) || len(pod.Errors) == 0 && !logWhole
	mayBeItsLimits := pod.QoS != "BestEffort" && unknownError
	othersGetTheirs := n.progress.passed[evidence.StageCgroup].Sub(pod.Since) >= statusLag
	return !mayBeItsLimits && !othersGetTheirs
}
