package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeagent/nodeagent/internal/diagnose"
)

// A View holds this node and its pods, kept up to date by two watches.
type View struct {
	client  *Client
	changed func()

	mu               sync.Mutex
	node             *corev1.Node
	pods             map[types.UID]diagnose.Pod
	nodeErr, podsErr error
}

var errNotListed = errors.New("the API server has not answered yet: check it, and --api-server")

// NewView returns an empty View. changed must not block.
func (c *Client) NewView(changed func()) *View {
	return &View{client: c, changed: changed, nodeErr: errNotListed, podsErr: errNotListed}
}

// Run watches until ctx ends.
func (v *View) Run(ctx context.Context) {
	var watches sync.WaitGroup
	watches.Go(func() {
		follow[*corev1.Node](ctx, v, "nodes", "metadata.name", &v.nodeErr, store[*corev1.Node]{v, v.putNode, func(*corev1.Node) bool { v.node = nil; return true }, func() {
			v.node, v.nodeErr = nil, nil
		}})
	})
	watches.Go(func() {
		follow[*corev1.Pod](ctx, v, "pods", "spec.nodeName", &v.podsErr, store[*corev1.Pod]{v, v.putPod, func(pod *corev1.Pod) bool { delete(v.pods, pod.UID); return true }, func() {
			v.pods, v.podsErr = map[types.UID]diagnose.Pod{}, nil
		}})
	})
	watches.Wait()
}

func follow[T runtime.Object](ctx context.Context, v *View, resource, field string, health *error, into store[T]) {
	source := cache.NewFilteredListWatchFromClient(v.client.core, resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
		options.FieldSelector = field + "=" + v.client.node
	})
	listed := false
	note := func(err error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if err != nil && ctx.Err() == nil {
			*health = explain(err, "list and watch "+resource)
			v.changed()
		} else if listed {
			*health = nil
		}
	}
	reset := into.reset
	into.reset = func() { reset(); listed = true }
	watched := listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
			defer cancel()
			list, err := source.ListWithContext(ctx, options)
			if err != nil {
				note(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := source.WatchWithContext(ctx, options)
			note(err)
			return stream, err
		},
	}}
	var example T
	reflector := cache.NewReflectorWithOptions(watched, example, into, cache.ReflectorOptions{Name: resource, TypeDescription: resource})
	for pause := time.Second; ; pause = min(2*pause, 15*time.Second) {
		began := time.Now()
		if _ = reflector.ListAndWatchWithContext(ctx); time.Since(began) > time.Minute { // note has the error.
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause, 1)):
		}
	}
}

// listThenWatch keeps to the way that every version of the API server knows.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// A store hands a reflector's objects to a View, under its lock.
type store[T runtime.Object] struct {
	view        *View
	put, remove func(T) (changed bool)
	reset       func()
}

func (s store[T]) Add(object any) error    { return s.apply(s.put, object) }
func (s store[T]) Update(object any) error { return s.apply(s.put, object) }
func (s store[T]) Delete(object any) error { return s.apply(s.remove, object) }
func (s store[T]) Resync() error           { return nil }

func (s store[T]) Replace(objects []any, _ string) error {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	s.reset()
	for _, object := range objects {
		if typed, ok := object.(T); ok {
			s.put(typed)
		}
	}
	s.view.changed()
	return nil
}

func (s store[T]) apply(change func(T) bool, object any) error {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	if typed, ok := object.(T); ok && change(typed) {
		s.view.changed()
	}
	return nil
}

func (v *View) putPod(pod *corev1.Pod) bool {
	before, now := v.pods[pod.UID], Summarise(pod)
	v.pods[pod.UID] = now
	return before != now
}

func (v *View) putNode(node *corev1.Node) bool {
	// The watch may bring a version older than the reply to a patch.
	if v.node != nil && v.node.UID == node.UID && older(node.ResourceVersion, v.node.ResourceVersion) {
		return false
	}
	node.ManagedFields, node.Status.Images = nil, nil
	v.node = node
	return true
}

func older(version, than string) bool {
	return cmp.Or(cmp.Compare(len(version), len(than)), cmp.Compare(version, than)) < 0
}

// Node returns the node as last seen, which the caller must not change.
func (v *View) Node() (*corev1.Node, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.node == nil && v.nodeErr == nil {
		return nil, fmt.Errorf("the cluster has no node named %q: check --node-name", v.client.node)
	}
	return v.node, v.nodeErr
}

// Settled reports whether both watches have had an answer, good or bad.
func (v *View) Settled() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return !errors.Is(v.nodeErr, errNotListed) && !errors.Is(v.podsErr, errNotListed)
}

// Pods returns the node's pods as evidence.
func (v *View) Pods() diagnose.Pods {
	node, nodeErr := v.Node()
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := cmp.Or(v.podsErr, nodeErr); err != nil {
		return diagnose.Pods{Blind: &diagnose.Blindness{Reason: diagnose.PodsUnreadable, Message: err.Error()}}
	}
	pods := diagnose.Pods{Known: true, All: slices.SortedFunc(maps.Values(v.pods), func(a, b diagnose.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})}
	if ready := conditionOf(node, string(corev1.NodeReady)); ready.Status == corev1.ConditionTrue {
		pods.ReadySince = ready.LastTransitionTime.Time
	}
	return pods
}

// Verdicts returns what the node's conditions say, or false if it is not known.
// They are the agent's memory across its restarts.
func (v *View) Verdicts() (verdicts []diagnose.Verdict, known bool) {
	node, _ := v.Node()
	if node == nil {
		return nil, false
	}
	for _, c := range node.Status.Conditions {
		verdict := diagnose.Verdict{
			Condition: diagnose.Condition(c.Type), Status: diagnose.Status(c.Status), Reason: diagnose.Reason(c.Reason), Message: c.Message,
			Seen: c.LastTransitionTime.Time,
		}
		if verdict.Status == diagnose.False {
			verdict.Seen = time.Now() // The grace for a source that is away starts now.
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, true
}

func conditionOf(node *corev1.Node, kind string) corev1.NodeCondition {
	if node != nil {
		for _, condition := range node.Status.Conditions {
			if string(condition.Type) == kind {
				return condition
			}
		}
	}
	return corev1.NodeCondition{}
}
