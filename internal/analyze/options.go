package analyze

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/objects"
)

// Options narrow an analysis to some nodes, and to a time.
type Options struct {
	Nodes        []string
	Since, Until Bound
}

// picks takes a host's short name for its long one, and the other way round.
func (o Options) picks(node string) bool {
	return len(o.Nodes) == 0 || slices.ContainsFunc(o.Nodes, func(wanted string) bool {
		a, b := strings.ToLower(wanted), strings.ToLower(node)
		return a == b || a == shortName(b) || shortName(a) == b
	})
}

// covers keeps what has no time, since nothing shows that it is outside.
func (o Options) covers(at logformat.Moment) bool {
	early := o.Since.text != "" && o.Since.compare(at) > 0
	late := o.Until.text != "" && o.Until.compare(at) < 0
	return at.Time.IsZero() || !early && !late
}

func (o Options) hasBounds() bool { return o.Since.text != "" || o.Until.text != "" }

// Validate refuses a span that ends before it begins.
func (o Options) Validate() error {
	until := logformat.Moment{Time: o.Until.time, Dated: o.Until.time.Year() != 0}
	if o.Since.text != "" && o.Until.text != "" && o.Since.compare(until) > 0 {
		return errors.New("--since is after --until: swap them")
	}
	return nil
}

// A Bound is the value of --since or --until.
type Bound struct {
	text string
	// time is in the year 0 if none was given.
	time  time.Time
	zoned bool
}

// String gives the bound as it was written.
func (b *Bound) String() string { return b.text }

// Type names the flag's value in the help.
func (b *Bound) Type() string { return "time" }

// Set reads a time as a report prints it, a date, or an age.
func (b *Bound) Set(value string) error {
	if age := objects.ParseAge(value); age > 0 {
		*b = Bound{value, time.Now().Add(-age).Truncate(time.Second), true}
		return nil
	}
	layouts := []string{
		"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly, time.Stamp, "Jan _2 15:04",
	}
	for _, layout := range layouts {
		for _, zone := range []string{"", "Z07:00", "Z0700"} {
			if at, err := time.Parse(layout+zone, value); err == nil {
				*b = Bound{value, at.Truncate(time.Second), zone != ""}
				return nil
			}
		}
	}
	return errors.New("write it as 2026-01-02T15:04:05Z, '2026-01-02 15:04', 'Jan 02 15:04' or an age such as 2h")
}

// compare orders the bound and a line's time, to the second. Where either lacks
// a zone it goes by the clocks as written, and where either lacks a year, by the nearest.
func (b *Bound) compare(at logformat.Moment) int {
	bound, line := b.time, at.Time.Truncate(time.Second)
	if b.zoned && at.Dated && bound.Year() != 0 {
		return bound.Compare(line)
	}
	bound, line = wallClock(bound), wallClock(line)
	if bound.Year() == 0 || !at.Dated {
		const halfYear = 183 * 24 * time.Hour
		bound = bound.AddDate(line.Year()-bound.Year(), 0, 0)
		if ahead := bound.Sub(line); ahead.Abs() > halfYear {
			return -bound.Compare(line)
		}
	}
	return bound.Compare(line)
}

func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
