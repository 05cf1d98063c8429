//go:build linux

// Package systemd is the source for systemd, its bus, and the units of the
// kubelet and the runtime.
package systemd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

const (
	// troubledPeriod is the pause while systemd is silent or the kubelet is down.
	troubledPeriod = 2 * time.Second
	// staleAfter is longer than a poll can take when each question times out.
	staleAfter = 2 * time.Minute
)

// A Source fills Evidence.Systemd, Kubelet and Runtime.
type Source struct {
	options      source.Options
	changed      func()
	onProbe      func(systemd.Report)
	bus, private *systemd.Client
	wake         chan struct{}
	suspected    atomic.Bool

	// Only Run's goroutine uses these.
	probed          time.Time
	probeUnreadable *evidence.Unreadable
	unitsRead       time.Time
	invocations     [2]string
	busRun          string

	mu   sync.Mutex
	last facts
}

type facts struct {
	evidence.Systemd
	kubelet evidence.Kubelet
	runtime evidence.Runtime
}

// New returns a Source that calls changed when the next tick should come early, and
// onProbe after each probe. Neither may block.
func New(options source.Options, changed func(), onProbe func(systemd.Report)) *Source {
	return &Source{
		options: options, changed: changed, onProbe: onProbe, wake: make(chan struct{}, 1),
		bus:     systemd.New(systemd.Options{HostRoot: options.HostRoot}),
		private: systemd.New(systemd.Options{HostRoot: options.HostRoot, Socket: systemd.PrivateSocket, Timeout: 3 * time.Second}),
	}
}

func (s *Source) facts() facts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// Ready reports whether systemd has been asked.
func (s *Source) Ready() bool { return s.facts().Known }

// Fill sets what the last poll found.
func (s *Source) Fill(e *evidence.Evidence) {
	f := s.facts()
	e.Systemd, e.Kubelet, e.Runtime = f.Systemd, f.kubelet, f.runtime
	if !f.Known {
		e.Systemd.Unreadable = source.Unreadable(evidence.SystemdUnreachable, "systemd has not answered yet")
	} else if time.Since(f.Asked) > staleAfter {
		e.Systemd.Unreadable = source.Unreadable(evidence.SystemdUnreachable, "Probing systemd hangs. See the kernel's log")
		e.Kubelet.State, e.Runtime.State = "", ""
	}
}

// Wake brings the next poll forward.
func (s *Source) Wake() { source.Signal(s.wake) }

// Suspect brings the next probe forward.
func (s *Source) Suspect() {
	if !s.suspected.Swap(true) {
		s.Wake()
	}
}

// Run asks systemd until ctx ends.
func (s *Source) Run(ctx context.Context) {
	defer s.bus.Close()
	for {
		before := s.facts()
		now := before
		s.poll(ctx, &now)
		if ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		s.last = now
		s.mu.Unlock()

		kubeletDown := now.kubelet.State != "active" && now.kubelet.State != ""
		troubled := now.Silent.Ticks > 0 || kubeletDown
		if troubled || now.differs(before) {
			s.changed()
		}
		pause := source.Period
		if troubled {
			pause = troubledPeriod
		}
		source.Rest(ctx, s.wake, time.Second, pause)
	}
}

// differs ignores the fields that change at every poll on a healthy node.
func (f facts) differs(other facts) bool {
	f.Asked, f.Units, f.Jobs = other.Asked, other.Units, other.Jobs
	return f != other
}

// poll reads a few properties, and logs nothing on the host unless a probe is due.
func (s *Source) poll(ctx context.Context, f *facts) {
	f.Known, f.Asked, f.AnswersPrivately = true, time.Now(), false
	s.noteBusRun(f)
	manager, err := s.bus.Manager(ctx)
	if err == nil {
		f.Answered, f.OverBus = true, manager.Socket == systemd.SystemBus
		f.Version, f.Units, f.Jobs = manager.Version, manager.Units, manager.Jobs
		err = s.readUnits(ctx, s.bus, f)
	}
	if err == nil {
		f.Silent = evidence.Streak{}
		if s.probeDue(f) {
			s.probe(ctx, f)
		}
		f.Unreadable = s.probeUnreadable
		return
	}

	f.kubelet.State, f.runtime.State = "", ""
	f.Unreadable = s.unreachable(err)
	refusedAUnit := errors.Is(err, errUnit) && !errors.Is(err, systemd.ErrTimeout)
	if f.Unreadable == nil && refusedAUnit {
		f.Unreadable = source.Unreadable(evidence.SystemdUnreachable, "%v. Try 'systemctl status' for that unit on the node", err)
	}
	if f.Unreadable != nil {
		f.Systemd = evidence.Systemd{Known: true, Asked: f.Asked, BusRestarted: f.BusRestarted, Unreadable: f.Unreadable}
		return
	}
	f.Silent.Extend(f.Asked, "systemd: "+err.Error())
	s.probed = time.Time{}
	if _, err := s.private.Manager(ctx); err == nil {
		f.AnswersPrivately = s.readUnits(ctx, s.private, f) == nil
	}
}

// unreachable tells a systemd that cannot be seen from one that does not answer.
func (s *Source) unreachable(err error) *evidence.Unreadable {
	_, noPrivateSocket := os.Stat(filepath.Join(s.options.HostRoot, string(systemd.PrivateSocket)))
	switch {
	case errors.Is(err, systemd.ErrDenied):
		return source.Unreadable(evidence.SystemdUnreachable, "Run the agent as uid 0, and let SELinux or AppArmor allow it D-Bus: %v", err)
	case errors.Is(err, systemd.ErrNoSocket) && noPrivateSocket != nil:
		return source.Unreadable(evidence.SystemdUnreachable, "Mount the host's /run/dbus and /run/systemd under --host-root: %v", err)
	default:
		return nil
	}
}
