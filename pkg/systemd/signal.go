package systemd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"
)

// SignalMain sends a signal to a service's main process, and to no other. After
// an error other than ErrNotSent it may have been sent. It is never sent twice.
func (c *Client) SignalMain(ctx context.Context, name string, signal syscall.Signal) error {
	sent := false
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		if sent {
			return errors.New("the connection was lost")
		}
		err := conn.manager().CallWithContext(ctx, managerInterface+".KillUnit", 0, name, "main", int32(signal)).Err
		sent = !refusal(err)
		return err
	})
	if err != nil && !sent {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return err
}

// A Revival is what systemd does when a service's main process fails.
type Revival struct {
	// Restart is the setting of that name, such as "always", and Delay is RestartSec.
	Restart string
	Delay   time.Duration
	// Exceptions means that RestartPreventExitStatus is set.
	Exceptions bool
	// CrashIsSuccess means that exit status 2 is no failure, by SuccessExitStatus or
	// by a "-" before ExecStart. A Go program ends with that status on SIGQUIT.
	CrashIsSuccess bool
	// SideEffects means that a failure does more than a restart would: through
	// OnFailure, FailureAction, or another unit's BindsTo.
	SideEffects bool
}

// Revival reads that from a loaded service. It fails on a systemd too old to tell all of it.
func (c *Client) Revival(ctx context.Context, name string) (Revival, error) {
	var r Revival
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		unit, err := conn.unit(ctx, name)
		if err != nil {
			return err
		}
		var micros, nextMicros uint64
		var prevented, successes struct{ Codes, Signals []int32 }
		var commands []execCommand
		var onFailure, boundBy []string
		var failureAction string
		err = all(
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
