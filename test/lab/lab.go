//go:build linux

// Package lab runs the real programs that nodeagent depends on: systemd, D-Bus
// and journald in namespaces, a Kubernetes control plane, and nodes in QEMU.
// Nothing that it starts has a route off the machine.
package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed reaper.sh
var reaperScript string

// A Lab owns everything started through it, until Close.
type Lab struct {
	progress io.Writer
	cache    string
	scratch  string
	cgroup   string
	net      *network

	mu       sync.Mutex
	cleanups []func()
	savers   []saver
}

// Open prepares an empty lab. Slow steps are announced on progress.
func Open(progress io.Writer) (*Lab, error) {
	if os.Geteuid() != 0 {
		return nil, errNeedRoot
	}
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	unified, err := unifiedMount()
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(cache, "run-")
	if err != nil {
		return nil, err
	}
	l := &Lab{
		progress: progress, cache: cache, scratch: scratch,
		cgroup: filepath.Join(unified, "nodeagent-lab-"+filepath.Base(scratch)),
	}
	if err := l.startReaper(); err != nil {
		return nil, errors.Join(err, os.Remove(scratch))
	}
	if l.net, err = newNetwork(); err != nil {
		l.Close()
		return nil, err
	}
	l.onClose(l.net.close)
	return l, nil
}

// Close ends the lab's processes and removes its files, but for the cache.
func (l *Lab) Close() {
	l.mu.Lock()
	cleanups := l.cleanups
	l.cleanups = nil
	l.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

func (l *Lab) onClose(cleanup func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups = append(l.cleanups, cleanup)
}

// startReaper leaves the removal of files and cgroups to a process that
// outlives this one, so that it also happens after Ctrl-C, a panic or a kill.
func (l *Lab) startReaper() error {
	reaper := exec.Command("sh", "-c", reaperScript, "reaper", l.scratch, l.cgroup) //nolint:noctx // It must outlive every context.
	reaper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := reaper.StdinPipe()
	if err != nil {
		return err
	}
	if err := reaper.Start(); err != nil {
		return err
	}
	l.onClose(func() {
		_ = lifeline.Close()
		_ = reaper.Wait()
	})
	return nil
}

// TempDir makes a folder that goes away with the lab.
func (l *Lab) TempDir(prefix string) (string, error) {
	return os.MkdirTemp(l.scratch, prefix+"-")
}

// step announces slow work. Call the result when the work ends.
func (l *Lab) step(what string) (done func()) {
	start := time.Now()
	_, _ = fmt.Fprintf(l.progress, "lab: %s\n", what)
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(20 * time.Second):
				_, _ = fmt.Fprintf(l.progress, "lab:   still %s (%s)\n", what, time.Since(start).Round(time.Second))
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}

func unifiedMount() (string, error) {
	for _, dir := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return dir, nil
		}
	}
	return "", &MissingError{Advice: "the lab needs cgroup2 at /sys/fs/cgroup or /sys/fs/cgroup/unified: boot in unified or hybrid mode"}
}

// Await retries check until it passes, and otherwise returns its last error.
func Await(ctx context.Context, limit time.Duration, what string, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", limit, what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(pause):
		}
	}
}
