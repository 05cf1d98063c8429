package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/fsnotify/fsnotify"
	"github.com/godbus/dbus/v5"
)

var (
	// ErrNoCgroup means that systemd started a slice but did not create its cgroup. systemd itself reports that as
	// a success.
	ErrNoCgroup = errors.New("systemd started the slice, but its cgroup did not appear")
	// ErrJobFailed means that a job ended with a result other than "done".
	ErrJobFailed = errors.New("the job did not succeed")
)

// makeSlice starts a slice and checks that its cgroup appears. An empty slice would stay until it is stopped,
// so the slice is told to stop itself at once, and inotify catches its cgroup. Where that is not possible, the
// slice is started, checked and stopped. If the caller dies in between, stopAbandonedSlices removes it later.
func makeSlice(cgroupDir string) request {
	return func(ctx context.Context, conn *connection) error {
		if _, err := os.Stat(filepath.Join(cgroupDir, "cgroup.procs")); err != nil {
			return fmt.Errorf("cannot see systemd's cgroups: %w", err)
		}
		err := makeSelfStoppingSlice(ctx, conn, cgroupDir)
		if errors.Is(err, errNoInotify) || unknownProperty(err, stopWhenUnneeded) {
			return makeAndStopSlice(ctx, conn, cgroupDir)
		}
		return err
	}
}

const stopWhenUnneeded = "StopWhenUnneeded" // Old versions of systemd do not accept it over D-Bus.

var errNoInotify = errors.New("inotify is not available")

func makeSelfStoppingSlice(ctx context.Context, conn *connection, cgroupDir string) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return errNoInotify
	}
	defer watcher.Close()
	if watcher.Add(cgroupDir) != nil {
		return errNoInotify
	}
	name := probeName("slice", time.Now())
	if err := conn.startSlice(ctx, name, enable(stopWhenUnneeded)); err != nil {
		return err
	}
	// The kernel queued the event before the job ended; this waits only for
	// the watcher's goroutine.
	for timeout := time.After(time.Second); ; {
		select {
		case event := <-watcher.Events:
			if filepath.Base(event.Name) == name {
				return nil
			}
		case <-watcher.Errors:
			return errNoInotify
		case <-timeout:
			return ErrNoCgroup
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func makeAndStopSlice(ctx context.Context, conn *connection, cgroupDir string) error {
	name := probeName("slice", time.Now())
	if err := conn.startSlice(ctx, name); err != nil {
		return err
	}
	_, statErr := os.Stat(filepath.Join(cgroupDir, name))
	if err := conn.stop(ctx, name); err != nil {
		return err
	}
	if errors.Is(statErr, os.ErrNotExist) {
		return ErrNoCgroup
	}
	return statErr
}

func (c *connection) startSlice(ctx context.Context, name string, properties ...sdbus.Property) error {
	properties = append(properties, sdbus.PropDescription("nodeagent probe"))
	result, err := c.awaitJob(ctx, name, func() *dbus.Call { return c.startTransient(ctx, name, properties...) })
	if err == nil && result != "done" {
		return fmt.Errorf("starting %s: %w: %s", name, ErrJobFailed, result)
	}
	return err
}

func (c *connection) stop(ctx context.Context, name string) error {
	_, err := c.awaitJob(ctx, name, func() *dbus.Call {
		return c.manager().CallWithContext(ctx, managerInterface+".StopUnit", 0, name, "replace")
	})
	return err
}

// stopAbandonedSlices stops the slices left by probes that died in makeAndStopSlice. It skips recent ones,
// which may belong to a probe that is still running.
func stopAbandonedSlices(ctx context.Context, conn *connection) error {
	units, err := conn.listActive(ctx, probePrefix+"*.slice")
	if errorName(err) == errUnknownMethod { // systemd is older than 230.
		err = conn.manager().CallWithContext(ctx, managerInterface+".ListUnits", 0).Store(&units)
	}
	for _, unit := range units {
		if abandoned(unit.Name, time.Now()) {
			err = errors.Join(err, conn.stop(ctx, unit.Name))
		}
	}
	return err
}

func abandoned(unit string, now time.Time) bool {
	rest, ours := strings.CutPrefix(unit, probePrefix)
	stamp, _, _ := strings.Cut(rest, "_")
	created, err := strconv.ParseInt(stamp, 10, 64)
	return ours && err == nil && strings.HasSuffix(unit, ".slice") && now.Sub(time.Unix(created, 0)).Abs() > time.Minute
}
