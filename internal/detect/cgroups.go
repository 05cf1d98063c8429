package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Stuck finds a real pod whose cgroup the kubelet fails to make. One is enough,
// since nothing in an ordinary spec bears on that.
func Stuck(delay Delay) Detector {
	return Detector{
		Needs: needs(evidence.LogSource),
		Proof: "The kubelet logs it" + delay.phrase() + " about a real pod whose cgroup is absent: " +
			"one that is bound to the node, or a static pod that fails two tries.",
		run: func(n *Node) Result { return n.stuck(delay.of(n.Thresholds)) },
	}
}

func (n *Node) stuck(delay time.Duration) (r Result) {
	if n.Cgroups.Unreadable != nil {
		return r
	}
	for i := range n.Staged {
		pod := &n.Staged[i]
		at := slices.IndexFunc(pod.Errors, func(s evidence.Series) bool {
			return s.Reason == n.Reason && s.Stage == evidence.StageCgroup
		})
		if at < 0 || pod.Stage != evidence.StageCgroup || pod.excused() {
			continue
		}
		s := pod.Errors[at]
		outcome := n.lacksCgroup(pod, &s)
		if n.ago(s.First) < n.delayFor(&s, delay) && n.Cgroups.Known {
			outcome = min(outcome, Suspected)
		}
		if r.Outcome = max(r.Outcome, outcome); outcome == Present {
			victim := VictimOf(pod.Pod)
			victim.Tries = s.Tries
			r.Victims = append(r.Victims, victim)
			r.cite(s)
		}
	}
	if r.Outcome != Present {
		return Result{Outcome: r.Outcome}
	}
	r.Stage = evidence.StageCgroup
	if n.Cgroups.Known {
		r.Evidence = append(r.Evidence[:1], "cgroups: none for "+text.Count(len(r.Victims), "such pod"))
	}
	return r
}

// lacksCgroup says how far the other sources bear out a line about a pod's cgroup.
func (n *Node) lacksCgroup(pod *Pod, s *evidence.Series) Outcome {
	const retry = 25 * time.Second
	_, due := n.Cgroups.Missing[pod.UID]
	switch {
	case n.Progress.Passed[evidence.StageCgroup].After(s.Time) && n.ago(s.Time) > retry:
		return Absent // The kubelet has since made another pod's cgroup.
	case !pod.Bound && n.Pods.Known && !pod.Static:
		return Absent
	case !n.Cgroups.Known:
		// With no cgroup to look at, the error must have outlived the kubelet's retries.
		lasted := s.Tries >= enoughTries && s.Time.Sub(s.First) >= n.LogGrace
		if lasted || s.Conclusive && s.Tries >= 2 {
			return Present
		}
		return Absent
	case due:
		return Present
	case pod.Bound && !pod.Static && !pod.HostNetwork && n.Progress.ReadySince.IsZero():
		return Absent
	case pod.Bound && !pod.Static && n.ago(pod.Since) < secondLook:
		return Suspected // Its status has yet to show that the kubelet took it on.
	case pod.Bound && !pod.Static:
		return Present
	case pod.UID == "":
		return Absent
	case s.Tries < 2 || n.Cgroups.BornBefore.After(s.PreviousTry):
		return Suspected
	}
	return Present
}

// NoCgroup finds admitted pods that have no cgroup, with or without a line.
func NoCgroup(delay Delay) Detector {
	return Detector{
		Needs: needs(evidence.CgroupsSource, evidence.PodsSource),
		Proof: "An admitted pod has no whole cgroup after " + delay.name + ", or after four times that while other pods get theirs.",
		run:   func(n *Node) Result { return n.overdue(delay.of(n.Thresholds)) },
	}
}

func (n *Node) overdue(delay time.Duration) (r Result) {
	const longestQueue = 4
	if n.kubeletDown() {
		return r
	}
	for _, pod := range n.waitingAt(evidence.StageCgroup) {
		missing, absent := n.Cgroups.Missing[pod.UID]
		// A pod that is said to run has more likely just ended.
		if !absent || pod.Running {
			continue
		}
		waited := n.waited(pod)
		if pod.Phase != "Pending" || n.Kubelet.Started.IsZero() {
			waited = min(waited, n.ago(missing.Since))
		}
		// A busy kubelet makes cgroups one at a time, and a queue that moves is no fault.
		queued := n.ago(n.Cgroups.BornAfter) < delay && waited < longestQueue*delay
		if waited < n.allowingForLoad(delay) || queued || n.ago(missing.Since) < secondLook {
			r.Outcome = max(r.Outcome, Suspected)
			continue
		}
		r.Outcome, r.Stage = Present, evidence.StageCgroup
		r.Victims = append(r.Victims, VictimOf(pod.Pod))
		r.Evidence = append(r.Evidence, fmt.Sprintf("cgroups: %s has waited %s: %s", pod.FullName(), text.Age(waited), missing.Detail))
	}
	return r
}

// NoPodOverdue reports whether no pod has waited podCgroupGrace for its cgroup.
func NoPodOverdue(n *Node) bool { return n.overdue(n.PodCgroupGrace).Outcome != Present }

// Orphans finds pod cgroups that outlive their pods.
func Orphans() Detector {
	return Detector{
		Needs: needs(evidence.CgroupsSource),
		Proof: "A pod's cgroup is still there orphanGrace after the pod has gone.",
		run: func(n *Node) Result {
			var leaked []string
			for path, since := range n.Cgroups.Orphans {
				if n.ago(since) >= n.OrphanGrace {
					leaked = append(leaked, "cgroups: no pod has "+text.Quote(path))
				}
			}
			if len(leaked) == 0 {
				return Result{}
			}
			slices.Sort(leaked)
			return Result{Outcome: Present, Measured: true, Detail: text.Count(len(leaked), "cgroup"), Evidence: leaked}
		},
	}
}
