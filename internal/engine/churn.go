package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A revision is the pods of one template of one controller.
type revision struct {
	left, made []time.Time
	latest     evidence.Pod
}

// systemPodsChurning finds a system workload whose pod keeps being replaced.
func (s *search) systemPodsChurning() result {
	if !s.Usable(evidence.PodsSource) {
		return result{}
	}
	revisions := map[string]*revision{}
	for _, pods := range [][]evidence.Pod{s.Pods.Departed, s.Pods.All} {
		for _, pod := range pods {
			if pod.Controller == "" || pod.Static || strings.HasPrefix(pod.Controller, "Job/") || !s.System.Includes(pod) {
				continue
			}
			key := pod.Namespace + " " + pod.Controller + " " + pod.Template
			if revisions[key] == nil {
				revisions[key] = &revision{}
			}
			rev := revisions[key]
			rev.made = append(rev.made, pod.Created)
			rev.latest = pod
			if s.ago(pod.Left) < s.ChurnWindow && pod.Left.After(s.Pods.Cordoned) {
				rev.left = append(rev.left, pod.Left)
			}
		}
	}
	var list podList
	for _, key := range slices.Sorted(maps.Keys(revisions)) {
		rev := revisions[key]
		if count := churnRounds(rev.left, replacements(rev.left, rev.made)); count >= s.Replacements {
			owner := rev.latest.Controller + " in " + rev.latest.Namespace
			list.add(&rev.latest, fmt.Sprintf("%s, %s in %s", owner, text.Count(count, "time"), text.Age(s.ChurnWindow)))
		}
	}
	// A new agent has not seen what the last one saw.
	if s.previous != nil && s.previous.Seen.Before(s.Pods.WatchedSince) && s.ago(s.previous.Seen) < s.ChurnWindow {
		return list.result(undecided)
	}
	return list.result(absent)
}

// replacements counts the times that one of a revision's pods left and another
// was made at once. Scaling does only one or the other.
func replacements(left, made []time.Time) (count int) {
	const early, late = 5 * time.Second, 30 * time.Second
	slices.SortFunc(left, time.Time.Compare)
	slices.SortFunc(made, time.Time.Compare)
	for _, leaving := range left {
		for len(made) > 0 && made[0].Before(leaving.Add(-early)) {
			made = made[1:]
		}
		if len(made) > 0 && !made[0].After(leaving.Add(late)) {
			count, made = count+1, made[1:]
		}
	}
	return count
}

// churnRounds counts the times that pods left, up to the number that were replaced.
// Pods that go together are one round, as in a drain or a single 'delete pods --all'.
func churnRounds(left []time.Time, replaced int) (count int) {
	var last time.Time
	for _, at := range slices.SortedFunc(slices.Values(left), time.Time.Compare) {
		if at.Sub(last) >= time.Second {
			count, last = count+1, at
		}
	}
	return min(count, replaced)
}
