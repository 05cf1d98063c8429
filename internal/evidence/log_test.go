package evidence

import (
	"slices"
	"testing"
	"time"
)

func TestLinesGiveAsManyTriesInEitherOrder(t *testing.T) {
	start := time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		seconds []int
		tries   int
	}{
		"one failure":           {[]int{0, 0, 1}, 1},
		"retries of two lines":  {[]int{0, 0, 12, 12, 24, 24}, 3},
		"a line every second":   {[]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 3},
		"two logs of one fault": {[]int{0, 12, 24, 0, 12, 24}, 3},
	} {
		for _, order := range []string{"as written", "reversed"} {
			lineAt := func(second int) Series { return SeriesOf(Match{Time: start.Add(time.Duration(second) * time.Second)}) }
			s := lineAt(c.seconds[0])
			for _, second := range c.seconds[1:] {
				s.Merge(lineAt(second))
			}
			if s.Tries != c.tries || s.Lines != len(c.seconds) || !s.First.Equal(start) || !s.Time.Equal(lineAt(slices.Max(c.seconds)).Time) {
				t.Errorf("%s, %s: got %+v", name, order, s)
			}
			slices.Reverse(c.seconds)
		}
	}
}

func TestALineThatAPodMayHaveWrittenIsNoTry(t *testing.T) {
	start := time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)
	s := SeriesOf(Match{Time: start, MaybeQuoted: true})
	for i, maybeQuoted := range []bool{false, true, false} {
		s.Merge(SeriesOf(Match{Time: start.Add(time.Duration(i+1) * time.Minute), MaybeQuoted: maybeQuoted}))
	}
	if s.Tries != 2 || s.LastTry.Sub(s.PreviousTry) != 2*time.Minute {
		t.Errorf("got %+v", s)
	}
}
