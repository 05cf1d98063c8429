package engine

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// anyLacksCgroup needs only one stuck pod, since nothing in an ordinary spec bears on its cgroup.
func (s *search) anyLacksCgroup(waits []wait, grace time.Duration) (r result) {
	if s.Cgroups.Unreadable != nil {
		return r
	}
	most := absent
	for _, w := range waits {
		outcome := s.cgroupAbsent(w)
		if s.Cgroups.Known && s.stuck(w, grace) != present {
			outcome = min(outcome, suspected)
		}
		if most = max(most, outcome); outcome == present {
			s.addWait(&r, w)
		}
	}
	if r.Outcome = most; r.Series != nil && s.Cgroups.Known {
		r.Evidence = append(r.Evidence[:1], "cgroups: none for "+text.Count(len(distinct(r.Victims)), "such pod"))
	}
	return r
}

// cgroupAbsent says how sure it is that the pod is real, and lacks a cgroup that it should have.
func (n *node) cgroupAbsent(w wait) outcome {
	const retry = 25 * time.Second
	pod, err := w.pod, w.err
	missing, due := n.Cgroups.Missing[pod.UID]
	switch {
	case err == nil && (!due || pod.Running || n.kubeletDown()):
		return absent // A pod that is said to run has more likely just ended.
	case err == nil && n.ago(missing.Since) < twoTicks:
		return suspected
	case err == nil:
		return present
	case n.progress.passed[evidence.StageCgroup].After(err.Time) && n.ago(err.Time) > retry:
		return absent // The kubelet has since made another pod's cgroup.
	case !pod.Bound && n.Pods.Known && !pod.Static:
		return absent
	case !n.Cgroups.Known:
		// With no cgroup to look at, the error must have outlived the kubelet's retries.
		if err.Tries >= enoughTries && err.Time.Sub(err.First) >= n.LogGrace || err.Conclusive && err.Tries >= 2 {
			return present
		}
		return absent
	case due:
		return present
	case pod.Bound && !pod.Static && !pod.HostNetwork && n.progress.readySince.IsZero():
		return absent
	case pod.Bound && !pod.Static && n.ago(pod.Since) < twoTicks:
		return suspected // Its status has yet to show that the kubelet took it on.
	case pod.Bound && !pod.Static:
		return present
	case pod.UID == "":
		return absent
	case err.Tries < 2 || n.Cgroups.BornBefore.After(err.PreviousTry):
		return suspected
	}
	return present
}
