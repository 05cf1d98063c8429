// Package host is the real node as a restart sees it: systemd, the journal and the pod cgroups.
package host

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// maxLogBytes is how much of a unit's log is saved before a restart.
const maxLogBytes = 1 << 20

// A Host implements restart.Host.
type Host struct{ options source.Options }

// New returns a Host that holds nothing open.
func New(options source.Options) *Host {
	return &Host{options: options.Resolved()}
}

func (h *Host) systemd(timeout time.Duration) *systemd.Client {
	return systemd.New(systemd.Options{HostRoot: h.options.HostRoot, Timeout: timeout})
}

// Now returns the present moment.
func (h *Host) Now() restart.Moment {
	clock := source.ReadBootClock()
	moment := restart.Moment{Time: clock.Now.Round(0), Uptime: clock.Uptime}
	if boot, err := source.BootID(); err == nil {
		moment.Boot = hex.EncodeToString(boot[:])
	}
	return moment
}

// Restart restarts a running unit, and waits for as long as systemd would.
func (h *Host) Restart(ctx context.Context, unit string) error {
	client := h.systemd(3 * time.Minute)
	defer client.Close()
	// systemd would report success for a unit that is stopped, and do nothing.
	if _, err := activeService(ctx, client, unit); err != nil {
		return err
	}
	return client.TryRestart(ctx, unit)
}

// activeService fails with systemd.ErrNotSent unless the unit is active.
func activeService(ctx context.Context, client *systemd.Client, unit string) (systemd.Service, error) {
	service, err := client.Service(ctx, unit)
	switch {
	case err != nil:
		return service, fmt.Errorf("%w: %w", systemd.ErrNotSent, err)
	case service.State != "active":
		return service, fmt.Errorf("%w: %s is %s", systemd.ErrNotSent, unit, service.State)
	}
	return service, nil
}

// BusyPods returns the UIDs of the pod cgroups that hold more than a pause process.
func (h *Host) BusyPods() (uids []string) {
	layout, _ := cgroups.Detect(h.options.Cgroups) // An empty layout has no pods.
	for _, pod := range layout.Pods() {
		if tasks, _ := layout.Tasks(pod.Path); tasks > 1 {
			uids = append(uids, pod.UID)
		}
	}
	return uids
}

// RecentLog returns the end of what this run of the unit has logged. What
// cannot be read is left out: it is no reason to leave a node broken.
func (h *Host) RecentLog(ctx context.Context, unit restart.Unit) (lines []string) {
	program := "kubelet"
	if unit.Runtime {
		program = strings.TrimSuffix(unit.Name, ".service")
	} else if h.options.KubeletLog != "" {
		return fileTail(filepath.Join(h.options.HostRoot, h.options.KubeletLog))
	}
	size := 0
	h.readJournal(ctx, unit.Name, min(time.Since(unit.Started), 30*time.Minute), func(e journal.Entry) {
		line := fmt.Sprintf("%s %s %s[%s]: %s", e.Realtime.UTC().Format("2006-01-02T15:04:05.000000Z07:00"), e.Host, program, e.PID, e.Message)
		lines = append(lines, line)
		size += len(line) + 1
		for size > maxLogBytes {
			size -= len(lines[0]) + 1
			lines = lines[1:]
		}
	})
	return lines
}

// readJournal gives what the unit has logged in the last stretch of time.
func (h *Host) readJournal(ctx context.Context, unit string, last time.Duration, take func(journal.Entry)) {
	boot, _ := source.BootID()
	follower := journal.Follow(journal.Options{
		HostRoot: h.options.HostRoot, Boot: boot, Backlog: source.JournalBacklog,
		Since:   source.ReadBootClock().Uptime - last,
		Matches: []journal.Match{{Field: "_SYSTEMD_UNIT", Values: []string{unit}}},
	})
	defer follower.Close()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = follower.Poll(ctx, take)
}

func fileTail(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-maxLogBytes, io.SeekEnd) // A short file is read whole.
	content, _ := io.ReadAll(io.LimitReader(file, maxLogBytes))
	return strings.Split(string(content), "\n")
}
