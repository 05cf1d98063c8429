package engine

import (
	"cmp"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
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

// result gives the other outcome if the list is empty.
func (l *podList) result(otherwise outcome) result {
	if len(l.lines) == 0 {
		return result{Outcome: otherwise}
	}
	r := result{Outcome: present, Basis: evidence.OnStuckPods, Victims: l.victims, Detail: text.List(l.lines, 1)}
	for _, line := range l.lines {
		r.Evidence = append(r.Evidence, "pods: "+text.Quote(line))
	}
	return r
}

// listed returns the pods that the API server tells of, unless it cannot be read.
func (n *node) listed() []PodState {
	if !n.Usable(evidence.PodsSource) {
		return nil
	}
	return n.states[:len(n.Pods.All)]
}

// refusedPods finds the pods that the kubelet has refused and that have no ready successor: the system pods, or else the others.
func (n *node) refusedPods(system bool) result {
	var refused []*evidence.Pod
	for _, pod := range n.listed() {
		if pod.Refused() && n.System.Includes(*pod.Pod) == system && n.ago(pod.RejectedAt()) <= n.RejectionAge {
			refused = append(refused, pod.Pod)
		}
	}
	if !system {
		refused = n.withoutDeviceRefusals(refused)
	}
	if refused == nil {
		return result{}
	}
	newestReady := map[string]time.Time{}
	for _, pod := range n.listed() {
		if pod.Ready && pod.Active() && !pod.Created.Before(newestReady[pod.Owner]) {
			newestReady[pod.Owner] = pod.Created
		}
	}
	var list podList
	for _, pod := range refused {
		if ready, found := newestReady[pod.Owner]; pod.Controller == "" || !found || ready.Before(pod.Created) {
			list.add(pod, pod.FullName()+" has "+pod.DescribeRejection())
		}
	}
	return list.result(absent)
}

// refusedSystemPods also reads the log, since no status tells of a refused static pod: it has no mirror.
func (s *search) refusedSystemPods() result {
	r := s.refusedPods(true)
	for _, line := range s.lines[s.problem.Reason] {
		if line.Conclusive && s.LogOnly() {
			r.addLine(line)
		}
	}
	for _, w := range s.failing[s.problem.Reason] {
		pod := w.pod
		unseen := (pod.Static || !s.Pods.Known) && !s.Cgroups.Present[pod.UID]
		if pod.Bound {
			unseen = pod.Rejection == "" && pod.Stage == w.err.Stage && s.ago(w.err.First) >= s.AdmissionGrace
		}
		if unseen && w.err.Tries > 0 && s.System.Includes(*pod.Pod) {
			r.addLine(w.err)
		}
	}
	return r
}

func (s *search) refusedOtherPods(linesOf catalog.Reason) result {
	r := s.refusedPods(false)
	for _, line := range s.lines[linesOf] {
		if s.LogOnly() && line.Pod.Name != "" && !s.System.Includes(*LoggedPod(line.Pod)) {
			r.addLine(line)
		}
	}
	return r
}

func (s *search) systemPodsCrashing() result {
	var list podList
	otherwise, wasVictim := absent, s.previousVictims()
	for _, pod := range s.listed() {
		restarted := pod.Active() && pod.Crash.Restarts >= s.PodRestarts
		betweenCrashes := pod.Crash.UpSince.IsZero() || s.ago(pod.Crash.UpSince) < max(time.Minute, 2*pod.Crash.Ran)
		switch {
		case (pod.CrashLooping(s.PodRestarts) || restarted && pod.restartsFast && pod.Crash.Down) && s.System.Includes(*pod.Pod):
			list.add(pod.Pod, pod.DescribeCrash())
		case restarted && betweenCrashes && wasVictim[pod.UID]:
			otherwise = undecided
		}
	}
	r := list.result(otherwise)
	for _, line := range s.lines[s.problem.Reason] {
		// Only a saved log has such lines.
		if line.Conclusive || line.Tries >= enoughTries && line.Time.Sub(line.First) >= s.StartGrace && line.Ongoing(s.Now) {
			if r.addLine(line); line.Pod.Name != "" {
				pod := LoggedPod(line.Pod)
				r.Detail, r.Victims = cmp.Or(r.Detail, pod.FullName()), append(r.Victims, VictimOf(pod))
			}
		}
	}
	return r
}
