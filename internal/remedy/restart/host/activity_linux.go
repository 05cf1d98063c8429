package host

import (
	"context"
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// RuntimeHangs reports whether the runtime's main process has read and written nothing for a while, and the kubelet's has.
// The runtime's cgroup cannot tell, since it holds the shims, and those of pods that log stay busy.
// It is false if the counts cannot be read.
func (h *Host) RuntimeHangs(ctx context.Context, runtime, kubelet restart.Unit) (hangs bool) {
	// Even a kubelet that is stalled asks the runtime for its status every 5 s: see updateRuntimeUp in pkg/kubelet/kubelet.go.
	const longestSilence = 6 * time.Second
	client := h.systemd(inspectionLimit)
	defer client.Close()
	ofRuntime, runtimeErr := client.Definition(ctx, runtime.Name)
	ofKubelet, kubeletErr := client.Definition(ctx, kubelet.Name)
	if runtimeErr != nil || kubeletErr != nil {
		return false
	}
	_ = client.Inspect(ctx, func(files *systemd.Files) {
		counts := func(unit systemd.Definition) string {
			content, _ := files.ReadFile(fmt.Sprintf("/proc/%d/io", unit.MainPID))
			return content
		}
		runtimeBefore, kubeletBefore := counts(ofRuntime), counts(ofKubelet)
		for began := time.Now(); time.Since(began) < longestSilence; {
			if reach.Pause(ctx, time.Second); ctx.Err() != nil || runtimeBefore == "" || counts(ofRuntime) != runtimeBefore {
				return
			}
		}
		hangs = counts(ofKubelet) != kubeletBefore
	})
	return hangs
}
