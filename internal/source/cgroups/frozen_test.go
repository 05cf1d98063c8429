//go:build linux

package cgroups

import (
	"testing"
	"time"
)

// A load gives the CPU time used in a tenth of a second.
type load func(at time.Duration) time.Duration

// every uses cost once in each period.
func every(period, cost time.Duration) load {
	return func(at time.Duration) time.Duration {
		if at%period == 0 {
			return cost
		}
		return 0
	}
}

// between is one load from 103 s to 300 s, and another before and after.
func between(inside, outside load) load {
	return func(at time.Duration) time.Duration {
		if at >= 103*time.Second && at < 300*time.Second {
			return inside(at)
		}
		return outside(at)
	}
}

func TestFrozen(t *testing.T) {
	const containerd, crio, ms = "containerd.service", "crio.service", time.Millisecond
	none, polled, working := every(time.Second, 0), every(time.Second, 80*ms), every(100*ms, 15*ms)
	shims := every(4*time.Second, 80*ms)
	for name, test := range map[string]struct {
		unit             string
		kubelet, runtime load
		frozen           bool
	}{
		"healthy":                      {containerd, working, polled, false},
		"far less work":                {containerd, working, between(every(time.Second, ms), polled), false},
		"frozen":                       {containerd, working, between(none, polled), true},
		"frozen, with shims that tick": {containerd, working, between(shims, polled), true},
		"frozen CRI-O":                 {crio, working, between(none, polled), true},
		"CRI-O that is seldom asked":   {crio, working, between(every(5*time.Second, ms), polled), false},
		"frozen kubelet":               {crio, between(none, working), between(none, polled), false},
		"paused machine":               {containerd, between(none, working), between(none, polled), false},
	} {
		var a activity
		var now sample
		var due, found, ended time.Duration
		began := time.Now()
		for at := time.Duration(0); at < 400*time.Second; at += 100 * ms {
			now = sample{began.Add(at), now.kubelet + test.kubelet(at), now.runtime + test.runtime(at)}
			if at < due {
				continue
			}
			a.add(now, test.unit)
			due = at + a.period()
			if a.frozen.Ticks > 0 && now.at.Sub(a.frozen.Since) >= 30*time.Second {
				if ended = at; found == 0 {
					found = at
				}
			}
		}
		inTime := found > 133*time.Second && found < 153*time.Second && ended > 295*time.Second && ended < 311*time.Second
		if test.frozen && !inTime || !test.frozen && found != 0 {
			t.Errorf("%s: the streak was 30 s old from %s to %s", name, found, ended)
		}
		if a.period() == closePeriod {
			t.Errorf("%s: it still samples closely at the end", name)
		}
	}
}
