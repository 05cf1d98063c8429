package story

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// othersSay gives the node two witnesses, which take as long as a canary does.
func (w *world) othersSay(result evidence.CanaryResult) {
	w.node.AnswerDelay = 6 * time.Second
	w.node.Witnesses = func(evidence.Question) []evidence.CanaryResult { return []evidence.CanaryResult{result, result} }
}

func TestWitnessesThatPassDelayNoTaint(t *testing.T) {
	playSmall(t, "", func(t *testing.T, w *world) {
		w.othersSay(evidence.CanaryPassed)
		w.fault = noAddress
		w.tenants(1, nil)
		w.wantTaint(t, 30*time.Second, true)
		if f := w.raised[catalog.SandboxFailing]; f.Shared || !strings.Contains(f.Message, "passes on witness-1, witness-2") {
			t.Errorf("got %+v", f)
		}
	})
}

func TestASharedFaultLeadsToNoActionFromItsStartToItsEnd(t *testing.T) {
	for name, fault := range map[string]outcome{"addresses": noAddress, "a registry": onPulls(registryIsUnreachable)} {
		// The witnesses recover first, at each phase of this node's own tries.
		for lasts := 5 * time.Minute; lasts < 8*time.Minute; lasts += 14 * time.Second {
			playSmall(t, name, func(t *testing.T, w *world) {
				w.othersSay(evidence.CanaryFailed)
				w.fault = fault
				w.tenants(3, nil)
				w.run(lasts)
				w.restartAgent()
				w.run(time.Minute)
				if verdict := w.condition(catalog.KubeletSyncProblem); verdict.Status != engine.True || !strings.Contains(verdict.Message, "shared") {
					t.Errorf("it says %+v", verdict)
				}
				w.othersSay(evidence.CanaryPassed)
				w.mend()
				if !w.runUntil(time.Minute, w.is(catalog.KubeletSyncProblem, engine.False)) || w.actions() > 0 {
					t.Errorf("it did not clear, or led to %d actions", w.actions())
				}
				for _, f := range w.raised {
					if f.Condition != "" && !f.Shared {
						t.Errorf("it first blamed the node: %s", f.Message)
					}
				}
			})
		}
	}
}

func TestATaintFollowsAFaultThatSpreadsAndThenStaysOnlyHere(t *testing.T) {
	playSmall(t, "", func(t *testing.T, w *world) {
		w.othersSay(evidence.CanaryPassed)
		w.fault = noAddress
		w.tenants(1, nil)
		w.wantTaint(t, 30*time.Second, true)
		w.othersSay(evidence.CanaryFailed)
		w.wantTaint(t, 2*time.Minute, false)
		w.othersSay(evidence.CanaryPassed)
		w.wantTaint(t, 3*time.Minute, true)
	})
}

func TestWithNoAnswerTheTaintGoesOn(t *testing.T) {
	playSmall(t, "", func(t *testing.T, w *world) {
		w.othersSay("")
		w.fault = noAddress
		w.tenants(1, nil)
		w.wantFinding(t, 45*time.Second, catalog.SandboxFailing, evidence.OnCanary)
		w.wantTaint(t, 20*time.Second, true)
	})
}

func TestAWitnessAnswersAndIsNotHarmedByBeingAsked(t *testing.T) {
	for name, c := range map[string]struct {
		test   evidence.Test
		fault  outcome
		want   evidence.CanaryResult
		stage  string
		blamed bool
	}{
		"a healthy node":          {evidence.StartTest, nil, evidence.CanaryPassed, "", false},
		"a healthy node's pull":   {evidence.PullTest, nil, evidence.CanaryPassed, "", false},
		"a registry that refuses": {evidence.PullTest, onPulls(failsAt(evidence.StageImage, "401 Unauthorized")), evidence.CanaryPassed, "", false},
		"a registry out of reach": {evidence.PullTest, onPulls(registryIsUnreachable), evidence.CanaryFailed, "image", false},
		"no addresses":            {evidence.StartTest, noAddress, evidence.CanaryFailed, "sandbox", true},
	} {
		playSmall(t, name, func(t *testing.T, w *world) {
			w.fault = c.fault
			// A thief asks again and again, for ten minutes.
			for range 20 {
				asked := w.now
				w.node.Requests = []evidence.Request{{Test: c.test, Time: asked}}
				w.run(30 * time.Second)
				var answers []evidence.Answer
				err := json.Unmarshal([]byte(w.node.Annotations[cluster.WitnessAnnotation]), &answers)
				if err != nil || len(answers) != 1 || answers[0].Result != c.want || answers[0].Stage != c.stage || answers[0].Time.Before(asked) {
					t.Fatalf("at %s it answers %+v (%v)", asked, answers, err)
				}
			}
			if !c.blamed {
				w.wantNoBlame(t)
			}
			if len(w.canaries) > 30 {
				t.Errorf("it ran %d", len(w.canaries))
			}
		})
	}
}
