//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/test/lab"
)

const (
	streamEvery = 15 * time.Second
	// hitAfter is several times what a healthy pod takes to start or to stop.
	hitAfter       = 30 * time.Second
	otherNamespace = "shop"
	streamLabel    = "drill"
)

// A stream makes unrelated workloads of one pod each, and deletes each when it has run.
type stream struct {
	*node
	use   podUse
	last  time.Time
	every time.Duration
	// count is how many workloads it has made. It makes no more than most, unless that is zero.
	count, most int
	pods        map[types.UID]*life
}

// podUse says what the pods do, where a fault touches only some pods.
type podUse struct {
	// change gets the workload's number in the stream.
	change func(pod *corev1.Pod, nth int)
	// ran is called once for each pod, before it is deleted.
	ran func(context.Context, corev1.Pod) error
	// ending is called again and again while the pods are deleted.
	ending func(context.Context) error
	// oneNamespace is for pods that use objects of the default one.
	oneNamespace bool
}

// A life is what has been seen of a pod on the node.
type life struct {
	bound, ran, deleted, gone time.Time
}

// hit reports whether the pod was slow to start or to stop, or was taken away before it ran.
func (l *life) hit(now time.Time) bool {
	until := func(end time.Time) time.Time {
		if end.IsZero() {
			return now
		}
		return end
	}
	if l.ran.IsZero() {
		return !l.deleted.IsZero() || now.Sub(l.bound) > hitAfter
	}
	return l.ran.Sub(l.bound) > hitAfter || !l.deleted.IsZero() && until(l.gone).Sub(l.deleted) > hitAfter
}

func (n *node) newStream(use podUse) *stream {
	return &stream{node: n, use: use, every: streamEvery, pods: map[types.UID]*life{}}
}

func (s *stream) step(ctx context.Context) error {
	if time.Since(s.last) >= s.every && (s.most == 0 || s.count < s.most) && !s.backedUp() {
		if err := s.add(ctx); err != nil {
			return err
		}
	}
	return s.follow(ctx)
}

func (s *stream) backedUp() bool {
	present := 0
	for _, l := range s.pods {
		if l.gone.IsZero() {
			present++
		}
	}
	return s.backlog > 0 && present >= s.backlog
}

// add makes a workload that prefers the node, as the scheduler prefers one that looks empty.
func (s *stream) add(ctx context.Context) error {
	// The name has letters only, since the agent takes names that differ by a number for replicas.
	name := fmt.Sprintf("user%c%c%c", 'a'+s.made/676%26, 'a'+s.made/26%26, 'a'+s.made%26)
	pod, labels := lab.Pod(name), map[string]string{streamLabel: name}
	if s.made%2 == 1 && !s.use.oneNamespace {
		pod.Namespace = otherNamespace
	}
	if s.use.change != nil {
		s.use.change(pod, s.count)
	}
	here := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{lab.NodeName}}
	pod.Spec.NodeName = ""
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{here}}},
		},
	}}
	body, err := json.Marshal(appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Finalizers: pod.Finalizers}, Spec: pod.Spec},
		},
	})
	if err != nil {
		return err
	}
	s.made, s.count, s.last = s.made+1, s.count+1, time.Now()
	_, err = s.Request(ctx, http.MethodPost, replicaSets(pod.Namespace), string(body))
	return err
}

func replicaSets(namespace string) string {
	return "/apis/apps/v1/namespaces/" + namespace + "/replicasets"
}

func podPath(pod corev1.Pod) string {
	return "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
}

func (s *stream) list(ctx context.Context) ([]corev1.Pod, error) {
	list, err := lab.Get[corev1.PodList](ctx, s.Cluster, "/api/v1/pods?labelSelector="+streamLabel)
	return list.Items, err
}

