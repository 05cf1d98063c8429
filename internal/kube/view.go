package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A View holds this node and its pods, kept up to date by two watches.
type View struct {
	client  *Client
	changed func()

	mu               sync.Mutex
	node             *corev1.Node
	pods             map[types.UID]evidence.Pod
	nodeErr, podsErr error
	// sorted is nil after a change. It and departed are shared, so only ever replaced or added to.
	sorted                 []evidence.Pod
	departed               []evidence.Pod
	watchedSince, cordoned time.Time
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
		follow(ctx, v.client, "nodes", "metadata.name="+v.client.node, &v.nodeErr, store[*corev1.Node]{v, v.putNode, v.removeNode, v.resetNode})
	})
	watches.Go(func() {
		follow(ctx, v.client, "pods", "spec.nodeName="+v.client.node, &v.podsErr, store[*corev1.Pod]{v, v.putPod, v.removePod, v.resetPods})
	})
	watches.Wait()
}

func (v *View) resetNode() { v.node, v.nodeErr = nil, nil }

func (v *View) removeNode(*corev1.Node) bool {
	v.node = nil
	return true
}

func (v *View) resetPods() {
	v.pods, v.sorted, v.podsErr, v.watchedSince = map[types.UID]evidence.Pod{}, nil, nil, cmp.Or(v.watchedSince, time.Now())
}

func (v *View) removePod(pod *corev1.Pod) bool {
	const maxDeparted = 256
	gone, known := v.pods[pod.UID]
	if known && gone.Controller != "" && !strings.HasPrefix(gone.Controller, "Job/") {
		gone.Left = cmp.Or(gone.Left, time.Now())
		v.departed = append(v.departed[max(0, len(v.departed)+1-maxDeparted):], gone)
	}
	delete(v.pods, pod.UID)
	v.sorted = nil
	return true
}

func (v *View) putPod(pod *corev1.Pod) bool {
	before, now := v.pods[pod.UID], cluster.Summarise(pod)
	now.Left = cmp.Or(before.Left, now.Left) // The kubelet's own delete moves the stamp.
	if now.StopGrace > 0 {
		now.StopGrace = max(before.StopGrace, now.StopGrace) // The first delete may have given more than the spec does.
	}
	if before != now {
		v.pods[pod.UID], v.sorted = now, nil
	}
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

// Pods returns the node's pods as evidence, which the caller must not change.
func (v *View) Pods() evidence.Pods {
	node, nodeErr := v.Node()
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := cmp.Or(v.podsErr, nodeErr); err != nil {
		return evidence.Pods{Unreadable: &evidence.Unreadable{Reason: evidence.PodsUnreadable, Message: err.Error()}}
	}
	if v.sorted == nil {
		v.sorted = slices.AppendSeq(make([]evidence.Pod, 0, len(v.pods)), maps.Values(v.pods))
		slices.SortFunc(v.sorted, func(a, b evidence.Pod) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	pods := evidence.Pods{Known: true, All: v.sorted}
	if node.Spec.Unschedulable {
		v.cordoned = time.Now()
	}
	pods.Departed, pods.WatchedSince, pods.Cordoned = v.departed, v.watchedSince, v.cordoned
	pods.ReadySince, pods.Skew = cluster.ReadySince(node), time.Until(v.client.ServerTime())
	return pods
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
