//go:build linux

package lab

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StandIn is the name of the node that AddStandIn makes.
const StandIn = "standin"

// AddStandIn makes a cordoned Node with no kubelet, to which pods can be scheduled once it is
// uncordoned. The agent never taints the last node that can take pods, so standin-full comes with it:
// that is never cordoned, but has room for no pod, and lacks the label that the agent's DaemonSet
// selects. Both stay Ready until the lab closes.
func (c *Cluster) AddStandIn(ctx context.Context) error {
	const (
		name, full = StandIn, StandIn + "-full"

		room = `{"cpu":"8","memory":"16Gi","pods":"110"}`
		none = `{"cpu":"8","memory":"16Gi","pods":"0"}`
	)
	for name, object := range map[string]string{
		name: fmt.Sprintf(`{"metadata":{"name":%[1]q,"labels":{"kubernetes.io/os":"linux","kubernetes.io/hostname":%[1]q}},
			"spec":{"unschedulable":true},"status":{"capacity":%[2]s,"allocatable":%[2]s,"conditions":%[3]s}}`, name, room, standInReady),
		full: fmt.Sprintf(`{"metadata":{"name":%[1]q},
			"status":{"nodeInfo":{"operatingSystem":"linux"},"capacity":%[2]s,"allocatable":%[2]s,"conditions":%[3]s}}`, full, none, standInReady),
	} {
		_, nodeErr := c.Request(ctx, http.MethodPost, "/api/v1/nodes", object)
		_, leaseErr := c.Request(ctx, http.MethodPost, nodeLeases, nodeLease(name))
		if err := cmp.Or(nodeErr, leaseErr); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(5 * time.Second):
				c.heartbeat(ctx, name)
				c.heartbeat(ctx, full)
			}
		}
	})
	c.lab.onClose(func() {
		cancel()
		renewing.Wait()
	})
	return nil
}

const (
	nodeLeases   = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	standInReady = `[{"type":"Ready","status":"True","reason":"KubeletReady"}]`
)

func nodeLease(name string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"renewTime":%q}}`, name, time.Now().UTC().Format(metav1.RFC3339Micro))
}

// heartbeat does as a kubelet does. A Lease alone does not make a node Ready again
// once it has been marked unreachable. The next heartbeat makes up for one that fails.
func (c *Cluster) heartbeat(ctx context.Context, name string) {
	_, _ = c.Request(ctx, http.MethodPatch, nodeLeases+"/"+name, nodeLease(name))
	_, _ = c.Request(ctx, http.MethodPatch, "/api/v1/nodes/"+name+"/status", `{"status":{"conditions":`+standInReady+`}}`)
}
