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
	// ErrNoCgroup means that systemd started a slice, but made no cgroup for
	// it. systemd calls that a success.
	ErrNoCgroup = errors.New("systemd started the slice, but its cgroup did not appear")
	// ErrJobFailed means that a job ended with a result other than "done".
	ErrJobFailed = errors.New("the job did not succeed")
)

// makeSlice starts a slice and checks its cgroup. An empty slice stays until it
// is stopped, so it is told to stop itself at once, and inotify sees its cgroup
// come and go. Without inotify it is held while it is checked, and only sweep
// can remove it if the caller dies just then.
func makeSlice(cgroupDir string) request {
	return func(ctx context.Context, conn *connection) error {
		if _, err := os.Stat(filepath.Join(cgroupDir, "cgroup.procs")); err != nil {
			return fmt.Errorf("cannot see systemd's cgroups: %w", err)
		}
		err := makeFleetingSlice(ctx, conn, cgroupDir)
		if errors.Is(err, errNoWatch) || unknownProperty(err, stopWhenUnneeded) {
			return makeHeldSlice(ctx, conn, cgroupDir)
		}
		return err
	}
}

const stopWhenUnneeded = "StopWhenUnneeded" // Old systemds do not take it over D-Bus.

var errNoWatch = errors.New("inotify is not to be had")

func makeFleetingSlice(ctx context.Context, conn *connection, cgroupDir string) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return errNoWatch
	}
	defer watcher.Close()
	if watcher.Add(cgroupDir) != nil {
		return errNoWatch
	}
	name := probeName("slice", time.Now())
	if err := conn.startSlice(ctx, name, enable(stopWhenUnneeded)); err != nil {
		return err
	}
	// The kernel queued the event before the job ended; this waits only for
	// the watcher's goroutine.
	for patience := time.After(time.Second); ; {
		select {
		case event := <-watcher.Events:
			if filepath.Base(event.Name) == name {
				return nil
			}
		case <-watcher.Errors:
			return errNoWatch
		case <-patience:
			return ErrNoCgroup
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func makeHeldSlice(ctx context.Context, conn *connection, cgroupDir string) error {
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

// sweep stops the held slices of probes that died. It spares young ones, which
// may belong to a probe that is running now.
func sweep(ctx context.Context, conn *connection) error {
	var units []sdbus.UnitStatus
	err := conn.manager().CallWithContext(ctx, managerInterface+".ListUnitsByPatterns", 0, []string{"active"}, []string{probePrefix + "*.slice"}).Store(&units)
	if errorName(err) == errUnknownMethod {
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
	born, err := strconv.ParseInt(stamp, 10, 64)
	return ours && err == nil && strings.HasSuffix(unit, ".slice") && now.Sub(time.Unix(born, 0)).Abs() > time.Minute
}
