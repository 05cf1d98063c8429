package detect

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A podList makes a result of one line for each pod.
type podList struct {
	victims []Victim
	lines   []string
}

func (l *podList) add(pod *evidence.Pod, line string) {
	l.victims = append(l.victims, VictimOf(pod))
	l.lines = append(l.lines, line)
}

func (l *podList) result() Result {
	if len(l.lines) == 0 {
		return Result{}
	}
	r := Result{Outcome: Present, Basis: evidence.OnStuckPods, Victims: l.victims, Detail: text.List(l.lines, 1)}
	for _, line := range l.lines {
		r.Evidence = append(r.Evidence, "pods: "+text.Quote(line))
	}
	return r
}

// Rejected finds pods that the kubelet refused: system pods, or else the others.
func Rejected(system bool) Detector {
	which := "A pod that is no system pod"
	if system {
		which = "A system pod"
	}
	return Detector{
		Needs: needs(evidence.PodsSource),
		Proof: which + " is Failed with a reason of admission, is younger than rejectionAge, and has no ready successor on this node.",
		run: func(n *Node) Result {
			var list podList
			for i := range n.Pods.All {
				pod := &n.Pods.All[i]
				if pod.Rejection == "" || pod.Terminating || n.System.Includes(*pod) != system {
					continue
				}
				if n.ago(pod.RejectedAt()) <= n.RejectionAge && !n.replaced(pod) {
					list.add(pod, pod.FullName()+" has "+pod.DescribeRejection())
				}
			}
			return list.result()
		},
	}
}

func (n *Node) replaced(pod *evidence.Pod) bool {
	return pod.Controller != "" && slices.ContainsFunc(n.Pods.All, func(other evidence.Pod) bool {
		return other.Ready && other.Active() && other.Owner == pod.Owner && !other.Created.Before(pod.Created)
	})
}

// RejectedInLog finds a refused system pod of which no status tells, such as a
// static pod, which then has no mirror.
func RejectedInLog() Detector {
	return Detector{
		Needs: needs(evidence.LogSource),
		Proof: "The kubelet's log shows it refuse one whose status does not say so.",
		run: func(n *Node) (r Result) {
			for _, s := range n.lines() {
				if s.Conclusive && n.LogOnly() || n.rejectedUnseen(&s) {
					r.Outcome = Present
					r.cite(s)
				}
			}
			return r
		},
	}
}

// OthersRejectedInLog finds the other pods among the lines of the problem that RejectedInLog finds.
func OthersRejectedInLog(linesOf evidence.Reason) Detector {
	return Detector{
		Proof: "A saved log shows the kubelet refuse one.",
		run: func(n *Node) (r Result) {
			for _, s := range n.Log.Series {
				if n.LogOnly() && s.Reason == linesOf && s.Pod.Name != "" && !n.System.Includes(*LoggedPod(s.Pod)) {
					r.Outcome = Present
					r.cite(s)
				}
			}
			return r
		},
	}
}

func (n *Node) rejectedUnseen(s *evidence.Series) bool {
	at := slices.IndexFunc(n.Staged, func(pod Pod) bool {
		return slices.ContainsFunc(pod.Errors, func(own evidence.Series) bool { return own.Key() == s.Key() })
	})
	if at < 0 || s.Tries == 0 || !n.System.Includes(*n.Staged[at].Pod) {
		return false
	}
	pod := &n.Staged[at]
	if pod.Bound {
		return pod.Rejection == "" && pod.Stage == s.Stage && n.ago(s.First) >= n.AdmissionGrace
	}
	return (pod.Static || !n.Pods.Known) && !n.Cgroups.Present[pod.UID]
}

// Crashing finds system pods in a crash loop.
func Crashing() Detector {
	return Detector{
		Needs: needs(evidence.PodsSource),
		Proof: "A container of a system pod has restarted podRestarts times. It waits out a back-off of 40 s or more, or, " +
			"where the kubelet caps that lower, it has restarted at least every two minutes. " +
			"That holds until the pod is gone, or the container has run for a minute and for twice as long as last time.",
		run: func(n *Node) (r Result) {
			var list podList
			for i := range n.Pods.All {
				pod := &n.Pods.All[i]
				seenLooping := n.Staged[i].restartsFast && pod.Active() && pod.Crash.Down && pod.Crash.Restarts >= n.PodRestarts
				if (pod.CrashLooping(n.PodRestarts) || seenLooping) && n.System.Includes(*pod) {
					list.add(pod, pod.DescribeCrash())
				} else if n.wasVictim(pod.UID) && n.betweenCrashes(pod) {
					r.Outcome = Undecided
				}
			}
			return list.result().or(r)
		},
	}
}

func (n *Node) betweenCrashes(pod *evidence.Pod) bool {
	brief := pod.Crash.UpSince.IsZero() || n.ago(pod.Crash.UpSince) < max(time.Minute, 2*pod.Crash.Ran)
	return pod.Active() && pod.Crash.Restarts >= n.PodRestarts && brief
}
