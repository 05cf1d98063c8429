//go:build linux

package main

import (
	"context"
	"errors"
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

// uncache has a program read from the disk, as after a boot. One that was just written is
// cached in large pieces, which the kernel maps whole, and so shows a third more memory.
func uncache(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// A cost is what one run of a command took. Its times are in seconds.
type cost struct{ cpu, wall, peakMB float64 }

// spend runs a command that may exit 1. The peak is polled, since the one that
// wait gives starts from this process's own.
func (b *bench) spend(ctx context.Context, program string, args ...string) (c cost, err error) {
	cmd, began := exec.CommandContext(ctx, program, args...), time.Now()
	process, err := b.Start(cmd)
	if err != nil {
		return c, err
	}
	for ; process.Running(); time.Sleep(5 * time.Millisecond) {
		c.peakMB = max(c.peakMB, statusMB("VmHWM")(process.PID()))
	}
	c.wall, c.cpu = time.Since(began).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	if code := cmd.ProcessState.ExitCode(); code != 0 && code != 1 {
		return c, fmt.Errorf("%s: %s\n%s", program, cmd.ProcessState, process.Log())
	}
	return c, nil
}
