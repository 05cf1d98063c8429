package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A Fleet is the API server as a repair sees it.
type Fleet struct {
	Slots
	view *View

	// The view's lock guards these.
	space    *corev1.Namespace
	spaceErr error
}

// NewFleet reads the node through the view. It reads the leases and their
// namespace through client, which may have other credentials.
func NewFleet(view *View, client *Client, namespace string) *Fleet {
	return &Fleet{Slots: Slots{client: client, namespace: namespace}, view: view, spaceErr: errNotListed}
}

// Run watches the fleet's switch, so that its last state is known when the API
// server has gone.
func (f *Fleet) Run(ctx context.Context) {
	put := func(space *corev1.Namespace) bool { f.space = space; return true }
	remove := func(*corev1.Namespace) bool { return put(nil) }
	reset := func() { f.space, f.spaceErr = nil, nil }
	follow(ctx, f.client, "namespaces", "metadata.name="+f.namespace, &f.spaceErr, store[*corev1.Namespace]{f.view, put, remove, reset})
}

// Cached is what the watches show. It reports false if either is not working.
func (f *Fleet) Cached() (remedy.Cluster, bool) {
	node, err := f.view.Node()
	f.view.mu.Lock()
	defer f.view.mu.Unlock()
	if err != nil || f.spaceErr != nil || f.space == nil {
		return remedy.Cluster{}, false
	}
	return clusterFacts(node, f.space), true
}

// Read asks the API server.
func (f *Fleet) Read(ctx context.Context) remedy.Cluster {
	node, space := &corev1.Node{}, &corev1.Namespace{}
	nodeErr := f.view.client.core.Get().Resource("nodes").Name(f.client.node).Timeout(requestTimeout).Do(ctx).Into(node)
	spaceErr := f.client.core.Get().Resource("namespaces").Name(f.namespace).Timeout(requestTimeout).Do(ctx).Into(space)
	cluster := clusterFacts(node, space)
	cluster.Err = cmp.Or(explain(nodeErr, "get its node"), explain(spaceErr, "get the namespace "+f.namespace))
	cluster.Unreachable = Unreachable(nodeErr) && Unreachable(spaceErr)
	return cluster
}

func clusterFacts(node *corev1.Node, space *corev1.Namespace) remedy.Cluster {
	c := remedy.Cluster{ControlPlane: IsControlPlane(node), Update: machineConfigUpdate(node.Annotations), Leaving: leaving(node)}
	for _, paused := range []struct {
		where       string
		annotations map[string]string
	}{{"the whole fleet", space.Annotations}, {"this node", node.Annotations}} {
		if why, set := paused.annotations[remedy.PauseAnnotation]; set && why != "false" {
			c.Pause = strings.TrimSuffix("repair is paused for "+paused.where+": "+why, ": ")
		}
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			c.Cordoned = taint.TimeAdded.Time
		}
	}
	return c
}

// leaving says why the node is on its way out of the cluster, if it is.
func leaving(node *corev1.Node) string {
	if node.DeletionTimestamp != nil {
		return "the node is being deleted"
	}
	if strings.Contains(conditionOf(node, string(corev1.NodeReady)).Message, "node is shutting down") {
		return "the node is shutting down"
	}
	leavingTaints := []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption",
		"node.cloudprovider.kubernetes.io/shutdown", corev1.TaintNodeOutOfService, "cloud.google.com/impending-node-termination"}
	for _, taint := range node.Spec.Taints {
		if slices.Contains(leavingTaints, taint.Key) {
			return "the node has the taint " + taint.Key
		}
	}
	return ""
}

// IsControlPlane goes by the labels of kubeadm, OpenShift, k3s and RKE.
func IsControlPlane(node *corev1.Node) bool {
	return slices.ContainsFunc([]string{"control-plane", "master", "controlplane", "etcd"}, func(role string) bool {
		_, labelled := node.Labels["node-role.kubernetes.io/"+role]
		return labelled
	})
}

// machineConfigUpdate names the target of an update that has not settled.
func machineConfigUpdate(annotations map[string]string) string {
	get := func(name string) string { return annotations["machineconfiguration.openshift.io/"+name] }
	settled := (get("state") == "Done" || get("state") == "") && get("currentConfig") == get("desiredConfig") &&
		get("currentImage") == get("desiredImage") && get("desiredDrain") == get("lastAppliedDrain")
	if settled {
		return ""
	}
	return strings.TrimSpace("config " + get("desiredConfig") + " " + get("desiredImage"))
}

// RepairAnnotation on a node holds the last step of its last repair, as JSON.
const RepairAnnotation = "nodeagent/last-repair"

// LastRepair reads RepairAnnotation.
func LastRepair(node *corev1.Node) (news remedy.Event, ok bool) {
	ok = node != nil && json.Unmarshal([]byte(node.Annotations[RepairAnnotation]), &news) == nil && news.Step != ""
	return news, ok
}
