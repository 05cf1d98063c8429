package logmatch

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

func TestOnlyAPodsRawTextPutsTheNextLineInDoubt(t *testing.T) {
	const header = "E0102 03:04:05.000000 7 x.go:1] "
	for before, want := range map[string]bool{
		`Liveness probe for "web" failed (failure): x`:                                                                  true,
		`Could not construct reference to: '&v1.Pod{Name:"web", Containers:[]v1.Container{v1.Container{Name:"main"}}}'`: false,
	} {
		var last evidence.Match
		pattern := Says("the moon is full")
		pattern.Reason = "Moon"
		s := Stream{Matcher: New([]Pattern{pattern}), Matched: func(m evidence.Match) { last = m }}
		now := time.Now()
		s.Add(header+before, now)
		s.Add(header+"the moon is full", now.Add(time.Millisecond))
		if s.Flush(); last.Scope != evidence.NodeScope || last.MaybeQuoted != want {
			t.Errorf("after %s: got %+v", before, last)
		}
	}
}

// The journal's reader writes each line over the last.
func TestNothingKeepsALinesBytes(t *testing.T) {
	pattern := Says("the moon is full").Naming(`over (\w+)`)
	pattern.Reason = "Moon"
	var history History
	var hits []string
	stream := Stream{Matcher: New([]Pattern{pattern}), Matched: func(m evidence.Match) { history.Add(m) }}
	rules := NewRuleMatcher([]Rule{{Pattern: regexp.MustCompile(`first.*\n.*second`), Lines: 2}}, func(_ string, _ time.Time, line string) {
		hits = append(hits, line)
	})
	lines := []string{
		`E0102 03:04:05.000000 7 x.go:1] "the moon is full over land, first" pod="shop/web" podUID="1"`,
		`E0102 03:04:05.000000 7 x.go:1] "the moon is full over land, second" pod="shop/web" podUID="1"`,
		`E0102 03:04:05.000000 7 x.go:1] "Look" pod="shop/db" podUID="2" err=<`, "\tthe moon is full over sea", " >",
	}
	now := time.Now()
	for _, line := range lines {
		buffer := []byte(line)
		lent := unsafe.String(&buffer[0], len(buffer))
		rules.See("", "kubelet", true, lent, now)
		stream.Add(lent, now)
		clear(buffer)
	}
	var log evidence.Log
	history.Fill(&log, now)
	var got []string
	for _, s := range log.Series {
		got = append(got, fmt.Sprintf("%v, %d lines, %s: %s", s.Pod, s.Lines, s.Cause, s.Text))
	}
	want := []string{"{shop web 1}, 2 lines, land: the moon is full over land, second", "{shop db 2}, 1 lines, sea: Look: the moon is full over sea"}
	if !slices.Equal(got, want) || !slices.Equal(hits, lines[1:2]) {
		t.Errorf("got the series %q and the hits %q", got, hits)
	}
}
