package text

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestFormatting(t *testing.T) {
	for got, want := range map[string]string{
		Escape("a\x1b[2J\n\u202eé\xff\"q\""):    `a\x1b[2J\n\u202eé\xff"q"`,
		Clip("0123456789abcdef", 11):            "012 … def",
		List([]string{"a", "b", "c"}, 2):        "a, b and 1 more",
		Count(1, "pod") + Count(2, "pod"):       "1 pod2 pods",
		Age(90*time.Second) + Age(3*time.Hour):  "90s3h",
		Age(-time.Second) + Age(10*time.Minute): "0s10m",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestQuoteIsAlwaysOneShortPrintableLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		got := Quote(strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")), rapid.IntRange(1, 300).Draw(t, "times")))
		if len(got) > 500 || !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("got %q", got)
		}
	})
}
