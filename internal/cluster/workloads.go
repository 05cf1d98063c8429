package cluster

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// An AppsObject has what is needed of a Deployment, a ReplicaSet, a DaemonSet or
// a StatefulSet. Their own types would add an API group to every node's agent.
type AppsObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas *int
		Paused   bool
		Strategy struct{ Type string }
		Template corev1.PodTemplateSpec
	}
	Status struct {
		ObservedGeneration                      int64
		AvailableReplicas, ReadyReplicas        int
		DesiredNumberScheduled, NumberAvailable int
		CollisionCount                          int
		Conditions                              []metav1.Condition
	}
}

// A Workload is a Deployment, a DaemonSet, a StatefulSet or a ReplicaSet.
type Workload struct {
	evidence.Workload
	Template Template
	// Edited means that its template changed while the snapshot was taken.
	Edited bool

	paused   bool
	revision int
	created  time.Time
	uid      types.UID
	version  uint64
}

// AddWorkload adds an object of one of the kinds that a Workload can be.
func (s *Snapshot) AddWorkload(kind string, o *AppsObject) {
	w := s.newWorkload(kind, o)
	s.sawTime("", w.Written)
	if kind != "ReplicaSet" {
		if known := s.workloads[w.String()]; o.DeletionTimestamp == nil && (known == nil || known.version <= w.version) {
			s.workloads[w.String()] = w
		}
		return
	}
	owner := metav1.GetControllerOfNoCopy(o)
	if owner == nil {
		return
	}
	sets := s.replicaSets[owner.UID]
	at, found := slices.BinarySearchFunc(sets, w.Name, func(set *Workload, name string) int { return cmp.Compare(set.Name, name) })
	if !found {
		s.replicaSets[owner.UID] = slices.Insert(sets, at, w)
	} else if sets[at].version <= w.version {
		sets[at] = w
	}
}

func (s *Snapshot) newWorkload(kind string, o *AppsObject) *Workload {
	w := &Workload{paused: o.Spec.Paused, created: o.CreationTimestamp.Time, uid: o.UID, version: versionOf(&o.ObjectMeta)}
	w.Workload = evidence.Workload{
		Kind: s.share(kind), Namespace: s.share(o.Namespace), Name: o.Name, Place: s.Place, Saved: s.Saved,
		PriorityClass: o.Spec.Template.Spec.PriorityClassName,
		Wanted:        ptr.Deref(o.Spec.Replicas, 1),
		Available:     cmp.Or(o.Status.AvailableReplicas, o.Status.NumberAvailable),
		Recreates:     o.Spec.Strategy.Type == "Recreate",
		Observed:      o.Status.ObservedGeneration >= o.Generation,
		Collisions:    o.Status.CollisionCount,
		Written:       w.created,
	}
	w.revision, _ = strconv.Atoi(o.Annotations["deployment.kubernetes.io/revision"]) // An object with no revision gets zero.
	switch kind {
	case "DaemonSet":
		w.Wanted = o.Status.DesiredNumberScheduled
	case "StatefulSet":
		w.Available = cmp.Or(w.Available, o.Status.ReadyReplicas) // Before Kubernetes 1.22 it had only this.
	default:
		w.Template = TemplateOf(o)
		if size := len(w.Template.Protobuf); size <= s.TemplateBytes {
			s.TemplateBytes -= size
		} else {
			w.Template.Protobuf = nil
		}
	}
	for _, entry := range o.ManagedFields {
		if entry.Time != nil {
			w.Written = later(w.Written, entry.Time.Time)
		}
	}
	for _, c := range o.Status.Conditions {
		// kubectl leaves the managed fields out of what it prints.
		w.Written = later(w.Written, c.LastTransitionTime.Time)
		unavailable := c.Type == "Available" && c.Status == metav1.ConditionFalse
		failing := c.Type == "ReplicaFailure" && c.Status == metav1.ConditionTrue
		if unavailable || failing {
			w.Unavailable = c.LastTransitionTime.Time
		}
	}
	return w
}

// Workloads returns all but the ReplicaSets, sorted.
func (s *Snapshot) Workloads() (all []*Workload) {
	for _, name := range slices.Sorted(maps.Keys(s.workloads)) {
		all = append(all, s.workloads[name])
	}
	return all
}

// WorkloadEvidence gives each workload with its pods, and then each unhealthy pod that has no workload.
// Churn is counted from since.
func (s *Snapshot) WorkloadEvidence(since, now time.Time) iter.Seq[*evidence.Workload] {
	return func(yield func(*evidence.Workload) bool) {
		unclaimed := s.countReplicas()
		for _, w := range s.Workloads() {
			if !yield(s.withPods(w, unclaimed, since, now)) {
				return
			}
		}
		byName := func(a, b controller) int {
			return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
		}
		for _, owner := range slices.SortedFunc(maps.Keys(unclaimed), byName) {
			for _, pod := range unclaimed[owner].unhealthy {
				w := &evidence.Workload{
					Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, PriorityClass: pod.PriorityClass, Static: pod.Static,
					Place: pod.Place, Unhealthy: []*evidence.ListedPod{pod},
				}
				// A Job's pods may fail and be tried again, so only one that was refused counts.
				if (!strings.HasPrefix(owner.name, "Job/") || pod.Refused()) && !yield(w) {
					return
				}
			}
		}
	}
}

// withPods completes a workload's evidence, and takes its pods out of unclaimed.
func (s *Snapshot) withPods(w *Workload, unclaimed map[controller]replicas, since, now time.Time) *evidence.Workload {
	e, owners, ownersKnown := w.Workload, []*Workload{w}, true
	if w.Kind == "Deployment" {
		owners, ownersKnown, e.Mismatch = s.replicaSets[w.uid], s.Listed("replicasets", w.Namespace), s.describeMismatch(w)
	}
	for _, owner := range owners {
		key := controller{w.Namespace, owner.Kind + "/" + owner.Name}
		pods := unclaimed[key]
		delete(unclaimed, key)
		e.Ready, e.Active, e.Unhealthy = e.Ready+pods.ready, e.Active+pods.active, append(e.Unhealthy, pods.unhealthy...)
		if owner.Wanted > 0 && w.Wanted > 0 {
			e.Churn = append(e.Churn, s.churnOf(owner, since, now))
		}
	}
	// Files may hold only the pods of one node, or of one label. With pods missing, the status is believed.
	if partial := s.Saved && e.Active < w.Available; partial || !ownersKnown || !s.Listed("pods", w.Namespace) {
		e.Ready, e.Churn = w.Available, nil
	}
	return &e
}
