package catalog

import (
	"testing"

	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

func TestEachSavedPatternMatchesOnlyAtTheStartOfARecord(t *testing.T) {
	for _, pattern := range patternsOf(SavedLogProblems()) {
		if len(pattern.Examples) == 0 || len(pattern.Sources) == 0 {
			t.Errorf("%s needs an example and a source", pattern)
		}
		alone := logmatch.NewFirstWords([]logmatch.Pattern{pattern})
		for _, example := range pattern.Examples {
			for line, want := range map[string]int{header + example: 1, header + "Probe failed: " + example: 0} {
				record, _ := kubeletlog.Parse(line)
				if got := alone.Match(record); len(got) != want || alone.Skim(line) != (want > 0) {
					t.Errorf("%s: got %v", line, got)
				}
			}
		}
	}
}
