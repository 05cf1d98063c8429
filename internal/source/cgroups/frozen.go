//go:build linux

package cgroups

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
)

// The kubelet asks the runtime for its containers every second, so a runtime that
// works uses some CPU in every second. containerd's shims share its cgroup, and use
// some even when it is frozen. So a dip in the total is only a reason to sample closely,
// and only a time with no CPU at all shows a freeze.
const (
	closePeriod = 500 * time.Millisecond
	stillAfter  = 1500 * time.Millisecond
	// closeFor ends the close samples, and the streak, when the runtime has not been still for so long.
	closeFor = 10 * time.Second
	// dip is the share of the usual rate of CPU below which close samples begin.
	dip = 0.6
)

// units says whose CPU time to sample.
type units struct {
	layout  cgroups.Layout
	kubelet evidence.Kubelet
	runtime evidence.Runtime
}

// Run samples the runtime's CPU time until ctx ends.
func (s *Source) Run(ctx context.Context) {
	var watch activity
	var run time.Time
	for ctx.Err() == nil {
		s.mu.Lock()
		u, before := s.units, s.frozen
		s.mu.Unlock()

		// The samples start afresh when the runtime restarts.
		if !u.runtime.Started.Equal(run) {
			watch, run = activity{}, u.runtime.Started
		}
		if now, ok := u.sample(); ok {
			watch.add(now, u.runtime.Unit)
		} else {
			watch = activity{}
		}
		s.mu.Lock()
		s.frozen = watch.frozen
		s.mu.Unlock()
		if !before.Since.Equal(watch.frozen.Since) {
			s.changed()
		}
		source.Rest(ctx, s.wake, 0, watch.period())
	}
}

// watch tells Run of the units, at once if the runtime's state or run has changed.
func (s *Source) watch(u units) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if was := s.units.runtime; u.runtime.State != was.State || !u.runtime.Started.Equal(was.Started) {
		source.Signal(s.wake)
	}
	s.units = u
}

func (u units) sample() (sample, bool) {
	running := u.kubelet.State == "active" && u.runtime.State == "active"
	if !running || u.kubelet.Cgroup == "" || u.runtime.Cgroup == "" {
		return sample{}, false
	}
	kubelet, kubeletCounted := u.layout.CPU(u.kubelet.Cgroup)
	runtime, runtimeCounted := u.layout.CPU(u.runtime.Cgroup)
	return sample{time.Now(), kubelet, runtime}, kubeletCounted && runtimeCounted
}

// A sample holds the CPU time that each has used.
type sample struct {
	at               time.Time
	kubelet, runtime time.Duration
}

// activity finds a frozen runtime in its samples.
type activity struct {
	last sample
	// rates are the runtime's shares of a CPU over the last minute in which it worked.
	rates []float64
	// closeSince is when the close samples began, or zero. lastStill is no earlier.
	closeSince, lastStill time.Time
	lastMoved             time.Time
	frozen                evidence.Streak
}

func (a *activity) period() time.Duration {
	if a.closeSince.IsZero() {
		return source.Period
	}
	return closePeriod
}

func (a *activity) add(now sample, unit string) {
	last := a.last
	a.last = now
	kubeletRan, runtimeRan := now.kubelet != last.kubelet, now.runtime != last.runtime
	if runtimeRan {
		a.lastMoved = now.at
	}
	switch {
	// After the agent's own start, or a pause of the machine, nothing is known.
	case now.at.Sub(last.at) > a.period()+closeFor:
		*a = activity{last: now, closeSince: now.at, lastStill: now.at, lastMoved: now.at}
	case a.closeSince.IsZero():
		rate := float64(now.runtime-last.runtime) / float64(now.at.Sub(last.at))
		if kubeletRan && rate <= dip*median(a.rates) {
			a.closeSince, a.lastStill = now.at, now.at
		}
		a.rates = append(a.rates[max(0, len(a.rates)-5):], rate)
	case kubeletRan && now.at.Sub(a.lastMoved) >= stillAfter:
		a.lastStill = now.at
		a.frozen.Extend(a.closeSince, unit+" has stopped using CPU, though the kubelet keeps asking it for its containers")
	// CRI-O's cgroup holds no shims, so any CPU time there is its own.
	case now.at.Sub(a.lastStill) >= closeFor, runtimeRan && unit == "crio.service":
		a.closeSince, a.frozen = time.Time{}, evidence.Streak{}
	}
}

// median is huge with no rates, so that any rate is a dip.
func median(rates []float64) float64 {
	if len(rates) == 0 {
		return math.MaxFloat64
	}
	return slices.Sorted(slices.Values(rates))[(len(rates)-1)/2]
}
