package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Pod is one that is not ready, has failed, or is being stopped.
type Pod struct {
	evidence.Pod
	Node string
	// Since is when it stopped being ready, or was made.
	Since time.Time
	// Failure is the reason in the status of a Failed pod.
	Failure string
	Place   string
}

// UnknownContainer stands for the containers of a pod of which only a table's row tells.
const UnknownContainer = "(unknown)"

// A Controller owns pods. Name is KIND/NAME, or empty for the pods that have no owner.
type Controller struct{ Namespace, Name string }

// Replicas is what the pods of one controller come to.
type Replicas struct {
	Ready, Active int
	// Unhealthy is sorted by name, and leaves out the pods that are being stopped.
	Unhealthy []*Pod
}

// A podIndex keeps only a podMark of a healthy pod.
type podIndex struct {
	// marks and unhealthy are by the hash of the pod's full name.
	marks     map[uint64]podMark
	unhealthy map[uint64]*Pod
	// versions is kept only for saved files, which can hold a pod twice.
	versions map[uint64]uint64
	// controllers numbers the controllers, to keep a podMark small.
	controllers map[Controller]int32
	// lastStarted is the pod that was last admitted to each node and then ran, with
	// a network of its own and without. It shows the engine that the node works.
	lastStarted map[startKey]*evidence.Pod
}

type podMark struct {
	controller    int32
	active, ready bool
}

type startKey struct {
	node        string
	hostNetwork bool
}

func newPodIndex() podIndex {
	return podIndex{
		marks: map[uint64]podMark{}, unhealthy: map[uint64]*Pod{}, versions: map[uint64]uint64{},
		controllers: map[Controller]int32{}, lastStarted: map[startKey]*evidence.Pod{},
	}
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
	// In an outage every pod is kept, and replicas share these.
	for _, field := range []*string{&pod.Namespace, &pod.Owner, &pod.Controller, &pod.Template, &pod.Phase, &pod.QoS, &pod.PriorityClass, &pod.FirstRegistry} {
		*field = s.share(*field)
	}
	controller := Controller{pod.Namespace, pod.Controller}
	if _, numbered := s.controllers[controller]; !numbered {
		s.controllers[controller] = int32(len(s.controllers)) //nolint:gosec // Memory ends long before.
	}
	s.marks[key] = podMark{s.controllers[controller], pod.Active(), pod.Active() && pod.Ready}

	stopping := pod.Terminating && pod.StopGrace > 0
	healthy := pod.Ready && pod.Active() && !pod.Crash.Looping
	if !stopping && (pod.Terminating || pod.Phase == "Succeeded" || healthy) {
		delete(s.unhealthy, key)
		return
	}
	kept := &Pod{Pod: pod, Node: node, Since: pod.Created, Failure: object.Status.Reason, Place: s.Place}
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

// PodIsActive reports whether a pod of this NAMESPACE/NAME should be running.
func (s *Snapshot) PodIsActive(name string) bool { return s.marks[s.hash(name)].active }

// UnhealthyPods returns them by namespace and name.
func (s *Snapshot) UnhealthyPods() []*Pod {
	return slices.SortedFunc(maps.Values(s.unhealthy), comparePods)
}

func comparePods(a, b *Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// Replicas counts the pods of each controller.
func (s *Snapshot) Replicas() map[Controller]*Replicas {
	counts := make([]Replicas, len(s.controllers))
	for _, mark := range s.marks {
		if mark.active {
			counts[mark.controller].Active++
		}
		if mark.ready {
			counts[mark.controller].Ready++
		}
	}
	all := make(map[Controller]*Replicas, len(counts))
	for controller, i := range s.controllers {
		all[controller] = &counts[i]
	}
	for _, pod := range s.UnhealthyPods() {
		if replicas := all[Controller{pod.Namespace, pod.Controller}]; !pod.Terminating {
			replicas.Unhealthy = append(replicas.Unhealthy, pod)
		}
	}
	return all
}
