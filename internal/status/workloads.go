package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// shortFor is how long a system workload may lack available pods.
const shortFor = 5 * time.Minute

func (j *judge) judgeWorkloads() {
	replicas := j.snapshot.Replicas()
	for _, w := range j.snapshot.Workloads() {
		var pods cluster.Replicas
		for _, owner := range j.podOwners(w) {
			controller := cluster.Controller{Namespace: w.Namespace, Name: owner.Kind + "/" + owner.Name}
			if owned := replicas[controller]; owned != nil {
				pods.Ready += owned.Ready
				pods.Active += owned.Active
				pods.Unhealthy = append(pods.Unhealthy, owned.Unhealthy...)
				delete(replicas, controller)
			}
		}
		system := j.settings.System.Includes(evidence.Pod{Namespace: w.Namespace, PriorityClass: w.PriorityClass})
		j.add(subject{w.String(), w.Namespace, w.Place, system}, j.judgeWorkload(w, pods))
	}
	// What is left has no workload above it: static pods, bare pods, and those of other controllers.
	for _, controller := range slices.SortedFunc(maps.Keys(replicas), compareControllers) {
		for _, pod := range replicas[controller].Unhealthy {
			if !strings.HasPrefix(controller.Name, "Job/") || pod.Rejection != "" {
				about := subject{"Pod " + pod.FullName(), pod.Namespace, pod.Place, j.settings.System.Includes(pod.Pod)}
				j.add(about, j.failingPods([]*cluster.Pod{pod}, nil))
			}
		}
	}
}

func compareControllers(a, b cluster.Controller) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (j *judge) podOwners(w *cluster.Workload) []*cluster.Workload {
	if w.Kind == "Deployment" {
		return j.snapshot.ReplicaSets(w)
	}
	return []*cluster.Workload{w}
}

func (j *judge) judgeWorkload(w *cluster.Workload, pods cluster.Replicas) []Finding {
	ownersKnown := w.Kind != "Deployment" || j.snapshot.Listed("replicasets", w.Namespace)
	// Files may hold only the pods of one node, or of one label.
	partial := j.snapshot.Saved && pods.Active < w.Available
	podsKnown := j.snapshot.Listed("pods", w.Namespace) && ownersKnown && !partial
	if !podsKnown {
		pods.Ready = w.Available
	}
	found := slices.Concat(j.rewritten(w, pods), j.onSickNodes(w, pods), j.failingPods(pods.Unhealthy, w))
	if podsKnown {
		found = append(j.churning(w), found...)
	}
	// A shortage with a known cause is the same story.
	if !slices.ContainsFunc(found, func(f Finding) bool { return f.Reason != catalog.FailedPodsLeft }) {
		found = append(found, j.short(w, pods)...)
	}
	return found
}

// A subject is the workload, pod or operator that some findings are about.
type subject struct {
	object, namespace, place string
	system                   bool
}

// add reports the findings that matter for such a subject.
func (j *judge) add(about subject, found []Finding) {
	selected := func(node string) bool { return j.nodes[node] != nil }
	for _, f := range found {
		f.Object, f.namespace, f.Place = text.Quote(about.object), about.namespace, about.place
		f.Since, f.Nodes = f.Since.UTC(), sortedSet(f.Nodes)
		if len(f.Nodes) == 1 {
			f.Node = f.Nodes[0]
		}
		switch {
		case j.disabled(f.Reason):
		case j.snapshot.NodeSelector != "" && len(f.Nodes) > 0 && !slices.ContainsFunc(f.Nodes, selected):
		case about.system || f.Reason == catalog.ReplicaSetRewritten || f.Reason == catalog.RolloutOnSickNode:
			j.report.Findings = append(j.report.Findings, f)
		case f.Reason == catalog.FailedPodsLeft || f.Reason == catalog.PodAdmissionFailed:
			j.report.Notices = append(j.report.Notices, f)
		}
	}
}

// findingOfPods dates from the first of the pods to go wrong.
func findingOfPods(reason catalog.Reason, message string, pods []*cluster.Pod) Finding {
	f := newFinding(reason, message)
	for _, pod := range pods {
		f.Pods = append(f.Pods, pod.FullName())
		if pod.Node != "" {
			f.Nodes = append(f.Nodes, pod.Node)
		}
		if f.Since.IsZero() || pod.Since.Before(f.Since) {
			f.Since = pod.Since
		}
	}
	slices.Sort(f.Pods)
	return f
}

func filter(pods []*cluster.Pod, keep func(*cluster.Pod) bool) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *cluster.Pod) bool { return !keep(pod) })
}

