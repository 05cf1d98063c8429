//go:build linux

package lab

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// BreakDelegation restarts a kubelet 1.15 so that it misjudges systemd, at that
// many starts in a row. On a busy machine it can also do so by itself.
func (n *Node) BreakDelegation(ctx context.Context, starts int) error {
	if err := n.Do(ctx, fmt.Sprintf("echo %d >/var/lib/lab/misjudge-systemd", starts)); err != nil {
		return err
	}
	return n.RestartKubelet(ctx)
}

// cureDelegation restarts each kubelet that has misjudged systemd by itself,
// until stop is called. It is for while the node has no agent to do that.
func (n *Node) cureDelegation(ctx context.Context) (stop func()) {
	const cure = `run=$(systemctl show --property InvocationID --value kubelet)
		journalctl --quiet --grep 'Error syncing pod.*Delegation not available' _SYSTEMD_INVOCATION_ID="$run"
		systemctl restart kubelet`
	stopped := make(chan struct{})
	var watch sync.WaitGroup
	watch.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(15 * time.Second):
			}
			if n.Do(ctx, cure) == nil {
				_, _ = fmt.Fprintln(n.lab.progress, "lab: the kubelet misjudged systemd by itself, so it starts again")
			}
		}
	})
	return func() {
		close(stopped)
		watch.Wait()
	}
}
