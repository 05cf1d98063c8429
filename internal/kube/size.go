package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
)

// FleetSize returns how many nodes the agent's DaemonSet is meant to run on,
// which a node can learn without listing the others.
func (c *Client) FleetSize(ctx context.Context, namespace string) (int, error) {
	size, err := c.daemonSetSize(ctx, namespace, component)
	// An overlay that renames the DaemonSet moves the right to read it to the new name.
	if apierrors.IsForbidden(err) {
		if name := c.ownDaemonSet(ctx, namespace); name != "" && name != component {
			return c.daemonSetSize(ctx, namespace, name)
		}
	}
	return size, err
}

func (c *Client) daemonSetSize(ctx context.Context, namespace, name string) (int, error) {
	type daemonSet struct {
		Status struct {
			Desired int `json:"desiredNumberScheduled"`
		} `json:"status"`
	}
	set, err := GetJSON[daemonSet](ctx, c, "/apis/apps/v1/namespaces/"+namespace+"/daemonsets/"+name)
	return set.Status.Desired, explain(err, "get the DaemonSet "+namespace+"/"+name)
}

// ownDaemonSet names the owner of the agent's pod on this node. It is empty if no such pod can be read.
func (c *Client) ownDaemonSet(ctx context.Context, namespace string) string {
	var pods corev1.PodList
	err := c.core.Get().Namespace(namespace).Resource("pods").Param("resourceVersion", "0").
		Param("fieldSelector", "spec.nodeName="+c.node).Param("labelSelector", cluster.AppLabel+"="+cluster.AgentApp).
		Timeout(requestTimeout).Do(ctx).Into(&pods)
	if err != nil {
		return ""
	}
	for i := range pods.Items {
		if owner := metav1.GetControllerOfNoCopy(&pods.Items[i]); owner != nil && owner.Kind == "DaemonSet" {
			return owner.Name
		}
	}
	return ""
}
