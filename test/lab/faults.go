//go:build linux

package lab

import "context"

// RestartKubelet restarts the kubelet, and waits until the new one syncs pods.
func (n *Node) RestartKubelet(ctx context.Context) error {
	if err := n.Do(ctx, "systemctl restart kubelet"); err != nil {
		return err
	}
	return Await(ctx, Patience, "the kubelet to start", func() error {
		return n.Do(ctx, `sleep 1; journalctl --quiet --output cat --grep 'Starting Kubelet Plugin Manager' _SYSTEMD_INVOCATION_ID="$(systemctl show --property InvocationID --value kubelet)"`)
	})
}

// BreakDelegation restarts a kubelet 1.15 so that it misjudges systemd. The
// next restart cures it.
func (n *Node) BreakDelegation(ctx context.Context) error {
	if err := n.Do(ctx, "touch /var/lib/lab/misjudge-systemd"); err != nil {
		return err
	}
	return n.RestartKubelet(ctx)
}
