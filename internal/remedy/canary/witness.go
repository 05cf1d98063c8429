package canary

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// witnessPause is the least time between two runs of one test for other nodes, however many ask.
const witnessPause = 20 * time.Second

// unanswered returns the tests that other nodes wait for.
func (r *Remedy) unanswered() (tests []evidence.Test) {
	for _, request := range r.Evidence.Canary.Requests {
		answers := func(a evidence.Answer) bool { return a.Test == request.Test && !a.Time.Before(request.Time) }
		if !slices.ContainsFunc(r.answers, answers) && !slices.Contains(tests, request.Test) {
			tests = append(tests, request.Test)
		}
	}
	return tests
}

// answerWith gives the present run's result to those who wait for its test. A run that needed a second try has failed.
func (r *Remedy) answerWith(run evidence.CanaryRun) {
	switch c := &r.Canary; {
	case c.FailedAt != 0:
		r.answer(r.run.test, evidence.CanaryFailed, c.FailedAt)
	case c.Reached:
		r.answer(r.run.test, evidence.CanaryPassed, 0)
	default:
		r.answer(r.run.test, run.Result, evidence.StageNamed(run.Stage))
	}
}

// answerFromFindings spares a run to a node whose own canaries keep failing, or could not be heard.
func (r *Remedy) answerFromFindings() {
	if !r.Evidence.Network.Testable {
		r.answer(evidence.PathTest, evidence.CanaryUnknown, 0)
		r.answer(evidence.EndpointTest, evidence.CanaryUnknown, 0)
	}
	failing := func(f engine.Finding) bool { return f.Basis == evidence.OnCanary }
	if stage := evidence.StageNamed(r.last.Stage); r.last.Result == evidence.CanaryFailed && r.ago(r.last.Time) < witnessPause &&
		r.lastResult == evidence.CanaryFailed && slices.ContainsFunc(r.faults(), failing) {
		r.answer(evidence.PullTest, evidence.CanaryFailed, stage)
		if stage != evidence.StageImage {
			r.answer(evidence.StartTest, evidence.CanaryFailed, stage)
		}
	}
}

func (r *Remedy) answer(test evidence.Test, result evidence.CanaryResult, stage evidence.Stage) {
	r.give(evidence.Answer{Test: test, Result: result, Stage: stage.String()})
}

func (r *Remedy) give(answer evidence.Answer) {
	if !slices.Contains(r.unanswered(), answer.Test) {
		return
	}
	for _, f := range r.Findings {
		if f.Basis.Tested() && f.Condition != "" {
			answer.Faults = append(answer.Faults, f.Reason)
		}
	}
	// The two nodes each know the API server's time to a second, so the answer is dated no earlier than its request.
	answer.Time = remedy.Stamp(r.now.Add(r.Evidence.Pods.Skew))
	for _, request := range r.Evidence.Canary.Requests {
		answer.Time = remedy.Latest(answer.Time, request.Time)
	}
	r.answers = append(slices.DeleteFunc(r.answers, func(a evidence.Answer) bool { return a.Test == answer.Test }), answer)
	r.annotate(cluster.WitnessAnnotation, remedy.Encode(r.answers))
}
