package systemd

import (
	"context"
	"slices"
	"time"

	"github.com/godbus/dbus/v5"
)

// A Definition is the configuration that systemd would start a service with.
type Definition struct {
	// Stale means that the unit's files have changed since systemd loaded them (NeedDaemonReload).
	Stale bool
	// Files are its unit file, drop-ins and environment files, as host paths.
	Files       []string
	Command     []string
	Environment []string
	MainPID     int

	// UnitFiles and EnvironmentFiles split Files by kind.
	UnitFiles        []string
	EnvironmentFiles []EnvironmentFile
	// Preparations are the commands of ExecStartPre.
	Preparations [][]string
	// Started and StartedMonotonic are when the main process started, on the wall clock and on the monotonic
	// clock.
	Started          time.Time
	StartedMonotonic time.Duration
	// StartTook is how long after that systemd counted the service as started. For Type=notify, that is when it said so.
	StartTook time.Duration
}

// An EnvironmentFile is one EnvironmentFile= setting. Its Path may be a shell pattern.
type EnvironmentFile struct {
	Path     string
	Optional bool
}

// An execCommand is one command of an Exec setting, such as ExecStart, in its D-Bus form.
type execCommand struct {
	Path                                     string
	Arguments                                []string
	MayFail                                  bool
	Start, StartMonotonic, End, EndMonotonic uint64
	PID                                      uint32
	Code, Status                             int32
}

// Definition reads how a loaded service is defined.
func (c *Client) Definition(ctx context.Context, name string) (Definition, error) {
	var d Definition
	err := c.doUnit(ctx, name, func(ctx context.Context, unit dbus.BusObject) error {
		d = Definition{}
		var fragment string
		var pid uint32
		var started, startedMonotonic, activeMonotonic uint64
		var commands, preparations []execCommand
		err := waitAll(
			get(ctx, unit, unitInterface, "NeedDaemonReload", &d.Stale),
			get(ctx, unit, unitInterface, "FragmentPath", &fragment),
			get(ctx, unit, unitInterface, "DropInPaths", &d.UnitFiles),
			get(ctx, unit, serviceInterface, "EnvironmentFiles", &d.EnvironmentFiles),
			get(ctx, unit, serviceInterface, "Environment", &d.Environment),
			get(ctx, unit, serviceInterface, "ExecStart", &commands),
			get(ctx, unit, serviceInterface, "ExecStartPre", &preparations),
			get(ctx, unit, serviceInterface, "MainPID", &pid),
			get(ctx, unit, serviceInterface, "ExecMainStartTimestamp", &started),
			get(ctx, unit, serviceInterface, "ExecMainStartTimestampMonotonic", &startedMonotonic),
			get(ctx, unit, unitInterface, "ActiveEnterTimestampMonotonic", &activeMonotonic),
		)
		d.UnitFiles, d.MainPID = append([]string{fragment}, d.UnitFiles...), int(pid)
		d.Started, d.StartedMonotonic = time.UnixMicro(int64(started)), time.Duration(startedMonotonic)*time.Microsecond
		d.StartTook = max(0, time.Duration(activeMonotonic)*time.Microsecond-d.StartedMonotonic)
		d.Files = slices.Clone(d.UnitFiles)
		for _, file := range d.EnvironmentFiles {
			d.Files = append(d.Files, file.Path)
		}
		for _, command := range commands {
			d.Command = append(d.Command, command.Arguments...)
		}
		for _, command := range preparations {
			d.Preparations = append(d.Preparations, command.Arguments)
		}
		return err
	})
	return d, err
}

// A Process is a process in a unit's cgroup.
type Process struct {
	Cgroup string
	// PID is the process ID in the host's PID namespace.
	PID uint32
	// Command is the command line, for display. systemd joins the arguments with spaces, so they cannot be split
	// reliably.
	Command string
}

// Processes lists the processes of a loaded unit. It needs systemd 230 or later.
func (c *Client) Processes(ctx context.Context, name string) (processes []Process, _ error) {
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		return conn.manager().CallWithContext(ctx, managerInterface+".GetUnitProcesses", 0, name).Store(&processes)
	})
	return processes, err
}
