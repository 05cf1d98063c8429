package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/nodeagent/nodeagent/internal/cluster"
)

// GetNode skips the client's limit of five requests a second, since a taint
// waits until every node that holds a quarantine slot has been read.
func (c *Client) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, c.CoreV1.Get().Resource("nodes").Name(name).Throttle(nil).Timeout(RequestTimeout).Do(ctx).Into(node)
}

// FindNode returns nil if there is no such node.
func (c *Client) FindNode(ctx context.Context, name string) (*corev1.Node, error) {
	if name == "" {
		return nil, nil
	}
	node, err := c.GetNode(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return node, Explain(err, "get the node "+name)
}

// EditTaints reads a node through reader, and replaces its taints with what edit returns.
// The patch names the version that was read, so it is made again if anyone else has written.
func (c *Client) EditTaints(
	ctx context.Context, reader *Client, name string, edit func(*corev1.Node) []corev1.Taint,
) (node *corev1.Node, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if node, err = reader.GetNode(ctx, name); err != nil {
			return err
		}
		taints := edit(node)
		if slices.Equal(taints, node.Spec.Taints) {
			return nil
		}
		list, err := json.Marshal(taints)
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"taints":%s}}`, node.ResourceVersion, list)
		node = &corev1.Node{}
		return c.CoreV1.Patch(types.MergePatchType).Resource("nodes").Name(name).Timeout(RequestTimeout).Body(patch).Do(ctx).Into(node)
	})
	// A mutating webhook can put back what the patch took away.
	if err == nil && len(edit(node)) < len(node.Spec.Taints) {
		err = errors.New("the taint is still there: look for a webhook that puts it back")
	}
	return node, err
}

// A StatusPatch changes a node's conditions and annotations. Conditions merge by type, so those of other writers stay.
type StatusPatch struct {
	Metadata struct {
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Status struct {
		Conditions []ConditionPatch `json:"conditions,omitempty"`
	} `json:"status"`
}

// A ConditionPatch sets one condition, or deletes it if Directive is "delete".
type ConditionPatch struct {
	Type       string      `json:"type"`
	Directive  string      `json:"$patch,omitempty"`
	Status     string      `json:"status,omitempty"`
	Reason     string      `json:"reason,omitempty"`
	Message    string      `json:"message,omitempty"`
	Heartbeat  metav1.Time `json:"lastHeartbeatTime,omitzero"`
	Transition metav1.Time `json:"lastTransitionTime,omitzero"`
}

// Annotate sets an annotation, or removes it if the value is empty.
func (p *StatusPatch) Annotate(key, value string) {
	if p.Metadata.Annotations == nil {
		p.Metadata.Annotations = map[string]*string{}
	}
	if p.Metadata.Annotations[key] = &value; value == "" {
		p.Metadata.Annotations[key] = nil
	}
}

// PatchStatus returns the node as the patch left it.
func (c *Client) PatchStatus(ctx context.Context, name string, patch StatusPatch) (*corev1.Node, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{}
	return node, c.CoreV1.Patch(types.StrategicMergePatchType).Resource("nodes").Name(name).SubResource("status").
		Timeout(RequestTimeout).Body(body).Do(ctx).Into(node)
}

// Leaving says why the node is on its way out of the cluster, if it is.
func Leaving(node *corev1.Node) string {
	if node.DeletionTimestamp != nil {
		return "the node is being deleted"
	}
	if strings.Contains(cluster.Condition(node, corev1.NodeReady).Message, "node is shutting down") {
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

// Repels reports whether a taint keeps new pods off its node.
func Repels(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute
}
