package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DeletePod returns the API server's error as it is.
func (c *Client) DeletePod(ctx context.Context, namespace, name string, options metav1.DeleteOptions) error {
	return c.CoreV1.Delete().Namespace(namespace).Resource("pods").Name(name).Body(&options).Timeout(RequestTimeout).Do(ctx).Error()
}
