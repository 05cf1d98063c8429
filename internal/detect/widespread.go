package detect

import (
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// statusLag is how late a pod that has passed a stage may be seen to have.
const statusLag = 15 * time.Second

// Widespread finds a fault that one workload could also bring on itself.
func Widespread(delay Delay) Detector {
	return Detector{
		Proof: "Pods of as many workloads as 'owners' says keep failing on it for " + delay.name + ". " +
			"For an error that is not known it takes one more, and no other pod may have passed that stage meanwhile.",
		run: func(n *Node) Result { return n.spread(n.Reason, delay.of(n.Thresholds), n.Owners) },
	}
}

// OneWorkloadIf makes do with one failing workload, since the node itself shows
// the fault. measure says what it shows, or nothing.
func OneWorkloadIf(source evidence.Source, shows string, measure func(*Node) string) Detector {
	return Detector{
		Needs: needs(source, evidence.LogSource),
		Proof: "One pod fails on it twice, and " + shows + ".",
		run: func(n *Node) Result {
			shown := measure(n)
			if shown == "" {
				return Result{}
			}
			r := n.spread(n.Reason, secondLook, 1)
			if r.Outcome == Present {
				r.Detail, r.Basis = shown, evidence.OnMeasurement
				r.Evidence = append(r.Evidence[:1], string(source)+": "+shown)
			}
			return r
		},
	}
}

// RegistriesUnreachable finds pulls that fail on the way to several registries, which leaves the node as the one thing that they share.
func RegistriesUnreachable(linesOf evidence.Reason) Detector {
	return Detector{
		Proof: "Pods of several workloads fail as in " + string(linesOf) + " for sandboxGrace, on three registries or more. " +
			"Most of those must be ones that the node's running pods came from, since a cluster may be cut off from the rest by design.",
		run: func(n *Node) Result {
			r := n.spread(linesOf, n.SandboxGrace, n.Owners)
			var registries []string
			for _, s := range r.Series {
				if s.Cause != "" && !slices.Contains(registries, s.Cause) {
					registries = append(registries, s.Cause)
				}
			}
			if len(registries) < 3 || n.neverUsedMost(registries) {
				return Result{}
			}
			slices.Sort(registries)
			r.Detail = "it cannot reach " + text.List(registries, 3)
			return r
		},
	}
}

// neverUsedMost is false where no pod runs, or where only objects tell of the node, since those leave out its healthy pods.
func (n *Node) neverUsedMost(registries []string) bool {
	used := map[string]bool{}
	for _, pod := range n.Pods.All {
		if pod.Running {
			used[pod.FirstRegistry] = true
		}
	}
	unused := slices.DeleteFunc(slices.Clone(registries), func(registry string) bool { return used[registry] })
	return n.InUse(evidence.CgroupsSource) && len(used) > 0 && 2*len(unused) >= len(registries)
}

// A workload is the failures of one owner's pods. They are taken together, since
// a Job's pods each fail only once.
type workload struct {
	first, last time.Time
	tries       int
	known       bool
	// beyondLoad means that one of its errors is not what a lack of CPU brings.
	beyondLoad bool
	failures   []failure
}

type failure struct {
	pod    *Pod
	series evidence.Series
}

func (w *workload) add(pod *Pod, s evidence.Series) {
	if w.failures == nil || s.First.Before(w.first) {
		w.first = s.First
	}
	if s.Time.After(w.last) {
		w.last = s.Time
	}
	w.tries += s.Tries
	w.known = w.known || !s.Generic
	w.beyondLoad = w.beyondLoad || !mayBeLoad(&s)
	w.failures = append(w.failures, failure{pod, s})
}

// spread finds pods of several workloads that are failing now, and have been for delay.
func (n *Node) spread(reason evidence.Reason, delay time.Duration, wanted int) (r Result) {
	var owners []string
	workloads := map[string]*workload{}
	for i := range n.Staged {
		pod := &n.Staged[i]
		for _, s := range pod.Errors {
			if n.reasonOf(&s) != reason || !n.countsAgainstNode(pod, &s) {
				continue
			}
			if workloads[pod.Owner] == nil {
				workloads[pod.Owner] = &workload{}
				owners = append(owners, pod.Owner)
			}
			workloads[pod.Owner].add(pod, s)
		}
	}
	known, all := 0, 0
	for _, owner := range owners {
		w := workloads[owner]
		// A blip's lines stop early, though its pods may then wait long for an image.
		if w.tries < 2 || n.ago(w.first) < delay || w.last.Sub(w.first) < delay/3 {
			continue
		}
		if !w.beyondLoad && n.ago(w.first) < n.allowingForLoad(delay) {
			continue
		}
		all++
		if w.known {
			known++
		}
		for _, f := range w.failures {
			victim := VictimOf(f.pod.Pod)
			victim.Tries = f.series.Tries
			r.Victims = append(r.Victims, victim)
			r.Stage = f.pod.Stage
			r.cite(f.series)
		}
	}
	if known < wanted && all <= wanted {
		return Result{}
	}
	r.Outcome = Present
	r.Unconfirmed = n.Cgroups.Known
	if r.Detail == "" && known == 0 {
		r.Detail = errorOf(r.Series[0].Match)
	}
	return r
}

func (n *Node) countsAgainstNode(pod *Pod, s *evidence.Series) bool {
	switch {
	case s.Scope != evidence.NodeScope || pod.Owner == "" || pod.Canary || pod.brokenSpec() || pod.doubtful:
		return false
	case s.Stage.In(n.Excuses[s.Reason]):
		return false
	case !pod.Bound && n.Pods.Known && !pod.Static:
		return false
	case !pod.Bound && n.Cgroups.Known && !n.Cgroups.Present[pod.UID]:
		return false // Only its cgroup could show that the pod is real.
	case pod.Bound && (pod.Stage == evidence.StageRunning || pod.Stage == evidence.NoStage):
		return false
	case pod.Bound && s.Stage != evidence.NoStage && s.Stage != pod.Stage:
		return false
	case s.Generic:
		return !pod.excused() && n.overtaken(pod, s.Stage).Sub(s.First) < statusLag
	}
	return true
}

// errorOf gives the end of an error, which is where Go's wrapping leaves the cause.
func errorOf(m evidence.Match) string {
	const longest = 160
	if len(m.Text) <= longest {
		return m.Text
	}
	return "…" + strings.ToValidUTF8(m.Text[len(m.Text)-longest:], "")
}
