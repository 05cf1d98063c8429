//go:build linux

package main

import (
	"context"
	"fmt"
	"os"

	"github.com/nodeagent/nodeagent/test/lab"
)

// kubeletScript prints the kubelet's CPU, in microseconds, over 50 probes and
// then over as long a time with none.
const kubeletScript = `
used() { sed -n 's/^usage_usec //p' /sys/fs/cgroup/system.slice/kubelet.service/cpu.stat; }
sleep 10
start=$(date +%s%3N) before=$(used)
for _ in $(seq 50); do nodeagent check --wait 0 >/dev/null || true; done
during=$(used)
busybox usleep $((($(date +%s%3N) - start) * 1000))
echo $((during - before)) $(($(used) - during))`

// kubelet measures what a probe costs a real kubelet, whose cAdvisor sees each slice.
func (b *bench) kubelet(ctx context.Context) error {
	l, err := lab.Open(os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	node, err := l.StartNode(ctx, lab.Containerd)
	if err != nil {
		return err
	}
	if err := node.Put(ctx, b.agentPath, "/usr/bin/nodeagent"); err != nil {
		return err
	}
	printed, err := node.Sh(ctx, kubeletScript)
	if err != nil {
		return err
	}
	var probed, quiet float64
	_, err = fmt.Sscan(printed, &probed, &quiet)
	compare("a real kubelet's CPU in 50 probes, and in none, ms", probed/1000, quiet/1000, 0)
	return err
}
