package logformat

import (
	"net/netip"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A prefix is what syslog, journalctl or a log collector puts before a line.
type prefix struct {
	stamp            time.Time
	host, identifier string
}

func cutWord(s string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimLeft(s, " "), " ")
	return word, rest
}

// A prefixReader remembers the last prefix of syslog's. Most lines have the same one but for the seconds.
type prefixReader struct {
	// minute is "Jan 02 15:04:", and tail " HOST PROGRAM[PID]: ".
	minute, tail string
	last         prefix
}

func (r *prefixReader) cut(line string) (prefix, string) {
	afterMinute, sameMinute := strings.CutPrefix(line, r.minute)
	if sameMinute && r.minute != "" {
		seconds, after := cutSeconds(afterMinute)
		if rest, sameTail := strings.CutPrefix(after, r.tail); sameTail && len(after) < len(afterMinute) {
			return prefix{r.last.stamp.Add(seconds), r.last.host, r.last.identifier}, rest
		}
	}
	p, rest := cutPrefix(line)
	const minute = len("Jan 02 15:04:")
	if p.identifier != "" && p.stamp.Year() == 0 && len(line)-len(rest) > minute && line[minute-1] == ':' && rest != "" {
		seconds, tail := cutSeconds(line[minute : len(line)-len(rest)])
		r.minute, r.tail, r.last = line[:minute], tail, prefix{p.stamp.Add(-seconds), p.host, p.identifier}
	}
	return p, rest
}

// cutSeconds reads "05" or "05.123456".
func cutSeconds(s string) (seconds time.Duration, rest string) {
	unit, i := 10*time.Second, 0
	for ; i < len(s) && (s[i]-'0' <= 9 || i == 2 && s[i] == '.'); i++ {
		if s[i] != '.' {
			seconds += time.Duration(s[i]-'0') * unit
			unit /= 10
		}
	}
	return seconds, s[i:]
}

// cutPrefix reads "[TIME] [HOST] [PROGRAM[PID]:] ".
func cutPrefix(line string) (p prefix, rest string) {
	if kubeletlog.HasHeader(line) {
		return p, line
	}
	var timed bool
	p.stamp, rest, timed = cutTime(line)
	first, afterFirst := cutWord(rest)
	if identifier, ok := cutProgram(first); ok {
		hasPID := strings.HasSuffix(first, "]:")
		if timed || hasPID || kubeletProgram(identifier) && !strings.Contains(identifier, ".go") {
			p.identifier = identifier
			return p, afterFirst
		}
	}
	second, afterSecond := cutWord(afterFirst)
	if identifier, ok := cutProgram(second); ok && (timed || strings.HasSuffix(second, "]:")) && !strings.ContainsAny(first, `"{:`) {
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

// cutProgram reads "NAME:" or "NAME[PID]:".
func cutProgram(word string) (string, bool) {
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
	case len(first) >= 10 && first[4] == '-' && first[7] == '-':
		return cutDateTime(line)
	case len(first) > 14 && first[13] == '\t' && !parseStoreTime(first[:13]).IsZero():
		// Grafana's download gives each time twice, first in milliseconds.
		if stamp, rest, ok := cutDateTime(line[14:]); ok {
			return stamp, rest, true
		}
	case strings.HasPrefix(first, "["): // short-monotonic
		seconds, rest, closed := strings.Cut(strings.TrimLeft(line, " ["), "] ")
		if closed && seconds != "" && strings.Trim(seconds, " 0123456789.") == "" {
			return stamp, rest, true
		}
	case len(first) >= 3 && len(first) <= 8 && !strings.ContainsAny(first[1:], "0123456789") || strings.HasSuffix(first, "月"):
		day, rest := cutWord(rest)
		clock, rest := cutWord(rest)
		if strings.Count(clock, ":") != 2 {
			break
		}
		if stamp, err := time.Parse(time.Stamp, strings.Trim(line[:len(line)-len(rest)], " ")); err == nil {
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

// cutDateTime reads a date and a time with a T or a space between them, and a space or a tab after.
func cutDateTime(line string) (stamp time.Time, rest string, ok bool) {
	start := strings.TrimLeft(line, " ")
	if len(start) < len(time.DateTime) {
		return stamp, line, false
	}
	value, rest := start, ""
	if at := strings.IndexAny(start[len(time.DateTime):], " \t"); at >= 0 {
		value, rest = start[:len(time.DateTime)+at], start[len(time.DateTime)+at+1:]
	}
	if stamp = parseStoreTime(value); stamp.IsZero() {
		return stamp, line, false
	}
	return stamp, rest, true
}
