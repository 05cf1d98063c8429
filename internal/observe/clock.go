//go:build linux

package observe

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeagent/nodeagent/internal/journal"
)

// A bootClock turns systemd's monotonic times into Go's. The results keep Go's
// own monotonic reading, so a step of the wall clock does not move them.
type bootClock struct {
	now    time.Time
	uptime time.Duration
}

func readBootClock() bootClock {
	var spec unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &spec) // It fails only for an unknown clock.
	return bootClock{time.Now(), time.Duration(spec.Nano())}
}

func (c bootClock) at(monotonic time.Duration) time.Time { return c.now.Add(monotonic - c.uptime) }

func bootID() (boot journal.ID, err error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err == nil {
		_, err = hex.Decode(boot[:], bytes.ReplaceAll(bytes.TrimSpace(id), []byte("-"), nil))
	}
	if err != nil {
		return boot, fmt.Errorf("cannot tell which boot this is: %w", err)
	}
	return boot, nil
}
