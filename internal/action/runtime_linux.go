package action

import (
	"context"

	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

const crioUnit = "crio.service"

// addImpact notes what else a restart of the runtime would end. Here, not knowing is a risk.
func addImpact(ctx context.Context, client *systemd.Client, unit string, risks *restart.Risks) {
	impact, err := client.Impact(ctx, unit)
	risks.Suspended, risks.Dependents = impact.Frozen, impact.Dependents
	switch {
	case err != nil:
		risks.StopsContainers = "systemd does not tell what it would stop: " + err.Error()
	case impact.KillMode == "process", impact.KillMode == "none":
	case unit != crioUnit:
		// containerd's shims share its cgroup.
		risks.StopsContainers = unit + " has KillMode=" + impact.KillMode + ". Set KillMode=process"
	default:
		// See MoveConmonToCgroup in CRI-O's internal/config/cgmgr/systemd_linux.go.
		if scopes, err := client.CountActive(ctx, "crio-conmon-*.scope"); err != nil || scopes == 0 {
			risks.StopsContainers = unit + " has KillMode=" + impact.KillMode + ", and no conmon is seen in a scope of its own"
		}
	}
}
