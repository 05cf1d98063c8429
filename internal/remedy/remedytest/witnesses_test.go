package remedytest

import (
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

func TestWitnessesReachTheEvidence(t *testing.T) {
	var events []remedy.Event
	n := NewNode(t.TempDir(), Hooks{Event: func(e remedy.Event) { events = append(events, e) }, CreateCanary: func(evidence.Test) string { return "a" }})
	n.StartAgent()
	now, question := time.Unix(1e9, 0), evidence.Question{Test: evidence.PullTest, Stage: evidence.StageImage}
	after := func(seconds int, q evidence.Question, want evidence.ComparisonOutcome, wantEvents int) {
		t.Helper()
		for range seconds {
			now = now.Add(time.Second)
			n.Step(t.Context(), evidence.Evidence{Now: now}, engine.Diagnosis{Canary: engine.CanaryState{Question: q}})
		}
		told := 0
		for _, e := range events {
			if e.Comparison != nil {
				told++
			}
		}
		if got := n.Canary().Comparison; got.Outcome != want || told != wantEvents {
			t.Fatalf("the comparison is %+v after %+v, want %q", got, events, want)
		}
	}
	after(2, question, evidence.NoAnswer, 0)
	after(1, evidence.Question{}, "", 0)
	n.AnswerDelay = 8 * time.Second
	n.Witnesses = func(evidence.Question) []evidence.CanaryResult {
		return []evidence.CanaryResult{evidence.CanaryFailed, evidence.CanaryFailed, ""}
	}
	after(8, question, "", 0)
	after(5, question, evidence.SharedFault, 1)
}
