//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cpuSeconds reads a process's own clock, which is finer than its ticks.
func cpuSeconds(pid int) float64 {
	var spent unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &spent) // A process that has died shows as zero.
	return time.Duration(spent.Nano()).Seconds()
}

func statusMB(field string) func(pid int) float64 {
	return func(pid int) float64 {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, _ := strings.Cut(string(status), field+":")
		kB, _ := strconv.ParseFloat(strings.Fields(rest + " 0")[0], 64)
		return kB * 1024 / 1e6
	}
}

// spend runs a command that may exit 1, and returns the least CPU of three runs
// and its peak memory. The peak is polled, since the one that wait gives starts
// from this process's own.
func (b *bench) spend(ctx context.Context, program string, args ...string) (seconds, peakMB float64, err error) {
	for range 3 {
		cmd := exec.CommandContext(ctx, program, args...)
		process, err := b.Start(cmd)
		if err != nil {
			return 0, 0, err
		}
		for ; process.Running(); time.Sleep(5 * time.Millisecond) {
			peakMB = max(peakMB, statusMB("VmHWM")(process.PID()))
		}
		if code := cmd.ProcessState.ExitCode(); code != 0 && code != 1 {
			return 0, 0, fmt.Errorf("%s: %s\n%s", program, cmd.ProcessState, process.Log())
		}
		spent := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		seconds = min(cmp.Or(seconds, spent), spent)
	}
	return seconds, peakMB, nil
}
