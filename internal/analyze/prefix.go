package analyze

import (
	"net/netip"
	"strings"
	"time"
)

// A moment is a time from a log, which may not have given the year or the zone.
type moment struct {
	time  time.Time
	dated bool
}

func (m moment) String() string {
	switch {
	case m.time.IsZero():
		return ""
	case m.dated:
		return m.time.Format(time.RFC3339)
	default:
		return m.time.Format("Jan 02 15:04:05")
	}
}

// undated gives a stamp of the year 0 the last year that puts it before the
// file's own time, so that December sorts before January.
func undated(stamp, before time.Time) moment {
	if stamp.IsZero() || stamp.Year() != 0 {
		return moment{stamp, !stamp.IsZero()}
	}
	for year := max(before.Year(), 1990) + 1; ; year-- {
		if t := stamp.AddDate(year, 0, 0); t.Day() == stamp.Day() && (t.Sub(before) < 48*time.Hour || year < 1990) {
			return moment{time: t}
		}
	}
}

// A prefix is what syslog, journalctl or a log collector puts before a line.
type prefix struct {
	stamp            time.Time
	host, identifier string
}

func cutWord(s string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimLeft(s, " "), " ")
	return word, rest
}

// cutPrefix reads "[TIME] [HOST] [PROGRAM[PID]:] ".
func cutPrefix(line string) (p prefix, rest string) {
	var timed bool
	p.stamp, rest, timed = cutTime(line)
	first, afterFirst := cutWord(rest)
	if identifier, ok := program(first); ok && (timed || kubeletProgram(identifier) && !strings.Contains(identifier, ".go") || strings.HasSuffix(first, "]:")) {
		p.identifier = identifier
		return p, afterFirst
	}
	second, afterSecond := cutWord(afterFirst)
	if identifier, ok := program(second); ok && (timed || strings.HasSuffix(second, "]:")) && !strings.ContainsAny(first, `"{:`) {
		p.host, p.identifier = first, identifier
		return p, afterSecond
	}
	// talosctl starts each line with the node's address.
	if address, ok := strings.CutSuffix(first, ":"); ok && len(address) > 6 && address[0] <= '9' {
		if _, err := netip.ParseAddr(address); err == nil {
			p.host = address
			return p, afterFirst
		}
	}
	if timed && (first == "stderr" || first == "stdout") && len(second) == 1 {
		return p, afterSecond
	}
	return p, rest
}

// program reads "NAME:" or "NAME[PID]:".
func program(word string) (string, bool) {
	name, ok := strings.CutSuffix(word, ":")
	name, _, _ = strings.Cut(name, "[")
	return name, ok && name != "" && !strings.ContainsAny(name, `"{:=`)
}

func cutTime(line string) (stamp time.Time, rest string, ok bool) {
	if len(line) < 14 {
		return stamp, line, false
	}
	first, rest := cutWord(line)
	switch {
	case len(first) >= 19 && first[4] == '-' && first[10] == 'T':
		for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05"} {
			if stamp, err := time.Parse(layout, first); err == nil {
				return stamp, rest, true
			}
		}
	case strings.HasPrefix(first, "["): // short-monotonic
		if seconds, rest, closed := strings.Cut(strings.TrimLeft(line, " ["), "] "); closed && seconds != "" && strings.Trim(seconds, " 0123456789.") == "" {
			return stamp, rest, true
		}
	case len(first) >= 3 && len(first) <= 8 && !strings.ContainsAny(first[1:], "0123456789") || strings.HasSuffix(first, "月"):
		day, rest := cutWord(rest)
		clock, rest := cutWord(rest)
		if stamp, err := time.Parse("Jan 2 15:04:05", first+" "+day+" "+clock); err == nil {
			return stamp, rest, true
		}
		// short-full: "Mon 2006-01-02 15:04:05 UTC"
		if stamp, err := time.Parse(time.DateTime, day+" "+clock); err == nil {
			_, rest = cutWord(rest)
			return stamp, rest, true
		}
		// A month in another language: the line's own stamp must do.
		if _, err := time.Parse("2 15:04:05", day+" "+clock); err == nil {
			return time.Time{}, rest, true
		}
	}
	return time.Time{}, line, false
}

// stripColour removes the escape codes that colour a terminal.
func stripColour(line string) string {
	if !strings.Contains(line, "\x1b[") {
		return line
	}
	var plain strings.Builder
	for {
		before, code, found := strings.Cut(line, "\x1b[")
		if plain.WriteString(before); !found {
			return plain.String()
		}
		code = strings.TrimLeft(code, "0123456789;:?")
		line = code[min(1, len(code)):]
	}
}