func (s *stream) follow(ctx context.Context) error {
	pods, err := s.list(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	for _, pod := range pods {
		switch pod.Spec.NodeName {
		case standIn:
			// The stand-in has no kubelet, so its pods count as having run.
			err = errors.Join(err, s.remove(ctx, replicaSets(pod.Namespace)+"/"+pod.Labels[streamLabel]), s.remove(ctx, podPath(pod)+"?gracePeriodSeconds=0"))
		case lab.NodeName:
			err = errors.Join(err, s.see(ctx, pod, now))
		}
	}
	for uid, l := range s.pods {
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == uid }) {
			mark(&l.deleted, now)
			mark(&l.gone, now)
		}
	}
	return err
}

func (s *stream) see(ctx context.Context, pod corev1.Pod, now time.Time) error {
	l := s.pods[pod.UID]
	if l == nil {
		l = &life{bound: now}
		s.pods[pod.UID] = l
	}
	if pod.DeletionTimestamp != nil {
		mark(&l.deleted, now)
	}
	statuses := pod.Status.ContainerStatuses
	if len(statuses) == 0 || statuses[0].State.Running == nil || !l.ran.IsZero() || !l.deleted.IsZero() {
		return nil
	}
	if l.ran = now; s.use.ran != nil {
		if err := s.use.ran(ctx, pod); err != nil {
			return err
		}
	}
	return s.remove(ctx, replicaSets(pod.Namespace)+"/"+pod.Labels[streamLabel])
}

// mark sets a time, unless it is set already.
func mark(at *time.Time, now time.Time) {
	if at.IsZero() {
		*at = now
	}
}

func (s *stream) remove(ctx context.Context, path string) error {
	if _, err := s.Request(ctx, http.MethodDelete, path, ""); err != nil && !strings.Contains(err.Error(), "404 Not Found") {
		return err
	}
	return nil
}

func (s *stream) countHit() (hit int) {
	for _, l := range s.pods {
		if l.hit(time.Now()) {
			hit++
		}
	}
	return hit
}

// ranSince reports whether a pod has started on the node since then.
func (s *stream) ranSince(then time.Time) bool {
	for _, l := range s.pods {
		if l.ran.After(then) {
			return true
		}
	}
	return false
}

// end removes the workloads, and calls watch until the kubelet has stopped their pods.
// After hung pulls there are over twenty, which takes an emulated node more than four minutes.
func (s *stream) end(ctx context.Context, watch func() error) error {
	if err := errors.Join(s.remove(ctx, replicaSets("default")), s.remove(ctx, replicaSets(otherNamespace))); err != nil {
		return err
	}
	return lab.Await(ctx, recoveryLimit, "the stream's pods to go", func() error {
		pods, err := s.list(ctx)
		for _, pod := range pods {
			if len(pod.Finalizers) > 0 {
				_, _ = s.Request(ctx, http.MethodPatch, podPath(pod), `{"metadata":{"finalizers":null}}`) // The next round tries again.
			}
			grace := "1"
			if pod.Spec.NodeName != lab.NodeName {
				grace = "0"
			}
			err = errors.Join(err, s.remove(ctx, podPath(pod)+"?gracePeriodSeconds="+grace), errors.New(pod.Name+" is left"))
		}
		if s.use.ending != nil {
			err = errors.Join(err, s.use.ending(ctx))
		}
		return errors.Join(err, watch())
	})
}

// timeHealthyStart starts three pods, one after the other.
func (n *node) timeHealthyStart(ctx context.Context) error {
	s := n.newStream(podUse{})
	var took []time.Duration
	for range 3 {
		var began time.Time
		err := lab.Await(ctx, lab.Patience, "a pod to run on the healthy node", func() error {
			if began.IsZero() {
				if err := s.add(ctx); err != nil {
					return err
				}
				began = time.Now()
			}
			if err := s.follow(ctx); err != nil || s.ranSince(began) {
				return err
			}
			return errors.New("it has not")
		})
		if err != nil {
			return err
		}
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	n.healthyStart = took[1]
	return s.end(ctx, func() error { return nil })
}
