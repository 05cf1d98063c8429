package terminal

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/nodeagent/nodeagent/internal/engine"
)

func printed(width int, colour bool, write func(*Printer)) string {
	var out strings.Builder
	write(&Printer{Out: &out, Width: width, Colour: colour})
	return out.String()
}

func TestLayout(t *testing.T) {
	field := func(p *Printer) { p.Field("Pods", "one two three", "four") }
	table := func(p *Printer) {
		p.Table([][]Cell{{{Text: "n1"}, {Text: "ok"}, {}}, {{Text: "nœud"}, {Text: "sick"}, {Text: "the runtime does not answer at all"}}})
	}
	for name, c := range map[string]struct {
		width int
		write func(*Printer)
		want  string
	}{
		"a pipe is not wrapped":         {0, func(p *Printer) { p.Line(Bad, 2, "one two three four") }, "  one two three four\n"},
		"a line wraps between words":    {12, func(p *Printer) { p.Line(Bad, 2, "one two three four") }, "  one two\n  three four\n"},
		"a long word is cut":            {10, func(p *Printer) { p.Line(Plain, 0, "ééééééééééé") }, "éééééééééé\né\n"},
		"a label has its column":        {0, field, "  Pods      one two three\n            four\n"},
		"a narrow window stacks labels": {14, field, "  Pods\n    one two\n    three\n    four\n"},
		"an empty field is left out":    {0, func(p *Printer) { p.Field("Pods", ""); p.Field("Pods") }, ""},
		"a table aligns by runes":       {0, table, "n1    ok\nnœud  sick  the runtime does not answer at all\n"},
		"the last column wraps":         {40, table, "n1    ok\nnœud  sick  the runtime does not answer\n            at all\n"},
		"a narrow table stacks":         {30, table, "n1  ok\nnœud  sick\n  the runtime does not answer\n  at all\n"},
	} {
		if got := printed(c.width, false, c.write); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestColourEndsWithEachLine(t *testing.T) {
	got := printed(10, true, func(p *Printer) { p.Line(Good, 0, "first line second") })
	if want := "\x1b[32mfirst line\x1b[0m\n\x1b[32msecond\x1b[0m\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPipeHasNoColourAndHonoursColumns(t *testing.T) {
	for columns, want := range map[string]int{"": 0, "50": 50, "500": 120, "-1": 0, "wide": 0} {
		t.Setenv("COLUMNS", columns)
		if p := New(&strings.Builder{}); p.Width != want || p.Colour || p.Clear() {
			t.Errorf("COLUMNS=%s: got %+v", columns, p)
		}
	}
}

func TestASymptomHasNoAdviceOfItsOwn(t *testing.T) {
	f := engine.Finding{Reason: "Slow", Condition: "Problem", Message: "It is slow.", Advice: "Wait."}
	show := func(p *Printer) { p.Finding(f, "noon") }
	const start = "Slow (Problem)\n  When      noon\n  What      It is slow.\n"
	if got := printed(0, false, show); got != start+"  Advice    Wait.\n" {
		t.Errorf("got %q", got)
	}
	f.Cause = "Dead"
	if got := printed(0, false, show); got != start {
		t.Errorf("got %q", got)
	}
}

func TestAnyTextFitsTheWindowAndHasNoControlCodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(20, 120).Draw(t, "width")
		s := rapid.String().Draw(t, "text") + "\x1b[2J\r" + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		got := printed(width, false, func(p *Printer) {
			p.Line(Bold, 2, s)
			p.Field("What", s)
			p.Table([][]Cell{{{Text: s}, {Text: s}}})
		})
		for line := range strings.SplitSeq(got, "\n") {
			if utf8.RuneCountInString(line) > width || strings.ContainsAny(line, "\x1b\r\a\b") {
				t.Fatalf("got %q", line)
			}
		}
	})
}

func TestProgress(t *testing.T) {
	var out strings.Builder
	pipe := NewProgress(&out)
	pipe.next = time.Time{}
	pipe.Show("a.log", 1, 2)
	pipe.Done()
	if out.Len() > 0 {
		t.Errorf("a pipe got %q", out.String())
	}
	window := &Progress{out: &out, width: 36}
	window.Show("\x1ba long name", 1, 2)
	window.Done()
	if want := "\r[==========          ]  50% \\x1ba l\r" + strings.Repeat(" ", 35) + "\r"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
