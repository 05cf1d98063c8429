//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
)

// A NodeObject is a node as the API server has it.
type NodeObject struct {
	Name    string
	cluster *Cluster
}

// NodeNamed returns the node of that name, which need not exist yet.
func (c *Cluster) NodeNamed(name string) NodeObject { return NodeObject{name, c} }

// NodePath is the node's path in the API.
func (n NodeObject) NodePath() string { return "/api/v1/nodes/" + n.Name }

// GetNode reads the node.
func (n NodeObject) GetNode(ctx context.Context) (corev1.Node, error) {
	return Get[corev1.Node](ctx, n.cluster, n.NodePath())
}

// Cordon keeps the scheduler from choosing the node, or lets it again.
func (n NodeObject) Cordon(ctx context.Context, cordoned bool) error {
	_, err := n.cluster.Request(ctx, http.MethodPatch, n.NodePath(), fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, cordoned))
	return err
}

// Condition reads one of the node's conditions.
func (n NodeObject) Condition(ctx context.Context, kind string) (corev1.NodeCondition, error) {
	node, err := n.GetNode(ctx)
	if err != nil {
		return corev1.NodeCondition{}, err
	}
	if condition := cluster.Condition(&node, corev1.NodeConditionType(kind)); condition.Type != "" {
		return condition, nil
	}
	return corev1.NodeCondition{}, fmt.Errorf("the node has no %s condition", kind)
}

// AwaitCondition waits for a condition to have a status and, unless that is
// empty, a reason.
func (n NodeObject) AwaitCondition(ctx context.Context, limit time.Duration, kind string, status corev1.ConditionStatus, reason string) (got corev1.NodeCondition, err error) {
	err = Await(ctx, limit, fmt.Sprintf("%s=%s %s", kind, status, reason), func() error {
		if got, err = n.Condition(ctx, kind); err != nil {
			return err
		}
		if got.Status != status || reason != "" && got.Reason != reason {
			return fmt.Errorf("it is %s %s: %s", got.Status, got.Reason, got.Message)
		}
		return nil
	})
	return got, err
}

// WatchNode calls see with every version of the node from now on, until ctx
// ends or the watch breaks.
func (n NodeObject) WatchNode(ctx context.Context, see func(corev1.Node)) error {
	stream, err := n.cluster.open(ctx, http.MethodGet, "/api/v1/nodes?watch=true&resourceVersion=0&fieldSelector=metadata.name="+n.Name, "")
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var change struct{ Object corev1.Node }
		if err := decoder.Decode(&change); err != nil {
			return err
		}
		see(change.Object)
	}
}

// Annotate sets an annotation of the node, or with an empty value removes it.
func (n NodeObject) Annotate(ctx context.Context, key, value string) error {
	quoted := "null"
	if value != "" {
		quoted = strconv.Quote(value)
	}
	_, err := n.cluster.Request(ctx, http.MethodPatch, n.NodePath(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, quoted))
	return err
}
