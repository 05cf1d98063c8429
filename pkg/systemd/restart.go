package systemd

import (
	"context"
	"errors"
	"fmt"

	"github.com/godbus/dbus/v5"
)

// ErrNotSent means that systemd certainly did not act on a restart or a signal.
var ErrNotSent = errors.New("systemd did not take the request")

// TryRestart restarts a running unit, and waits for the job. It does not start a stopped unit, and does not
// replace a queued job that would stop the unit.
//
// After an error other than ErrNotSent or ErrJobFailed the outcome is unknown,
// and the restart may still happen. The request is never sent twice.
func (c *Client) TryRestart(ctx context.Context, name string) error {
	return c.doOnce(ctx, func(ctx context.Context, conn *connection) (queued bool, _ error) {
		result, err := conn.awaitJob(ctx, name, func() *dbus.Call {
			call := conn.manager().CallWithContext(ctx, managerInterface+".TryRestartUnit", 0, name, "fail")
			queued = !rejected(call.Err)
			return call
		})
		if err == nil && result != "done" {
			err = fmt.Errorf("restarting %s: %w: %s", name, ErrJobFailed, result)
		}
		return queued, err
	})
}

// Stopping reports whether the host is shutting down.
func (c *Client) Stopping(ctx context.Context) (bool, error) {
	var state string
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		return optional(get(ctx, conn.manager(), managerInterface, "SystemState", &state))()
	})
	return state == "stopping", err
}
