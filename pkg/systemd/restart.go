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

// Stopping reports whether the host is shutting down.
func (c *Client) Stopping(ctx context.Context) (bool, error) {
	var state string
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		return all(optional(get(ctx, conn.manager(), managerInterface, "SystemState", &state)))
	})
	return state == "stopping", err
}
