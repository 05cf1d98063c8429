//go:build linux

package lab

import "context"

// RemoveNetworkPlugin takes away the CNI binary, and leaves its config, so the node stays Ready.
func (n *Node) RemoveNetworkPlugin(ctx context.Context) (Fix, error) {
	return n.breakWith(ctx, "mv /usr/lib/cni/ptp /var/lib/ptp", "mv /var/lib/ptp /usr/lib/cni/ptp")
}
