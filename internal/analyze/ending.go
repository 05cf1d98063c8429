package analyze

import (
	"fmt"
	"slices"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/logformat"
)

// joinEndings keeps an ending only if it comes after the lines of both. joined already spans them, and aligned is other's span on its clock.
func joinEndings(joined, other Finding, aligned span) engine.Ending {
	if !other.ending.By.IsZero() {
		other.ending.By = aligned.last.Time.Add(other.ending.By.Sub(other.span.last.Time))
	}
	for _, ending := range []engine.Ending{joined.ending, other.ending} {
		if ending.By.After(joined.span.last.Time) {
			return ending
		}
	}
	return engine.Ending{}
}

// withEnding tells of the finding's end, once nothing more can be joined to it.
func (f Finding) withEnding() Finding {
	if !f.ending.By.IsZero() {
		f.Ended, f.EndedBy, f.Message = true, logformat.Moment{Time: f.ending.By, Dated: f.span.last.Dated}.String(), f.ending.Message
	}
	return f
}

// describeEnd gives the clause that follows the time of some findings. They have ended only if each has.
func describeEnd(findings ...Finding) string {
	if slices.ContainsFunc(findings, func(f Finding) bool { return !f.Ended }) {
		return ", not seen to end"
	}
	return ", ended by " + slices.MaxFunc(findings, func(a, b Finding) int { return a.ending.By.Compare(b.ending.By) }).EndedBy
}

// countEnded gives the summary's second sentence, without its full stop. It is empty if no problem has ended.
func countEnded(findings []Finding) string {
	ended := 0
	for _, f := range findings {
		if f.Ended {
			ended++
		}
	}
	switch {
	case ended == 0:
		return ""
	case len(findings) == 1:
		return ". It has ended"
	case ended == len(findings):
		return ". All have ended"
	case ended == 1:
		return ". 1 of them has ended"
	}
	return fmt.Sprintf(". %d of them have ended", ended)
}
