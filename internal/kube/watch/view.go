package watch

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// A View holds this node and its pods, kept up to date by two watches.
type View struct {
	// Client names the node.
	Client *kube.Client

	node Object[*corev1.Node]
	pods podStore

	mu sync.Mutex
	// cordoned is when Fill last found the node cordoned.
	cordoned time.Time
}

// NewView returns an empty View. changed must not block.
func NewView(client *kube.Client, changed func()) *View {
	return &View{
		Client: client,
		node: Object[*corev1.Node]{
			watcher: watcher{changed: changed}, client: client, resource: "nodes", name: client.NodeName,
			trim: func(node *corev1.Node) { node.ManagedFields, node.Status.Images = nil, nil },
		},
		pods: podStore{watcher: watcher{changed: changed}},
	}
}

// Namespace returns a watch that has yet to run, and whose changes count as the view's.
func (v *View) Namespace(client *kube.Client, name string) *Object[*corev1.Namespace] {
	return &Object[*corev1.Namespace]{watcher: watcher{changed: v.node.changed}, client: client, resource: "namespaces", name: name}
}

// Run watches until ctx ends.
func (v *View) Run(ctx context.Context) {
	var watches sync.WaitGroup
	watches.Go(func() { v.node.Run(ctx) })
	watches.Go(func() { v.pods.watch(ctx, v.Client) })
	watches.Wait()
}

// Ready reports whether both watches have had an answer, good or bad.
func (v *View) Ready() bool { return v.node.answered() && v.pods.answered() }

// Node returns the node as last seen, which the caller must not change.
func (v *View) Node() (*corev1.Node, error) {
	node, err := v.node.Get()
	if node == nil && err == nil {
		return nil, fmt.Errorf("the cluster has no node named %q: check --node-name", v.Client.NodeName)
	}
	return node, err
}

// PutNode takes the reply to a write, so that the next reader need not wait for the watch.
func (v *View) PutNode(node *corev1.Node) {
	v.node.mu.Lock()
	defer v.node.mu.Unlock()
	v.node.putLocked(node)
}

// Fill sets e.Pods, whose slices the caller must not change.
func (v *View) Fill(e *evidence.Evidence) {
	node, nodeErr := v.Node()
	pods, podsErr := v.pods.get()
	if err := cmp.Or(podsErr, nodeErr); err != nil {
		e.Pods = evidence.Pods{Unreadable: &evidence.Unreadable{Reason: evidence.PodsUnreadable, Message: err.Error()}}
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if node.Spec.Unschedulable {
		v.cordoned = time.Now()
	}
	pods.Cordoned, pods.ReadySince, pods.Skew = v.cordoned, cluster.ReadySince(node), time.Until(v.Client.ServerTime())
	pods.Plugins = cluster.Plugins(node)
	e.Pods = pods
}
