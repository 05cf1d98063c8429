package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// witnessWait is how long a new finding is held back for the witnesses' answers.
const witnessWait = 30 * time.Second

// sharedStages are those at which a canary can fail for a cause outside the node. The last is for its program.
const sharedStages = evidence.StageVolumes | evidence.StageSandbox | evidence.StageImage | evidence.StageContainer | evidence.StageRunning

// An inquiry is the question that is out to the witnesses, and since when.
type inquiry struct {
	evidence.Question
	since time.Time
}

// inquire asks as soon as the canary is in trouble, so that the answers are in when its grace is over.
func (n *node) inquire(before State) {
	var stage evidence.Stage
	for k, r := range before.standing {
		problem, _ := catalog.Lookup(k.reason)
		switch {
		case !r.Basis.Tested() || problem.HitsRunning:
		case problem.MayBeShared:
			stage = max(stage, cmp.Or(n.progress.inquiry.Stage, r.Stage, evidence.StageRunning))
		case catalog.StopsNewPods(problem.Condition):
			n.progress.inquiry = inquiry{} // A fault inside the node accounts for the canary.
			return
		}
	}
	if pod := n.canary(); pod != nil && pod.Stage.In(sharedStages) && n.inTrouble(pod) {
		stage = pod.Stage
	} else if asked := n.progress.inquiry.Stage; stage == 0 && n.progress.tests.of(asked).owed() == asked {
		stage = asked
	}
	switch {
	case !stage.In(sharedStages) || !n.Canary.On:
		n.progress.inquiry = inquiry{}
	case stage != n.progress.inquiry.Stage:
		n.progress.inquiry = inquiry{evidence.Question{Test: testOf(stage), Stage: stage}, n.Now}
	}
}

func (n *node) inTrouble(canary *PodState) bool {
	if canary.excused() || n.pluginMayBeStarting(canary) || canary.Stage == evidence.StageImage && !n.usersPull() {
		return false
	}
	r := n.progress.tests.present(canary.UID, canary.Stage)
	errs := slices.ContainsFunc(canary.Errors, func(err evidence.Series) bool { return n.failsTest(canary, &err) })
	return errs || r.failedAt == canary.Stage && r.passed.IsZero() || canary.waits() && n.canaryHangs(canary, n.silenceAllowed(canary.Stage)/2)
}

// compare adds what the witnesses have said to a result that rests on the canary.
func (s *search) compare(r *result) {
	wasShared := s.previous != nil && s.previous.Shared
	r.Shared, r.Unanswered, r.Witnesses = false, false, nil
	if !s.problem.MayBeShared || r.Basis != evidence.OnCanary {
		return
	}
	if s.problem.HitsRunning {
		s.comparePaths(r, wasShared)
		return
	}
	asked, answer := s.progress.inquiry, s.Canary.Comparison
	switch {
	case asked.Stage == 0:
		r.Shared = wasShared
	case answer.Question != asked.Question || answer.Outcome == "":
		r.Shared, r.Unanswered = wasShared, !wasShared
	case answer.Outcome == evidence.SharedFault:
		r.Shared, r.Witnesses = true, answer.Failed
	case wasShared && !s.progress.tests.of(asked.Stage).lastFailure().failed.After(answer.Time):
		r.Shared = true // When a shared fault ends, the witnesses may be the first to show it.
	default:
		r.Witnesses = answer.Passed
	}
}

// shouldAwaitWitnesses reports whether a result would blame the node for the first time, before others have had their say.
func (s *search) shouldAwaitWitnesses(r result) bool {
	blamed := s.previous != nil && s.previous.Basis == evidence.OnCanary
	asked := s.progress.inquiry
	if s.problem.HitsRunning {
		asked = s.progress.paths.inquiry
	}
	return r.Unanswered && !blamed && s.ago(asked.since) < witnessWait
}
