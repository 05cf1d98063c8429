package edits

import (
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
)

// startupGrace is how long after the start a change is ignored, because a wrapper script may write the files
// that the daemon then reads.
const startupGrace = 2 * time.Second

// A Run says when a service started. File times come from the wall clock, which may have stepped since.
type Run struct {
	// Started and Now are the wall clock's readings at the start and now.
	Started, Now time.Time
	// Age is the time since the start, on the monotonic clock.
	Age time.Duration
	// Steady is how long after the start the wall clock is known not to have stepped.
	Steady time.Duration
}

// SetBack is how far the wall clock has gone back since the start.
func (r Run) SetBack() time.Duration { return r.Started.Add(r.Age).Sub(r.Now) }

// Saw records that the wall clock read wall when the run was age old, as a journal entry shows. If the two
// agree, the clock had not been stepped by then.
func (r *Run) Saw(wall time.Time, age time.Duration) {
	if wall.Sub(r.Started.Add(age)).Abs() < time.Second {
		r.Steady = max(r.Steady, age)
	}
}

// mayInclude reports whether a file with that timestamp may have been changed during the run.
func (r Run) mayInclude(timestamp time.Time) bool {
	if timestamp.After(r.Started.Add(startupGrace)) {
		return true
	}
	// If the clock was set back, a file that changed after the step can look older than the start. Its timestamp
	// is then between the earliest possible time of the step and now.
	return timestamp.After(r.Now.Add(max(r.Steady, startupGrace)-r.Age)) && !timestamp.After(r.Now.Add(time.Minute))
}

// checkTime returns an editError if a file with that timestamp was changed during the run, nil if it was not,
// and another error if the timestamp cannot tell.
func (r Run) checkTime(file string, timestamp time.Time, what string) error {
	switch {
	case !r.mayInclude(timestamp):
		return nil
	case !timestamp.After(r.Started.Add(startupGrace)):
		return fmt.Errorf("the clock was set back by %s, so %s may be older or newer than the start", text.Age(r.SetBack()), file)
	case timestamp.After(r.Now.Add(time.Minute + max(r.SetBack(), 0))):
		return fmt.Errorf("%s is dated in the future (run 'touch' on it)", file)
	}
	return &editError{file + " " + what}
}
