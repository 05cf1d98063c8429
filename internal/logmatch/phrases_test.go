package logmatch

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPhraseSetFindsEachOccurrenceOnce(t *testing.T) {
	type occurrence struct{ phrase, at, end int }
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(rapid.OneOf(rapid.StringMatching(`[ab]{7,24}`), rapid.StringMatching(`[ab]{250,270}`)), 1, 8).Draw(t, "phrases")
		var phrases []phrase[int]
		var line string
		for i, text := range texts {
			phrases = append(phrases, phrase[int]{text, i})
			line += rapid.StringMatching(`[ab]{0,9}`).Draw(t, "gap") + text[:len(text)-rapid.IntRange(0, 1).Draw(t, "cut")]
		}
		got, want := map[occurrence]int{}, map[occurrence]int{}
		newPhraseSet(phrases).find(line, func(at, end int, i *int) { got[occurrence{*i, at, end}]++ })
		for i, text := range texts {
			for at := range line {
				if strings.HasPrefix(line[at:], text) {
					want[occurrence{i, at, at + len(text)}] = 1
				}
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("in %s got %v, want %v", line, got, want)
		}
	})
}
