package edits

import (
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
)

// startUp is how long a wrapper script gets to write the files that its program then reads.
const startUp = 2 * time.Second

// A Run says when a service started. Files are dated by the wall clock, which may have stepped since.
type Run struct {
	// Started is what the wall clock read then, and Now what it reads now.
	Started, Now time.Time
	// Age is on the monotonic clock.
	Age time.Duration
	// Steady is how long after the start the wall clock is known not to have stepped.
	Steady time.Duration
}

// SetBack is how far the wall clock has gone back since the start.
func (r Run) SetBack() time.Duration { return r.Started.Add(r.Age).Sub(r.Now) }

// Saw notes what the wall clock read at some age of the run, as a line in the journal shows.
func (r *Run) Saw(wall time.Time, age time.Duration) {
	if wall.Sub(r.Started.Add(age)).Abs() < time.Second {
		r.Steady = max(r.Steady, age)
	}
}

// mayInclude reports whether a file of that date may have been changed during the run.
func (r Run) mayInclude(date time.Time) bool {
	if date.After(r.Started.Add(startUp)) {
		return true
	}
	// After the clock was set back, it dated files from the moment of that step until now.
	return date.After(r.Now.Add(max(r.Steady, startUp)-r.Age)) && !date.After(r.Now.Add(time.Minute))
}

// judge returns an edit if a file of that date was changed during the run, and another error if that cannot be told.
func (r Run) judge(file string, date time.Time, what string) error {
	switch {
	case !r.mayInclude(date):
		return nil
	case !date.After(r.Started.Add(startUp)):
		return fmt.Errorf("the clock was set back by %s, so %s may be older or newer than the start", text.Age(r.SetBack()), file)
	case date.After(r.Now.Add(time.Minute + max(r.SetBack(), 0))):
		return fmt.Errorf("%s is dated in the future, until someone runs 'touch' on it", file)
	}
	return &edit{file + " " + what}
}
