package host

import (
	"context"
	"errors"
	"time"

	"github.com/nodeagent/nodeagent/internal/edits"
	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// inspectionLimit leaves time to inspect both units within the minute for which a slot is taken.
const inspectionLimit = 20 * time.Second

// Risks looks for signs that a restart would go badly.
func (h *Host) Risks(ctx context.Context, unit restart.Unit) restart.Risks {
	client := h.systemd(0)
	defer client.Close()
	service, err := client.Service(ctx, unit.Name)
	stopping, stoppingErr := client.Stopping(ctx)
	risks := restart.Risks{
		SystemdSilent: stoppingErr != nil || err != nil && !errors.Is(err, systemd.ErrNoUnit), // systemd unloads a stopped unit.
		Stopping:      stopping,
		Inactive:      service.State != "active",
		JustStarted:   source.ReadBootClock().Uptime-service.Started < restart.YoungKubelet,
		NoInotify:     restart.NewSign(source.TryInotify()),
	}
	if unit.Runtime {
		addImpact(ctx, client, unit.Name, &risks)
	} else {
		risks.NoQuit = h.whyNotQuit(ctx, client, unit.Name)
	}
	if risks.SystemdSilent || risks.Inactive || risks.Stopping {
		const why = "systemd is silent or stopping, or the unit does not run"
		risks.ConfigChanged.Unknown, risks.Devices.Unknown = why, why
		return risks
	}
	h.addFiles(ctx, client, unit, &risks)
	return risks
}

// addFiles notes what the host's files show. A pod has no mount of them, so systemd reads them. The host service does the same.
func (h *Host) addFiles(ctx context.Context, client *systemd.Client, unit restart.Unit, risks *restart.Risks) {
	var edit string
	var editErr, devicesErr error
	service, err := h.describe(ctx, client, unit.Name)
	if err == nil {
		err = h.systemd(inspectionLimit).Inspect(ctx, func(files *systemd.Files) {
			if !unit.Runtime {
				risks.Devices.Holders, devicesErr = deviceHolders(files)
			}
			edit, editErr = edits.Find(files, service)
		})
	}
	if err != nil {
		editErr, devicesErr = err, err
	}
	risks.ConfigChanged = restart.NewSign(edit, editErr)
	if devicesErr != nil {
		risks.Devices.Unknown = devicesErr.Error()
	}
}

func (h *Host) describe(ctx context.Context, client *systemd.Client, unit string) (edits.Service, error) {
	definition, err := client.Definition(ctx, unit)
	if err != nil {
		return edits.Service{}, err
	}
	processes, err := client.Processes(ctx, unit)
	clock := source.ReadBootClock()
	run := edits.Run{Started: definition.Started, Now: clock.Now, Age: clock.Uptime - definition.StartedMonotonic}
	if run.SetBack() > time.Second {
		h.readJournal(ctx, unit, run.Age, func(e journal.Entry) { run.Saw(e.Realtime, e.Monotonic-definition.StartedMonotonic) })
	}
	return edits.Service{Name: unit, Definition: definition, Processes: processes, Run: run}, err
}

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
