package witness

import (
	"cmp"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const (
	// The pause after an outcome doubles from firstPause. A shared fault is asked about
	// more often, since it holds every action for as long as it is believed.
	firstPause         = time.Minute
	longestPause       = 30 * time.Minute
	longestSharedPause = 5 * time.Minute
	// hintedWithin spreads the askings that one request brings forward.
	hintedWithin = 10 * time.Second
	// leastWait is the wait for a slot in a small fleet.
	leastWait = 4 * time.Second
	// assumedSize is for a fleet whose size cannot be read, as when it has no DaemonSet.
	assumedSize = 500
)

// A schedule says when to ask next about one question.
type schedule struct {
	due time.Time
	// repeats counts the askings that have had the same outcome in a row.
	repeats int
	// hint is the time of the newest request that was taken for one, and hinted is when it makes this node ask.
	hint, hinted time.Time
}

// fleetWait is the mean pause at which a whole fleet that finds the slots taken makes about fleetReads requests a second.
func fleetWait(size int) time.Duration {
	const fleetReads, tryReads = 100, 4 // A try lists the slots, and reads three witnesses.
	return max(leastWait, time.Duration(cmp.Or(size, assumedSize)*tryReads)*time.Second/fleetReads)
}

// after puts the next asking off, following an outcome.
func (s *schedule) after(now time.Time, outcome evidence.ComparisonOutcome, changed bool) {
	if s.repeats++; changed {
		s.repeats = 0
	}
	limit := longestPause
	if outcome == evidence.SharedFault {
		limit = longestSharedPause
	}
	s.due = now.Add(remedy.Doubled(firstPause, s.repeats, limit))
}

// heed brings the next asking forward if another node asks for the same test, since the fault may have spread.
func (s *schedule) heed(t remedy.Tick, test evidence.Test) {
	for _, request := range t.Evidence.Canary.Requests {
		if request.Test != test || !request.Time.After(s.hint) {
			continue
		}
		s.hint = request.Time
		soon := remedy.Latest(t.Evidence.Now.Add(time.Duration(t.Chance*float64(hintedWithin))), s.hinted.Add(firstPause))
		if soon.Before(s.due) {
			s.due, s.hinted = soon, soon
		}
	}
}
