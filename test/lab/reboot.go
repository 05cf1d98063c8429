//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Reboot boots the node again without draining it. It waits for the
// new kubelet, and returns when that started, by this machine's clock.
func (n *Node) Reboot(ctx context.Context) (kubeletStarted time.Time, err error) {
	defer n.lab.step("rebooting " + n.Name)()
	// The stub CSI drivers do not come back, and the kubelet would call their sockets for ever.
	// The pods are killed, since systemd would wait 90 s for each sleep that ignores its SIGTERM.
	before, err := n.Sh(ctx, `cat /proc/sys/kernel/random/boot_id
		rm -f /var/lib/kubelet/plugins_registry/*
		systemd-run --quiet --on-active 1 --timer-property AccuracySec=1 \
			sh -c 'systemctl stop kubelet; systemctl kill --signal KILL kubepods.slice; systemctl reboot --force'`)
	if err != nil {
		return time.Time{}, err
	}
	err = Await(ctx, Patience, n.Name+" to boot again, and start its kubelet", func() error {
		// QEMU accepts a connection for a machine that is down, and nothing ever answers it.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		printed, err := n.Sh(ctx, "cat /proc/sys/kernel/random/boot_id; systemctl show --value --property ExecMainStartTimestampMonotonic kubelet; cat /proc/uptime")
		if err != nil {
			return err
		}
		var boot string
		var startedMicros, uptime float64
		if _, err := fmt.Sscan(printed, &boot, &startedMicros, &uptime); err != nil {
			return err
		}
		if boot+"\n" == before || startedMicros == 0 {
			return errors.New("it has not")
		}
		kubeletStarted = time.Now().Add(-time.Duration((uptime - startedMicros/1e6) * float64(time.Second)))
		return nil
	})
	return kubeletStarted, err
}
