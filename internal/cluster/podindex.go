package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A controller owns pods. name is KIND/NAME, or empty for the pods that have no owner.
type controller struct{ namespace, name string }

// replicas sums up the pods of one controller.
type replicas struct {
	ready, active int
	// unhealthy is sorted by name, and leaves out the pods that are being stopped.
	unhealthy []*evidence.ListedPod
}

// A podMark is all that is kept of a healthy pod.
type podMark struct {
	controller int32
	// node is a hash of its name.
	node          uint32
	active, ready bool
}

type startKey struct {
	node        string
	hostNetwork bool
}

// AddPod adds a pod.
func (s *Snapshot) AddPod(object *corev1.Pod) {
	pod, node := Summarise(object), s.share(object.Spec.NodeName)
	s.sawTime("", pod.Created)
	s.sawTime(node, later(pod.Changed, pod.Started))
	s.noteStart(node, pod)
	key, version := s.hash(pod.FullName()), versionOf(&object.ObjectMeta)
	if s.versions[key] > version {
		return
	}
	if s.Saved {
		s.versions[key] = version
	}
	// In an outage every pod is kept, so replicas share one copy of these strings.
	for _, field := range []*string{&pod.Namespace, &pod.Owner, &pod.Controller, &pod.Template, &pod.Phase, &pod.QoS, &pod.PriorityClass, &pod.FirstRegistry} {
		*field = s.share(*field)
	}
	owner := controller{pod.Namespace, pod.Controller}
	if _, numbered := s.controllers[owner]; !numbered {
		s.controllers[owner] = int32(len(s.controllers)) //nolint:gosec // Memory would run out long before this overflows.
	}
	s.marks[key] = podMark{s.controllers[owner], uint32(s.hash(node)), pod.Active(), pod.Active() && pod.Ready}

	stopping := pod.Terminating && pod.StopGrace > 0
	healthy := pod.Ready && pod.Active() && !pod.Crash.Looping
	if !stopping && (pod.Terminating || pod.Phase == "Succeeded" || healthy) {
		delete(s.unhealthy, key)
		return
	}
	kept := &evidence.ListedPod{Pod: pod, Node: node, Since: pod.Created, Failure: object.Status.Reason, Place: s.Place}
	for _, c := range object.Status.Conditions {
		if c.Type == corev1.PodReady && !c.LastTransitionTime.IsZero() {
			kept.Since = c.LastTransitionTime.Time
		}
	}
	s.unhealthy[key] = kept
}

func (s *Snapshot) noteStart(node string, pod evidence.Pod) {
	if pod.Started.IsZero() || pod.Static {
		return
	}
	key := startKey{node, pod.HostNetwork}
	last := s.lastStarted[key]
	if last == nil || cmp.Or(pod.Admitted.Compare(last.Admitted), pod.Started.Compare(last.Started)) > 0 {
		s.lastStarted[key] = new(pod)
	}
}

// compareNodes sets Elsewhere in each pod that runs and is not ready.
func (s *Snapshot) compareNodes() {
	readyOn := map[int32]map[uint32]bool{}
	for key, pod := range s.unhealthy {
		if pod.Controller != "" && pod.Phase == "Running" && !pod.Ready {
			readyOn[s.marks[key].controller] = map[uint32]bool{}
		}
	}
	for _, mark := range s.marks {
		if nodes := readyOn[mark.controller]; nodes != nil && mark.ready {
			nodes[mark.node] = true
		}
	}
	for key, pod := range s.unhealthy {
		if mark := s.marks[key]; !readyOn[mark.controller][mark.node] {
			pod.Elsewhere = len(readyOn[mark.controller])
		}
	}
}

// podIsActive reports whether a pod of this NAMESPACE/NAME should be running.
func (s *Snapshot) podIsActive(name string) bool { return s.marks[s.hash(name)].active }

func comparePods(a, b *evidence.ListedPod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// countReplicas sums up the pods of each controller.
func (s *Snapshot) countReplicas() map[controller]replicas {
	counts := make([]replicas, len(s.controllers))
	for _, mark := range s.marks {
		if mark.active {
			counts[mark.controller].active++
		}
		if mark.ready {
			counts[mark.controller].ready++
		}
	}
	for key, pod := range s.unhealthy {
		if owned := &counts[s.marks[key].controller]; !pod.Terminating {
			owned.unhealthy = append(owned.unhealthy, pod)
		}
	}
	all := make(map[controller]replicas, len(counts))
	for owner, i := range s.controllers {
		slices.SortFunc(counts[i].unhealthy, comparePods)
		all[owner] = counts[i]
	}
	return all
}
