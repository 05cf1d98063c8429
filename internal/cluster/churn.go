package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A podChange is an event about the making or the end of a controller's pod.
type podChange struct {
	// reason is Killing, SuccessfulCreate or SuccessfulDelete.
	reason string
	// pod is NAMESPACE/NAME. It is empty for a StatefulSet's, whose pods keep their names.
	pod, node   string
	first, last time.Time
	count       int
}

func (s *Snapshot) addChange(owner, pod string, event *corev1.Event) {
	tooOld := !s.Now.IsZero() && s.ChurnWindow > 0 && s.Now.Sub(LastSeen(event)) > s.ChurnWindow
	survived := !s.Saved && event.Reason != "SuccessfulDelete" && s.podIsActive(pod)
	if tooOld || survived {
		return
	}
	if repeats := s.newRepeats(event); repeats > 0 {
		change := podChange{s.share(event.Reason), pod, s.share(NodeOf(event)), firstSeen(event), LastSeen(event), repeats}
		s.changes[owner] = append(s.changes[owner], change)
	}
}

// churnOf finds the pods that a controller has lost since then, but for those that it deleted itself or that were drained.
func (s *Snapshot) churnOf(owner *Workload, since, now time.Time) evidence.Churn {
	churn := evidence.Churn{Controller: owner.Kind + "/" + owner.Name}
	gone, deleted := map[string]podChange{}, map[string]bool{}
	for _, change := range s.changes[owner.Namespace+"/"+owner.Name] {
		ofStatefulSet := change.pod == ""
		switch {
		case change.last.Before(since):
		case change.reason == "SuccessfulDelete" && ofStatefulSet:
			churn.Remade -= change.count
		case change.reason == "SuccessfulDelete":
			// Deletes that were merged into one event name only the last of their pods.
			deleted[change.pod] = true
			churn.Replaced -= change.count - 1
		case ofStatefulSet && !change.first.Before(since):
			churn.Remade += change.count - 1
		case ofStatefulSet || s.podIsActive(change.pod):
		case change.reason == "Killing":
			gone[change.pod] = change
		case gone[change.pod].pod == "" && now.Sub(change.last) > time.Second: // A newer pod may have missed the list.
			gone[change.pod] = change
		}
	}
	for pod, change := range gone {
		if !deleted[pod] && !s.drained(change.node, since) {
			churn.Left, churn.Nodes = append(churn.Left, change.last), append(churn.Nodes, change.node)
		}
	}
	churn.Replaced += len(churn.Left)
	churn.Nodes = slices.DeleteFunc(churn.Nodes, func(node string) bool { return node == "" })
	return churn
}

// drained reports whether a node has been emptied on purpose since then, or has left the cluster.
func (s *Snapshot) drained(name string, since time.Time) bool {
	node := s.Nodes[name]
	left := name != "" && node == nil && s.NodeSelector == "" && s.Listed("nodes", "")
	return left || node != nil && node.Spec.Unschedulable || !s.cordons[name].Before(since)
}
