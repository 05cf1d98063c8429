// Package fleet reads what can hold an action back: the pauses, the node's own state, and the size of the fleet.
package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// A Fleet is the API server as a repair sees it.
type Fleet struct {
	*slots.Repair
	view      *watch.View
	client    *kube.Client
	namespace string
	watched   *watch.Object[*corev1.Namespace]
}

// New reads the node through the view. It reads the Leases and their
// namespace through client, which may have other credentials.
func New(view *watch.View, client *kube.Client, namespace string) *Fleet {
	return &Fleet{Repair: slots.NewRepair(client, namespace), view: view, client: client, namespace: namespace, watched: view.Namespace(client, namespace)}
}

// Run watches the namespace, so that the fleet's pause is known when the API server has gone.
func (f *Fleet) Run(ctx context.Context) { f.watched.Run(ctx) }

// LastEvent is the step of a repair that the node shows, if any.
func (f *Fleet) LastEvent() remedy.Event {
	node, _ := f.view.Node()
	event, _ := LastRepair(node)
	return event
}

// Cached is what the watches show. It reports false if either is not working.
func (f *Fleet) Cached() (remedy.Cluster, bool) {
	node, nodeErr := f.view.Node()
	space, spaceErr := f.watched.Get()
	if nodeErr != nil || spaceErr != nil || space == nil {
		return remedy.Cluster{}, false
	}
	return clusterFacts(node, space), true
}

// Read asks the API server.
func (f *Fleet) Read(ctx context.Context) remedy.Cluster {
	return Read(ctx, f.view.Client, f.client, f.namespace)
}

// Read gets the node through one client, and the agent's namespace through another.
func Read(ctx context.Context, nodes, namespaces *kube.Client, namespace string) remedy.Cluster {
	node, nodeErr := nodes.GetNode(ctx, nodes.NodeName)
	space := &corev1.Namespace{}
	spaceErr := namespaces.CoreV1.Get().Resource("namespaces").Name(namespace).Timeout(kube.RequestTimeout).Do(ctx).Into(space)
	cluster := clusterFacts(node, space)
	cluster.Err = cmp.Or(kube.Explain(nodeErr, "get its node"), kube.Explain(spaceErr, "get the namespace "+namespace))
	cluster.Unreachable = kube.Unreachable(nodeErr) && kube.Unreachable(spaceErr)
	return cluster
}

func clusterFacts(node *corev1.Node, space *corev1.Namespace) remedy.Cluster {
	c := remedy.Cluster{ControlPlane: isControlPlane(node), Update: machineConfigUpdate(node.Annotations), Leaving: kube.Leaving(node)}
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

// isControlPlane goes by the labels of kubeadm, OpenShift, k3s and RKE.
func isControlPlane(node *corev1.Node) bool {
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

// LastRepair reads restart.Annotation.
func LastRepair(node *corev1.Node) (event remedy.Event, ok bool) {
	ok = node != nil && json.Unmarshal([]byte(node.Annotations[restart.Annotation]), &event) == nil && event.Step != ""
	return event, ok
}
