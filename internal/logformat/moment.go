package logformat

import (
	"strconv"
	"strings"
	"time"
)

// A Moment is a time from a log, which may not have given the year or the zone.
type Moment struct {
	Time time.Time
	// Dated means that the log gave the year and the zone.
	Dated bool
}

func (m Moment) String() string {
	switch {
	case m.Time.IsZero():
		return ""
	case m.Dated:
		return m.Time.Format(time.RFC3339)
	default:
		return m.Time.Format("Jan 02 15:04:05")
	}
}

// guessYear gives a stamp that has no year the last one that puts it before the
// time at which the file was written, so that December sorts before January.
func guessYear(stamp, before time.Time) Moment {
	if stamp.IsZero() || stamp.Year() != 0 {
		return Moment{stamp, !stamp.IsZero()}
	}
	for year := max(before.Year(), 1990) + 1; ; year-- {
		if t := stamp.AddDate(year, 0, 0); t.Day() == stamp.Day() && (t.Sub(before) < 48*time.Hour || year < 1990) {
			return Moment{Time: t}
		}
	}
}

// A calendar gives the stamps of one file their year. It remembers the last day and minute, since most lines share them.
type calendar struct {
	// written is when the file was last written.
	written    time.Time
	day        int
	dayShift   int64
	minute     string
	minuteTime Moment
}

// date gives a stamp its year if it has none. All of one day's stamps move by the same amount.
func (c *calendar) date(stamp time.Time) Moment {
	if stamp.IsZero() || stamp.Unix() >= 0 {
		return Moment{stamp, !stamp.IsZero()}
	}
	if day := stamp.YearDay(); day != c.day {
		c.day, c.dayShift = day, guessYear(stamp, c.written).Time.Unix()-stamp.Unix()
	}
	return Moment{Time: time.Unix(stamp.Unix()+c.dayShift, int64(stamp.Nanosecond())).UTC()}
}

// headerTime reads the stamp of a klog header, "Lmmdd hh:mm:ss.uuuuuu", without parsing the line.
func (c *calendar) headerTime(line string) Moment {
	if minute := line[1:11]; minute != c.minute {
		stamp, _ := time.Parse("0102 15:04", minute) // A stamp that is out of range is no time.
		c.minute, c.minuteTime = strings.Clone(minute), c.date(stamp)
	}
	at := c.minuteTime
	if !at.Time.IsZero() {
		seconds, _ := strconv.Atoi(line[12:14]) // The header has digits in both places.
		micros, _ := strconv.Atoi(line[15:21])
		at.Time = at.Time.Add(time.Duration(seconds)*time.Second + time.Duration(micros)*time.Microsecond)
	}
	return at
}
