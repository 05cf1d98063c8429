package cluster

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// PodsByNode returns the unhealthy pods of each node. Where pods were not listed,
// it makes them up from their events. The name is empty where those give no node.
func (s *Snapshot) PodsByNode() map[string][]*evidence.ListedPod {
	s.compareNodes()
	pods, now := slices.Collect(maps.Values(s.unhealthy)), s.Time()
	for named := range s.histories {
		_, known := s.marks[s.hash(named.Namespace+"/"+named.Name)]
		if known || s.Listed("pods", named.Namespace) {
			continue
		}
		if pod := s.podFromEvents(named, now); pod != nil {
			pods = append(pods, pod)
		}
	}
	byNode := map[string][]*evidence.ListedPod{}
	for _, pod := range pods {
		node := pod.Node
		if node == "" {
			// A table of pods may lack the node. A pod with no kubelet's event may not have one yet.
			history := s.historyOf(pod)
			if node = history.node; history.first.IsZero() {
				continue
			}
		}
		byNode[node] = append(byNode[node], pod)
	}
	for _, pods := range byNode {
		slices.SortFunc(pods, comparePods)
	}
	return byNode
}

// podFromEvents gives nil for a pod that neither started nor still fails, since it may be long gone.
func (s *Snapshot) podFromEvents(named kubeletlog.Pod, now time.Time) *evidence.ListedPod {
	pod := &evidence.ListedPod{Pod: evidence.Pod{
		Namespace: named.Namespace, Name: named.Name, UID: named.UID, Static: evidence.StaticUID(named.UID),
		Owner: evidence.OwnerByName(named.Namespace, named.Name), Phase: "Pending",
	}}
	h := s.historyOf(pod)
	pod.Node, pod.Since, pod.Created, pod.Admitted, pod.Started = h.node, h.first, h.first, h.first, h.started
	now = s.timeOn(h.node, now)
	var failed time.Time
	for _, series := range h.errors {
		if !series.Ongoing(now) {
			continue
		}
		failed = later(failed, series.Time)
		if series.Stage == evidence.StageStop {
			// The pod is known to have waited only for as long as its events went on.
			pod.Terminating, pod.Left, pod.StopGrace = true, now.Add(-series.Time.Sub(series.First)), time.Second
		}
	}
	switch {
	case pod.Terminating:
	case !h.started.IsZero() && !h.started.Before(failed):
		pod.Phase, pod.Running, pod.Ready, pod.HasSandbox = "Running", true, true, true
	case failed.IsZero() || h.killed.After(failed):
		return nil
	}
	return pod
}

// timeOn returns now. Where that was only estimated from the objects, a later time that the node wrote wins.
func (s *Snapshot) timeOn(node string, now time.Time) time.Time {
	if s.Now.IsZero() {
		return later(now, s.clocks[node])
	}
	return now
}

func (s *Snapshot) historyOf(pod *evidence.ListedPod) (whole podHistory) {
	// An event need not give its pod's UID.
	for _, uid := range slices.Compact([]string{pod.UID, ""}) {
		if part := s.histories[kubeletlog.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: uid}]; part != nil {
			whole.merge(part)
		}
	}
	whole.countRetries()
	return whole
}

// Evidence is what the objects show of one node. pods is from PodsByNode, and now from Time.
func (s *Snapshot) Evidence(node string, pods []*evidence.ListedPod, now time.Time) evidence.Evidence {
	e := evidence.Evidence{Now: s.timeOn(node, now), Log: evidence.Log{Known: true}}
	e.Pods = evidence.Pods{Known: true, ReadySince: time.Unix(0, 0)}
	e.Object.Node = &evidence.ListedNode{Name: node}
	if n := s.Nodes[node]; n != nil {
		e.Object.Node = listedNode(&n.Node)
		e.Pods.ReadySince = ReadySince(&n.Node)
		e.Canary.Last, _ = LastCanary(&n.Node)
		e.Canary.Paths = Paths(&n.Node)
	}
	e.Pods.All = make([]evidence.Pod, 0, len(pods))
	for _, kept := range pods {
		pod, history := kept.Pod, s.historyOf(kept)
		// The status does not show the sandbox for as long as a pull lasts.
		lostSandbox := slices.ContainsFunc(history.errors, func(s evidence.Series) bool {
			return s.Stage <= evidence.StageSandbox && s.Time.After(history.hadSandbox)
		})
		if pod.Phase == "Pending" && !history.hadSandbox.IsZero() && !lostSandbox {
			pod.HasSandbox = true
		}
		if pod.Phase == "Pending" && !pod.HasSandbox && !s.Listed("events", pod.Namespace) {
			e.Object.Node.EventsMissing = true
		}
		e.Pods.All = append(e.Pods.All, pod)
		e.Log.Series = append(e.Log.Series, history.errors...)
	}
	// The last pods to start are needed only to weigh the unhealthy ones against.
	for _, hostNetwork := range []bool{false, true} {
		last := s.lastStarted[startKey{node, hostNetwork}]
		if len(pods) > 0 && last != nil && s.unhealthy[s.hash(last.FullName())] == nil {
			e.Pods.All = append(e.Pods.All, *last)
		}
	}
	slices.SortStableFunc(e.Log.Series, func(a, b evidence.Series) int { return b.Time.Compare(a.Time) })
	return e
}
