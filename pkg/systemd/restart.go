package systemd

import (
	"context"
	"errors"
	"fmt"

	"github.com/godbus/dbus/v5"
)

// ErrNotSent means that a restart is known not to have been queued.
var ErrNotSent = errors.New("systemd did not take the request")

// TryRestart restarts a unit that is running, and awaits the job. It starts no
// unit that is stopped, and displaces no job that would stop it.
//
// After an error other than ErrNotSent or ErrJobFailed the outcome is unknown,
// and the restart may still happen. The request is never sent twice.
func (c *Client) TryRestart(ctx context.Context, name string) error {
	queued := false
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		if queued {
			return errors.New("the connection was lost")
		}
		result, err := conn.awaitJob(ctx, name, func() *dbus.Call {
			call := conn.manager().CallWithContext(ctx, managerInterface+".TryRestartUnit", 0, name, "fail")
			queued = !refusal(call.Err)
			return call
		})
		if err == nil && result != "done" {
			return fmt.Errorf("restarting %s: %w: %s", name, ErrJobFailed, result)
		}
		return err
	})
	if err != nil && !queued {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return err
}

// A Definition is what a service would be started from.
type Definition struct {
	// Stale means that its files have changed since systemd read them.
	Stale bool
	// Files are its unit file, drop-ins and environment files, as host paths.
	Files       []string
	Command     []string
	Environment []string
	MainPID     int
}

// Definition reads how a loaded service is defined.
func (c *Client) Definition(ctx context.Context, name string) (Definition, error) {
	var d Definition
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		unit, err := conn.unit(ctx, name)
		if err != nil {
			return err
		}
		var fragment string
		var pid uint32
		var environmentFiles []struct {
			Path     string
			Optional bool
		}
		var commands []struct {
			Path                                     string
			Arguments                                []string
			MayFail                                  bool
			Start, StartMonotonic, End, EndMonotonic uint64
			PID                                      uint32
			Code, Status                             int32
		}
		err = all(
			get(ctx, unit, unitInterface, "NeedDaemonReload", &d.Stale),
			get(ctx, unit, unitInterface, "FragmentPath", &fragment),
			get(ctx, unit, unitInterface, "DropInPaths", &d.Files),
			get(ctx, unit, serviceInterface, "EnvironmentFiles", &environmentFiles),
			get(ctx, unit, serviceInterface, "Environment", &d.Environment),
			get(ctx, unit, serviceInterface, "ExecStart", &commands),
			get(ctx, unit, serviceInterface, "MainPID", &pid),
		)
		d.Files, d.MainPID = append([]string{fragment}, d.Files...), int(pid)
		for _, file := range environmentFiles {
			d.Files = append(d.Files, file.Path)
		}
		for _, command := range commands {
			d.Command = append(d.Command, command.Arguments...)
		}
		return err
	})
	return d, err
}

// Stopping reports whether the host is shutting down.
func (c *Client) Stopping(ctx context.Context) (bool, error) {
	var state string
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		return all(optional(get(ctx, conn.manager(), managerInterface, "SystemState", &state)))
	})
	return state == "stopping", err
}
