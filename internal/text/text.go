// Package text makes text from logs and pods safe and short enough to show.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Escape replaces control and other unprintable characters, including newlines, with Go escape sequences.
func Escape(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// Clip shortens s to at most limit bytes. It cuts the middle, since a log line
// has its subject at the start and its cause at the end.
func Clip(s string, limit int) string {
	const gap = " … "
	if len(s) <= limit {
		return s
	}
	keep := (limit - len(gap)) / 2
	return strings.ToValidUTF8(s[:keep], "") + gap + strings.ToValidUTF8(s[len(s)-keep:], "")
}

// Quote returns s as one escaped line of at most 500 bytes, for use in evidence and messages.
func Quote(s string) string { return Clip(Escape(Clip(s, 2000)), 500) }

// List joins up to limit items, and says how many more there are.
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// Count returns a number with its noun, such as "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Age formats a duration in one unit, such as 45s, 7m or 3h.
func Age(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(0, d/time.Second))
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}
