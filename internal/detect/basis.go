package detect

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// BasisOf says what a result that is Present rests on.
//
// A line can name a missing cgroup at once, but every pod lacks its cgroup for a moment. While
// the result's only test is of such pods it is brief, and it confirms no finding that was untested.
func (n *Node) BasisOf(r Result) (_ evidence.Basis, brief bool) {
	if r.Measured || r.AtStart && n.Usable(evidence.SystemdSource) {
		return evidence.OnMeasurement, false
	}
	lasting, momentary := r.Basis, evidence.OnLog
	// A measurement is made again at each look, but a canary's failure holds between its runs.
	if n.Previous != nil && n.PreviousBasis() == evidence.OnCanary {
		lasting = max(lasting, evidence.OnCanary)
	}
	for _, pod := range n.victimsOf(r) {
		basis := n.basisOf(pod, r.Stage)
		if r.Stage == evidence.StageCgroup && n.ago(pod.Since) < secondLook {
			momentary, basis = max(momentary, basis), min(basis, evidence.OnStuckPods)
		}
		lasting = max(lasting, basis)
	}
	if !lasting.Tested() && momentary.Tested() && (n.Previous == nil || n.Previous.Basis.Tested()) {
		return momentary, true
	}
	return lasting, false
}

func (n *Node) basisOf(victim *Pod, stage evidence.Stage) evidence.Basis {
	switch {
	case victim.Bound && victim.Canary:
		return evidence.OnCanary
	case stage == evidence.StageCgroup && n.measuredWithoutCgroup(victim):
		return evidence.OnMeasurement
	case victim.Bound:
		return evidence.OnStuckPods
	}
	return evidence.OnLog
}

// PreviousBasis is the basis of the Previous finding, as far as that still holds. A canary's pass undoes its failure.
func (n *Node) PreviousBasis() evidence.Basis {
	last := n.Previous
	if last.Brief || last.Basis == evidence.OnCanary && n.Progress.CanaryPassed.After(last.Seen) {
		return evidence.OnStuckPods
	}
	return last.Basis
}

func (n *Node) victimsOf(r Result) (pods []*Pod) {
	if n.LogOnly() || len(r.Victims) == 0 {
		return nil
	}
	victims := make(map[string]bool, len(r.Victims))
	for _, victim := range r.Victims {
		victims[victim.UID] = true
	}
	for i := range n.Staged {
		if victims[n.Staged[i].UID] {
			pods = append(pods, &n.Staged[i])
		}
	}
	return pods
}

// measuredWithoutCgroup reports whether a real pod's cgroup is absent, on a node whose systemd could make it.
func (n *Node) measuredWithoutCgroup(pod *Pod) bool {
	systemd := &n.Systemd
	systemdWell := n.Usable(evidence.SystemdSource) && systemd.Answered && systemd.Silent.Looks == 0 && systemd.SliceFails.Looks == 0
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
	othersGetTheirs := n.Progress.Passed[evidence.StageCgroup].Sub(pod.Since) >= statusLag
	return !mayBeItsLimits && !othersGetTheirs
}
