package fleet

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/kube"
)

// daemonSetName is the name in the manifests.
const daemonSetName = "nodeagent"

// Size returns how many nodes the agent's DaemonSet is meant to run on,
// which a node can learn without listing the others.
func Size(ctx context.Context, c *kube.Client, namespace string) (int, error) {
	size, err := daemonSetSize(ctx, c, namespace, daemonSetName)
	// An overlay that renames the DaemonSet moves the right to read it to the new name.
	if apierrors.IsForbidden(err) {
		if name := ownDaemonSet(ctx, c, namespace); name != "" && name != daemonSetName {
			return daemonSetSize(ctx, c, namespace, name)
		}
	}
	return size, err
}

func daemonSetSize(ctx context.Context, c *kube.Client, namespace, name string) (int, error) {
	type daemonSet struct {
		Status struct {
			Desired int `json:"desiredNumberScheduled"`
		} `json:"status"`
	}
	set, err := kube.GetJSON[daemonSet](ctx, c, "/apis/apps/v1/namespaces/"+namespace+"/daemonsets/"+name)
	return set.Status.Desired, kube.Explain(err, "get the DaemonSet "+namespace+"/"+name)
}

// ownDaemonSet names the owner of the agent's pod on this node. It is empty if no such pod can be read.
func ownDaemonSet(ctx context.Context, c *kube.Client, namespace string) string {
	pod, err := OwnPod(ctx, c, namespace)
	if err != nil || pod == nil {
		return ""
	}
	return metav1.GetControllerOfNoCopy(pod).Name
}
