//go:build linux

package source

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeagent/nodeagent/internal/journal"
)

// A BootClock turns systemd's monotonic times into Go's. The results keep Go's
// own monotonic reading, so a step of the wall clock does not move them.
type BootClock struct {
	Now time.Time
	// Uptime is the monotonic clock at Now.
	Uptime time.Duration
}

// ReadBootClock reads both clocks.
func ReadBootClock() BootClock {
	var spec unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &spec) // It fails only for an unknown clock.
	return BootClock{time.Now(), time.Duration(spec.Nano())}
}

// At converts a time on the monotonic clock.
func (c BootClock) At(monotonic time.Duration) time.Time { return c.Now.Add(monotonic - c.Uptime) }

// thisBoot is nil until it has been read, so that a failure is not kept.
var thisBoot atomic.Pointer[journal.ID]

// BootID names this boot, as the journal does.
func BootID() (journal.ID, error) {
	if known := thisBoot.Load(); known != nil {
		return *known, nil
	}
	var boot journal.ID
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err == nil {
		_, err = hex.Decode(boot[:], bytes.ReplaceAll(bytes.TrimSpace(id), []byte("-"), nil))
	}
	if err != nil {
		return boot, fmt.Errorf("cannot tell which boot this is: %w", err)
	}
	thisBoot.Store(&boot)
	return boot, nil
}

// Period is how often the sources read an idle node.
const Period = 10 * time.Second

// SlowPeriod is for systemd's units and the mount table, which cost more to read. It is every third tick, with a margin for the timers.
const SlowPeriod = 3*Period - time.Second

// Rest waits for the next multiple of period, so that all the loops wake
// the process together. A signal on wake ends the wait early, though not before least.
func Rest(ctx context.Context, wake <-chan struct{}, least, period time.Duration) {
	began := time.Now()
	select {
	case <-ctx.Done():
	case <-time.After(period - ReadBootClock().Uptime%period):
	case <-wake:
	}
	if left := least - time.Since(began); left > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(left):
		}
	}
}
