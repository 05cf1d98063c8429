package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// shortFor is how long a system workload may lack ready pods.
const shortFor = 5 * time.Minute

// podsWhere starts a finding about some of a workload's pods, dated from the first to go wrong.
// It also returns the first by name, which is nil if there are none.
func podsWhere(w *evidence.Workload, holds func(*evidence.ListedPod) bool) (f Finding, first *evidence.ListedPod) {
	for _, pod := range w.Unhealthy {
		if !holds(pod) {
			continue
		}
		first, f.Pods, f.Nodes = cmp.Or(first, pod), append(f.Pods, pod.FullName()), append(f.Nodes, pod.Node)
		if f.Since.IsZero() || pod.Since.Before(f.Since) {
			f.Since = pod.Since
		}
	}
	return f, first
}

func statusClaim(w *evidence.Workload) string {
	if w.Kind == "Pod" {
		return ""
	}
	return fmt.Sprintf(" Its status says %d of %d available.", w.Available, w.Wanted)
}

func crashLoopsOf(w *evidence.Workload, restarts int) Finding {
	f, first := podsWhere(w, func(p *evidence.ListedPod) bool { return p.CrashLooping(restarts) })
	if first != nil {
		f.Message = fmt.Sprintf("Crash loop in %s: %s, on %s.%s",
			text.Count(len(f.Pods), "pod"), first.DescribeCrash(), cmp.Or(first.Node, "its node"), statusClaim(w))
	}
	return f
}

func refusedPodsOf(w *evidence.Workload) Finding {
	f, first := podsWhere(w, func(p *evidence.ListedPod) bool { return p.Refused() })
	if first != nil {
		f.Message = fmt.Sprintf("%s refused %s: %s. The Failed pod stays until it is deleted.%s",
			cmp.Or(first.Node, "A kubelet"), first.FullName(), strings.TrimSuffix(first.DescribeRejection(), " ()"), statusClaim(w))
		f.Command = deleteCommand(w.Namespace, f.Pods)
	}
	return f
}

func failedPodsOf(w *evidence.Workload) Finding {
	f, first := podsWhere(w, func(p *evidence.ListedPod) bool { return p.Phase == "Failed" && !p.Refused() })
	if first != nil && w.Kind != "Pod" {
		f.Message = fmt.Sprintf("It has %s that nothing will remove, such as %s on %s.",
			text.Count(len(f.Pods), "Failed pod"), strings.TrimSpace(first.Name+" "+first.Failure), cmp.Or(first.Node, "its node"))
		f.Command = deleteCommand(w.Namespace, f.Pods)
	}
	return f
}

// deleteCommand is empty if a name is not safe to paste into a shell. A saved file can hold any name.
func deleteCommand(namespace string, pods []string) string {
	const mostNamed = 20
	words := []string{namespace}
	for _, pod := range pods {
		words = append(words, strings.TrimPrefix(pod, namespace+"/"))
	}
	for _, word := range words {
		if word == "" || word[0] == '-' || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
			return ""
		}
	}
	if len(pods) > mostNamed {
		words = []string{namespace, "--field-selector status.phase=Failed"}
	}
	return "kubectl delete pod --namespace " + strings.Join(words, " ")
}

func churnOf(w *evidence.Workload, s *Settings) Finding {
	for _, c := range w.Churn {
		if count := max(c.Remade, churnRounds(c.Left, c.Replaced)); count >= s.Replacements {
			where := ""
			if len(c.Nodes) > 0 {
				where = ", on " + text.List(sortedSet(c.Nodes), 3)
			}
			return Finding{Nodes: c.Nodes, Message: fmt.Sprintf("%s has lost a pod %s in %s%s, with no change of template or scale.%s",
				c.Controller, text.Count(count, "time"), text.Age(s.ChurnWindow), where, statusClaim(w))}
		}
	}
	return Finding{}
}

func podsOnSickNodes(w *evidence.Workload) Finding {
	f, first := podsWhere(w, func(p *evidence.ListedPod) bool {
		node, sick := w.SickNodes[p.Node]
		return sick && p.Active() && (slices.Contains(node.StuckPods, p.FullName()) || p.Phase == "Pending" && !node.Ready)
	})
	if first == nil || w.Kind == "Pod" {
		return Finding{}
	}
	causes := sortedSet(f.Nodes)
	for i, node := range causes {
		causes[i] = fmt.Sprintf("%s (%s)", node, w.SickNodes[node].Reason)
	}
	f.Message = fmt.Sprintf("It waits for %s that cannot start on %s. It has %d of %d ready.",
		text.Count(len(f.Pods), "pod"), text.List(causes, 3), w.Ready, w.Wanted)
	return f
}

func unreadyOnOneNode(w *evidence.Workload, now time.Time, grace time.Duration) Finding {
	f, first := podsWhere(w, func(p *evidence.ListedPod) bool {
		return p.Node != "" && readyOnlyElsewhere(&p.Pod, now.Sub(p.Since), grace)
	})
	if first != nil {
		f.Message = "It is " + describeElsewhere(&first.Pod, text.List(sortedSet(f.Nodes), 3)) + "."
	}
	return f
}

func rewrittenReplicaSets(w *evidence.Workload, now time.Time) (f Finding) {
	// After an edit the controller needs a moment, and under Recreate it first waits for the old pods to go.
	justEdited := !w.Observed && (w.Saved || now.Sub(w.Written) < time.Minute)
	recreating := w.Recreates && (w.Active > 0 || now.Sub(w.Written) < shortFor)
	m, statusIsTrue := w.Mismatch, w.Available <= w.Ready
	if m == nil || w.Collisions == 0 && statusIsTrue && (justEdited || recreating) {
		return f
	}
	f.Since, f.Message = m.Created, fmt.Sprintf("None of its %s matches its template. In %s, %s. Its status says %d available, and it has %s.",
		text.Count(m.ReplicaSets, "ReplicaSet"), m.Newest, text.List(m.Fields, 2), w.Available, text.Count(w.Ready, "ready pod"))
	for _, field := range m.Fields[:min(len(m.Fields), maxEvidence)] {
		f.Evidence = append(f.Evidence, text.Quote(field))
	}
	return f
}

// shortageOf counts ready pods, whatever the workload's status says of them.
func shortageOf(w *evidence.Workload, now time.Time) Finding {
	// A status that was written after the pods were listed is newer than the count.
	recovered := w.Available >= w.Wanted && w.Written.After(now.Add(-time.Second))
	if w.Ready >= w.Wanted || recovered {
		return Finding{}
	}
	since := w.Written
	if !w.Unavailable.IsZero() && w.Unavailable.Before(since) {
		since = w.Unavailable
	}
	f, first := podsWhere(w, func(p *evidence.ListedPod) bool { return p.Active() })
	// The pods date the shortage where the status cannot: a file may lack its time, and it may still claim enough pods.
	undated := w.Saved && w.Unavailable.IsZero()
	if first != nil && (f.Since.Before(since) || w.Available >= w.Wanted || undated) {
		since, undated = f.Since, false
	}
	if !undated && now.Sub(since) >= shortFor {
		f.Since, f.Message = since, fmt.Sprintf("It has had too few ready pods for %s, now %d of %d. Its status says %d available.",
			text.Age(now.Sub(since)), w.Ready, w.Wanted, w.Available)
	}
	return f
}
