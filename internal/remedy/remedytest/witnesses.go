package remedytest

import (
	"context"
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
)

// witnessAPI plays the other nodes, which are named witness-1, witness-2 and so on.
type witnessAPI struct {
	api
	asked time.Time
	test  evidence.Test
}

func witnessName(index int) string { return fmt.Sprint("witness-", index+1) }

func (w *witnessAPI) results() []evidence.CanaryResult {
	if w.n.Witnesses == nil {
		return nil
	}
	return w.n.Witnesses(w.n.question)
}

func (w *witnessAPI) Ask(_ context.Context, test evidence.Test) (witness.Round, error) {
	w.asked, w.test = w.n.now, test
	round := witness.Round{Own: true, Since: w.asked}
	for i := range w.results() {
		round.Witnesses = append(round.Witnesses, witness.Witness{Name: witnessName(i)})
	}
	return round, nil
}

func (w *witnessAPI) Answers(_ context.Context, node string) ([]evidence.Answer, error) {
	for i, result := range w.results() {
		if witnessName(i) == node && result != "" && w.n.now.Sub(w.asked) >= w.n.AnswerDelay {
			q := w.n.question
			return []evidence.Answer{{
				Test: w.test, Result: result, Stage: q.Stage.String(), Time: w.n.now, Faults: w.n.FaultsElsewhere,
				Passed: q.Test.Paths() &^ w.n.FailElsewhere, Failed: q.Test.Paths() & w.n.FailElsewhere,
			}}, nil
		}
	}
	return nil, nil
}

func (w *witnessAPI) FreeSlot(context.Context, []string) error { return nil }
