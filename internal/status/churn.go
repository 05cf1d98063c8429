package status

import (
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/text"
)

// churning finds a workload whose pods keep being deleted and made again.
func (j *judge) churning(w *cluster.Workload) []Finding {
	for _, owner := range j.podOwners(w) {
		count, nodes := j.replacements(w.Namespace + "/" + owner.Name)
		if count < j.settings.Replacements || owner.Wanted == 0 || w.Wanted == 0 {
			continue
		}
		where := ""
		if len(nodes) > 0 {
			where = ", on " + text.List(nodes, 3)
		}
		f := newFinding(catalog.SystemPodChurning, fmt.Sprintf(
			"%s/%s has lost a pod %s in %s%s, with no change of template or scale. Its status says %d of %d available.",
			owner.Kind, owner.Name, text.Count(count, "time"), text.Age(j.settings.ChurnWindow), where, w.Available, w.Wanted))
		f.Nodes = nodes
		return []Finding{f}
	}
	return nil
}

// replacements counts the pods that a controller lost, and did not delete itself.
func (j *judge) replacements(controller string) (count int, nodes []string) {
	gone, deleted := map[string]cluster.PodChange{}, map[string]bool{}
	// Deletes that were merged into one event name only the last of their pods.
	unnamedDeletes, remade := 0, 0
	for _, change := range j.snapshot.Changes(controller) {
		ofStatefulSet := change.Pod == ""
		switch {
		case !j.recent(change.Last):
		case change.Reason == "SuccessfulDelete" && ofStatefulSet:
			remade -= change.Count
		case change.Reason == "SuccessfulDelete":
			deleted[change.Pod] = true
			unnamedDeletes += change.Count - 1
		case ofStatefulSet && j.recent(change.First):
			remade += change.Count - 1
		case ofStatefulSet || j.snapshot.PodIsActive(change.Pod):
		case change.Reason == "Killing":
			gone[change.Pod] = change
		case gone[change.Pod].Pod == "" && j.now.Sub(change.Last) > time.Second: // A newer pod may have missed the list.
			gone[change.Pod] = change
		}
	}
	var times []time.Time
	for pod, change := range gone {
		if deleted[pod] || j.drained(change.Node) {
			continue
		}
		times = append(times, change.Last)
		if change.Node != "" {
			nodes = append(nodes, change.Node)
		}
	}
	return max(remade, min(engine.Rounds(times), len(times)-unnamedDeletes)), sortedSet(nodes)
}

func (j *judge) recent(at time.Time) bool { return j.now.Sub(at) <= j.settings.ChurnWindow }

// drained reports whether a node has lately been emptied on purpose, or has left the cluster.
func (j *judge) drained(name string) bool {
	node := j.snapshot.Nodes[name]
	left := name != "" && node == nil && j.snapshot.NodeSelector == "" && j.snapshot.Listed("nodes", "")
	return left || node != nil && node.Spec.Unschedulable || j.recent(j.snapshot.LastCordoned(name))
}
