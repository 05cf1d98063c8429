package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// An Ending is what a saved log shows of an episode's end. It is zero if the log does not show one.
type Ending struct {
	// By is a time at which the episode was over.
	By time.Time
	// Message tells the finding in the past tense.
	Message string
}

// endingOf looks for a recovery after the episode's last line. The end of its errors is none by itself,
// since they also end when the stuck pods are deleted. next is when the same problem came again, or zero.
func (t *Timeline) endingOf(e *episode, f Finding, next time.Time) Ending {
	problem, _ := catalog.Describe(e.reason)
	if e.first.IsZero() || problem.HitsRunning || problem.Condition == catalog.SystemPodProblem {
		return Ending{}
	}
	ending := func(by time.Time, how string) Ending {
		return Ending{by, e.pastSummary(problem, f) + ". It has ended: " + how + "." + f.Basis.Caveat()}
	}
	// The problem's lines would have come again by then.
	due := t.life.firstAfter(e.last.Add(e.gap))[anyLine]
	// Lines that are too few for an episode of their own still speak against a silence.
	quietAt := func(at time.Time) bool { return next.After(at) || t.lastLines[e.kind.reason].Before(at) }
	proves := func(start time.Time) bool { return !start.IsZero() && (next.IsZero() || quietAt(start)) }
	first, all := t.victimsStarted(e, false)
	if first.IsZero() && e.stages&^evidence.NoStage != 0 && e.stages&(evidence.StageImage|evidence.StageContainer) == 0 {
		// That a sandbox has started proves only the stages up to its own, and its network may yet fail.
		first, _ = t.victimsStarted(e, true)
	}
	switch recovered := t.recovered[e.reason]; {
	case proves(all):
		return ending(all, "each workload that was stuck then started a pod")
	case proves(first) && !due.IsZero():
		return ending(first, "a workload that was stuck then started a pod, and the errors stopped")
	case recovered.After(e.last) && quietAt(recovered):
		return ending(recovered, "the kubelet then said that it had recovered")
	case e.frequent && !due.IsZero():
		// One later line could be that of a kubelet which has only just started again.
		if later := t.life.firstAfter(due.Add(e.gap))[anyLine]; !later.IsZero() && quietAt(due) && quietAt(later) {
			return ending(due, "the kubelet, which repeats it while it lasts, went on without it")
		}
	}
	return Ending{}
}

// victimsStarted returns when the first of the stuck workloads started a pod after the episode, and when all had.
// Another workload's pod proves nothing, since it may use the host's network or another driver.
func (t *Timeline) victimsStarted(e *episode, partly bool) (first, all time.Time) {
	if e.stages&(evidence.StageStop|evidence.StageRunning) != 0 && e.stages&evidence.StageSandbox == 0 {
		return first, all
	}
	started := t.life.firstAfter(e.last)
	var times []time.Time
	for pod := range e.pods {
		if pod.Namespace != "" && pod.Name != "" {
			times = append(times, started[startOf(pod.Namespace, pod.Name, !partly)])
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	if len(times) > 0 && !times[0].IsZero() {
		all = times[len(times)-1]
	}
	return cmp.Or(times...), all
}

// pastSummary puts the catalogue's own words into the past tense. Any other detail is a quotation, and stays as it is.
func (e *episode) pastSummary(problem *catalog.Problem, f Finding) string {
	said := catalog.InPast(problem.Title)
	if e.detail != "" {
		said += ": " + clipDetail(problem.DetailInPast(e.detail))
	}
	if len(f.Pods) > 0 {
		said += ". Stuck then: " + text.Clip(text.List(f.Pods, podsInAMessage), maxDetail)
	}
	if f.Cause != "" {
		said += ". The cause was " + string(f.Cause)
	}
	return said
}
