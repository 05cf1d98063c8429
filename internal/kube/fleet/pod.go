package fleet

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// OwnPod returns the pod of the agent's DaemonSet on this node, or nil if there is none. It goes
// by the label, which no renaming overlay changes. A kubelet may make this list, since it names the node.
func OwnPod(ctx context.Context, c *kube.Client, namespace string) (*corev1.Pod, error) {
	var pods corev1.PodList
	err := c.CoreV1.Get().Namespace(namespace).Resource("pods").Param("resourceVersion", "0").
		Param("fieldSelector", "spec.nodeName="+c.NodeName).Param("labelSelector", cluster.AppLabel+"="+cluster.AgentApp).
		Timeout(kube.RequestTimeout).Do(ctx).Into(&pods)
	if err != nil {
		return nil, err
	}
	var own *corev1.Pod
	for i := range pods.Items {
		pod := &pods.Items[i]
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" && (own == nil || outlasts(pod, own)) {
			own = pod
		}
	}
	return own, nil
}

// outlasts prefers a pod that is not being deleted, and then the newer.
func outlasts(a, b *corev1.Pod) bool {
	if stays := a.DeletionTimestamp == nil; stays != (b.DeletionTimestamp == nil) {
		return stays
	}
	return a.CreationTimestamp.After(b.CreationTimestamp.Time)
}
