//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/test/lab"
)

const (
	otherNamespace = "shop"
	workloadLabel  = "lab.test/workload"
	// nodeLabel names the node that a workload was made for. Its pod may be on another.
	nodeLabel = "lab.test/for"

	// removalLimit has room for the twenty pods that wait after hung pulls, which take an emulated node over four minutes.
	removalLimit = 8 * time.Minute
)

// A Use says what the pods do, where a fault touches only some pods. Any field may be empty.
type Use struct {
	// Change gets the workload's number, from zero.
	Change func(pod *corev1.Pod, nth int)
	// Ran is called once for each pod, before it is deleted.
	Ran func(context.Context, corev1.Pod) error
	// Ending is called again and again while the pods are deleted.
	Ending func(context.Context) error
	// OneNamespace is for pods that use objects of the default one.
	OneNamespace bool
	// StuckSince is for a fault that holds up the node's own pods, before any workload comes.
	StuckSince time.Time
}

var names atomic.Int32

// newName adds letters to a prefix, since the agent takes names that differ by a number for replicas.
func newName(prefix string) string {
	n := names.Add(1) - 1
	return fmt.Sprintf("%s%c%c%c", prefix, 'a'+n/676%26, 'a'+n/26%26, 'a'+n%26)
}

// Workloads makes unrelated workloads of one pod each, for one fault of one node.
type Workloads struct {
	node *lab.Node
	use  Use
	// Count is how many it has made.
	Count int
}

// NewWorkloads makes none yet.
func NewWorkloads(ctx context.Context, n *lab.Node, use Use) *Workloads {
	_, _ = n.Request(ctx, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+otherNamespace+"}") // It may exist, and Add fails if not.
	return &Workloads{node: n, use: use}
}

// Add makes a workload that prefers the node, as the scheduler prefers one that looks empty.
func (w *Workloads) Add(ctx context.Context) error {
	name := newName("user")
	pod, labels := lab.Pod(name, w.node.Preferred), map[string]string{workloadLabel: name, nodeLabel: w.node.Name}
	if w.Count%2 == 1 && !w.use.OneNamespace {
		pod.Namespace = otherNamespace
	}
	if w.use.Change != nil {
		w.use.Change(pod, w.Count)
	}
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
	w.Count++
	_, err = w.node.Request(ctx, http.MethodPost, replicaSets(pod.Namespace), string(body))
	return err
}

// Pods returns the workloads' pods, on whatever node.
func (w *Workloads) Pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := lab.Get[corev1.PodList](ctx, w.node.Cluster, "/api/v1/pods"+w.selector())
	return list.Items, err
}

// Finish deletes the workload of a pod that runs, or that is on the stand-in.
func (w *Workloads) Finish(ctx context.Context, pod corev1.Pod) error {
	if w.use.Ran != nil && pod.Spec.NodeName == w.node.Name {
		if err := w.use.Ran(ctx, pod); err != nil {
			return err
		}
	}
	err := w.remove(ctx, replicaSets(pod.Namespace)+"/"+pod.Labels[workloadLabel])
	if pod.Spec.NodeName == lab.StandIn {
		err = errors.Join(err, w.removePod(ctx, pod))
	}
	return err
}

// End removes the workloads, and calls watch until the kubelets have stopped their pods.
func (w *Workloads) End(ctx context.Context, watch func() error) error {
	if err := errors.Join(w.remove(ctx, replicaSets("default")+w.selector()), w.remove(ctx, replicaSets(otherNamespace)+w.selector())); err != nil {
		return err
	}
	return lab.Await(ctx, removalLimit, "the workloads' pods to go", func() error {
		pods, err := w.Pods(ctx)
		for _, pod := range pods {
			if len(pod.Finalizers) > 0 {
				_, _ = w.node.Request(ctx, http.MethodPatch, podPath(pod), `{"metadata":{"finalizers":null}}`) // The next round tries again.
			}
			err = errors.Join(err, w.removePod(ctx, pod), errors.New(pod.Name+" is left"))
		}
		if w.use.Ending != nil {
			err = errors.Join(err, w.use.Ending(ctx))
		}
		return errors.Join(err, watch())
	})
}

// removePod cuts a long grace period short. The stand-in has no kubelet to wait for.
func (w *Workloads) removePod(ctx context.Context, pod corev1.Pod) error {
	if pod.Spec.NodeName == lab.StandIn {
		return w.remove(ctx, podPath(pod)+"?gracePeriodSeconds=0")
	}
	return w.remove(ctx, podPath(pod)+"?gracePeriodSeconds=1")
}

func (w *Workloads) remove(ctx context.Context, path string) error {
	if _, err := w.node.Request(ctx, http.MethodDelete, path, ""); err != nil && !strings.Contains(err.Error(), "404 Not Found") {
		return err
	}
	return nil
}

func (w *Workloads) selector() string { return "?labelSelector=" + nodeLabel + "=" + w.node.Name }

func replicaSets(namespace string) string {
	return "/apis/apps/v1/namespaces/" + namespace + "/replicasets"
}

func podPath(pod corev1.Pod) string {
	return "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
}
