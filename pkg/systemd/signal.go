package systemd

import (
	"context"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
)

// SignalMain sends a signal to a service's main process only. After an error other than ErrNotSent the signal
// may have been delivered. The request is never sent twice.
func (c *Client) SignalMain(ctx context.Context, name string, signal syscall.Signal) error {
	return c.doOnce(ctx, func(ctx context.Context, conn *connection) (sent bool, _ error) {
		err := conn.manager().CallWithContext(ctx, managerInterface+".KillUnit", 0, name, "main", int32(signal)).Err
		return !rejected(err), err
	})
}

// A Revival is a service's restart policy: what systemd does when the main process fails.
type Revival struct {
	// Restart is the Restart= setting, such as "always", and Delay is RestartSec=.
	Restart string
	Delay   time.Duration
	// Exceptions means that RestartPreventExitStatus is set.
	Exceptions bool
	// CrashIsSuccess means that systemd treats exit status 2 as a success, because of SuccessExitStatus or a "-"
	// before ExecStart. A Go program exits with that status on SIGQUIT.
	CrashIsSuccess bool
	// SideEffects means that a failure triggers more than a restart, through OnFailure, FailureAction or another
	// unit's BindsTo.
	SideEffects bool
}

// Revival reads the restart policy of a loaded service. It fails if systemd is too old to report all of it.
func (c *Client) Revival(ctx context.Context, name string) (Revival, error) {
	var r Revival
	err := c.doUnit(ctx, name, func(ctx context.Context, unit dbus.BusObject) error {
		var micros, nextMicros uint64
		var prevented, successes struct{ Codes, Signals []int32 }
		var commands []execCommand
		var onFailure, boundBy []string
		var failureAction string
		err := waitAll(
			get(ctx, unit, serviceInterface, "Restart", &r.Restart),
			get(ctx, unit, serviceInterface, "RestartUSec", &micros),
			optional(get(ctx, unit, serviceInterface, "RestartUSecNext", &nextMicros)),
			get(ctx, unit, serviceInterface, "RestartPreventExitStatus", &prevented),
			get(ctx, unit, serviceInterface, "SuccessExitStatus", &successes),
			get(ctx, unit, serviceInterface, "ExecStart", &commands),
			get(ctx, unit, unitInterface, "OnFailure", &onFailure),
			get(ctx, unit, unitInterface, "BoundBy", &boundBy),
			get(ctx, unit, unitInterface, "FailureAction", &failureAction),
		)
		r.Delay = time.Duration(min(max(micros, nextMicros), math.MaxInt64/1000)) * time.Microsecond
		r.Exceptions = len(prevented.Codes)+len(prevented.Signals) > 0
		r.CrashIsSuccess = slices.Contains(successes.Codes, 2) || slices.ContainsFunc(commands, func(c execCommand) bool { return c.MayFail })
		r.SideEffects = len(onFailure)+len(boundBy) > 0 || failureAction != "none"
		return err
	})
	return r, err
}
