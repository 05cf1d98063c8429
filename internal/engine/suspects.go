package engine

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Suspect is a user's pod whose wait a canary could put down to the node.
type Suspect struct {
	Waiter
	Namespace string
	Test      evidence.Test
	// Due is when it will have waited long enough to be worth a run, if nothing moves until then.
	Due time.Time
	// Cleared means that enough canaries have passed its stage since it came there. Blamed adds that its own spec is then at fault.
	Cleared, Blamed bool
}

// failingWait keeps an error that the kubelet's first retry gets past from costing a run.
const failingWait = 5 * time.Second

func (n *node) suspects() (suspects []Suspect) {
	for i := range n.listed() {
		pod := &n.states[i]
		// A Job's pod is Failed after its one try.
		held := pod.waits() || pod.Stage == evidence.StageContainer
		if pod.Canary || !held || pod.Excuse > MaybeItsSpec || !pod.likeCanary() && !pod.Stage.In(evidence.StageImage|evidence.StageStop) {
			continue
		}
		s := Suspect{Waiter: pod.waiter(), Namespace: pod.Namespace, Test: testOf(pod.Stage), Due: pod.Since.Add(failingWait), Cleared: pod.cleared}
		if !s.Failing {
			slow := min(n.patience(wait{pod: pod}, 2*n.CanaryGrace)/2, time.Minute)
			s.Due = n.Now.Add(max(n.CanaryGrace, slow) - n.queued(pod))
		}
		s.Blamed = s.Cleared && pod.likeCanary() && !slices.ContainsFunc(pod.Errors, sparesCanary)
		suspects = append(suspects, s)
	}
	return suspects
}

func sparesCanary(err evidence.Series) bool {
	problem, _ := catalog.Lookup(err.Reason)
	return problem.SparesCanary
}

func testOf(stage evidence.Stage) evidence.Test {
	if stage == evidence.StageImage {
		return evidence.PullTest
	}
	return evidence.StartTest
}
