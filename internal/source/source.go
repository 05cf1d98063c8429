//go:build linux

// Package source holds what the sources of evidence share. Each source has a folder
// below this one, but for the pods, which come from kube/watch. A source only reads, holds no threshold of a problem,
// and fails alone.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Source supplies one part of the evidence.
type Source interface {
	// Run does the source's background work until ctx ends.
	Run(ctx context.Context)
	// Ready reports whether the source has had its first answer, good or bad.
	Ready() bool
	// Fill sets the source's part of e as Known, or as Unreadable with the cause
	// and the fix. It may use the parts that earlier sources have set. It returns
	// even if the host hangs, and is not for concurrent use.
	Fill(e *evidence.Evidence)
}

// Signal sends on a channel of size one, unless a signal waits there already.
func Signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Unreadable formats why a source cannot be read, and how to fix that.
func Unreadable(reason evidence.Reason, format string, args ...any) *evidence.Unreadable {
	return &evidence.Unreadable{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// A Guard runs reads that may hang in the kernel, where nothing can cancel them.
// The zero value is ready.
type Guard[T any] struct{ running chan T }

// Do returns what read returns, or false if that takes two seconds. Until such a
// read ends, Do returns false at once and starts no other.
func (g *Guard[T]) Do(read func() T) (result T, ok bool) {
	if g.running != nil && len(g.running) == 0 {
		return result, false
	}
	running := make(chan T, 1)
	go func() { running <- read() }()
	select {
	case result = <-running:
		g.running = nil
		return result, true
	case <-time.After(2 * time.Second):
		g.running = running
		return result, false
	}
}

// CgroupsUnreadable explains an error in reading the host's cgroups.
func CgroupsUnreadable(err error) *evidence.Unreadable {
	if errors.Is(err, fs.ErrPermission) {
		return Unreadable(evidence.CgroupsUnreadable, "Run the agent as uid 0, and let SELinux or AppArmor allow it the host's cgroups: %v", err)
	}
	return Unreadable(evidence.CgroupsUnreadable, "Mount the host's /sys/fs/cgroup under --host-root: %v", err)
}

// NearlyAll reports whether a count of processes is at its limit. Some end at any moment, so it is seldom exactly there.
func NearlyAll(used, most int) bool { return used >= most-most/100 }