// failingPods finds crash loops and Failed leftovers. w is nil for a pod with no workload.
func (j *judge) failingPods(pods []*cluster.Pod, w *cluster.Workload) (found []Finding) {
	claim := ""
	if w != nil {
		claim = fmt.Sprintf(" Its status says %d of %d available.", w.Available, w.Wanted)
	}
	nodeOf := func(pod *cluster.Pod) string { return cmp.Or(pod.Node, "its node") }
	if crashing := filter(pods, func(p *cluster.Pod) bool { return p.CrashLooping(j.settings.PodRestarts) }); len(crashing) > 0 {
		first := crashing[0]
		crash := first.DescribeCrash()
		if first.Crash.Container == cluster.UnknownContainer {
			crash = first.FullName() + ", " + text.Count(first.Restarts, "restart")
		}
		message := fmt.Sprintf("Crash loop in %s: %s, on %s.", text.Count(len(crashing), "pod"), crash, nodeOf(first))
		found = append(found, findingOfPods(catalog.SystemPodCrashLooping, message+claim, crashing))
	}
	if refused := filter(pods, func(p *cluster.Pod) bool { return p.Rejection != "" }); len(refused) > 0 {
		first := refused[0]
		message := fmt.Sprintf("%s refused %s: %s. The Failed pod stays until it is deleted.",
			cmp.Or(first.Node, "A kubelet"), first.FullName(), strings.TrimSuffix(first.DescribeRejection(), " ()"))
		found = append(found, withRemoval(findingOfPods(catalog.PodAdmissionFailed, message+claim, refused), refused))
	}
	if left := filter(pods, func(p *cluster.Pod) bool { return p.Phase == "Failed" && p.Rejection == "" }); len(left) > 0 && w != nil {
		first := left[0]
		message := fmt.Sprintf("It has %s that nothing will remove, such as %s on %s.",
			text.Count(len(left), "Failed pod"), strings.TrimSpace(first.Name+" "+first.Failure), nodeOf(first))
		found = append(found, withRemoval(findingOfPods(catalog.FailedPodsLeft, message, left), left))
	}
	return found
}

func withRemoval(f Finding, pods []*cluster.Pod) Finding {
	const mostNamed = 20
	words := []string{pods[0].Namespace}
	for _, pod := range pods {
		words = append(words, pod.Name)
	}
	// The command is pasted into a shell, and a saved file can hold any name.
	for _, word := range words {
		if word == "" || word[0] == '-' || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
			return f
		}
	}
	if len(pods) > mostNamed {
		words = []string{words[0], "--field-selector status.phase=Failed"}
	}
	f.Command = "kubectl delete pod --namespace " + strings.Join(words, " ")
	return f
}

func (j *judge) onSickNodes(w *cluster.Workload, pods cluster.Replicas) []Finding {
	var causes []string
	stuck := filter(pods.Unhealthy, func(p *cluster.Pod) bool {
		node := j.nodes[p.Node]
		if node == nil || node.cannotStart == "" || !p.Active() {
			return false
		}
		return slices.Contains(node.StuckPods, p.FullName()) || p.Phase == "Pending" && !node.Ready
	})
	if len(stuck) == 0 {
		return nil
	}
	for _, pod := range stuck {
		causes = append(causes, fmt.Sprintf("%s (%s)", pod.Node, j.nodes[pod.Node].cannotStart))
	}
	message := fmt.Sprintf("It waits for %s that cannot start on %s. It has %d of %d ready.",
		text.Count(len(stuck), "pod"), text.List(sortedSet(causes), 3), pods.Ready, w.Wanted)
	return []Finding{findingOfPods(catalog.RolloutOnSickNode, message, stuck)}
}

// short counts ready pods, whatever the workload's status says of them.
func (j *judge) short(w *cluster.Workload, pods cluster.Replicas) []Finding {
	// A status that was written after the pods were listed knows better.
	recovered := w.Available >= w.Wanted && w.Written.After(j.now.Add(-time.Second))
	if pods.Ready >= w.Wanted || recovered {
		return nil
	}
	since := w.Written
	if !w.Unavailable.IsZero() && w.Unavailable.Before(since) {
		since = w.Unavailable
	}
	waiting := filter(pods.Unhealthy, func(p *cluster.Pod) bool { return p.Active() })
	f := findingOfPods(catalog.WorkloadShort, "", waiting)
	// A file may not say when its status was written, and a status that is behind its pods dates nothing.
	undated := j.snapshot.Saved && w.Unavailable.IsZero()
	switch {
	case len(waiting) > 0 && (f.Since.Before(since) || w.Available >= w.Wanted || undated):
		since = f.Since
	case undated:
		return nil
	}
	if j.now.Sub(since) < shortFor {
		return nil
	}
	f.Since = since
	f.Message = fmt.Sprintf("It has had too few ready pods for %s, now %d of %d. Its status says %d available.",
		text.Age(j.now.Sub(since)), pods.Ready, w.Wanted, w.Available) + f.Basis.Caveat()
	return []Finding{f}
}
