package remedy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// A Retry spaces out one kind of request. The zero Retry is due.
type Retry struct {
	next time.Time
	// Failures counts the calls of BackOff.
	Failures int
}

// Due reports whether the request may be made.
func (r *Retry) Due(now time.Time) bool { return !now.Before(r.next) }

// Wait puts the next request off by d.
func (r *Retry) Wait(now time.Time, d time.Duration) { r.next = now.Add(d) }

// BackOff waits for first, and then twice as long at each call, up to limit. Jitter adds that share of the wait.
// It is an argument, and not wait.Backoff's own, so that Reconcile stays pure.
func (r *Retry) BackOff(now time.Time, first, limit time.Duration, jitter float64) {
	d := Doubled(first, r.Failures, limit)
	r.Failures++
	r.Wait(now, d+time.Duration(jitter*float64(d)))
}

// Doubled returns d after so many doublings, but no more than limit.
func Doubled(d time.Duration, times int, limit time.Duration) time.Duration {
	backoff := wait.Backoff{Duration: d, Factor: 2, Steps: times, Cap: limit}
	for backoff.Steps > 0 {
		backoff.Step()
	}
	return min(backoff.Duration, limit)
}

// Latest returns the latest of the times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
