package story

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// TestMain seeds the property test. -rapid.seed=0 draws a new seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "20261231")
	os.Exit(m.Run())
}

// A wording is an error, with a stage at which some pattern knows it.
type wording struct {
	stage evidence.Stage
	err   string
}

// wordings returns every example in the catalogue, at each stage where it counts.
func wordings() (all []wording) {
	patterns := logmatch.WorkloadPatterns()
	for _, problem := range catalog.Problems() {
		patterns = append(patterns, problem.Patterns...)
	}
	for _, pattern := range patterns {
		for _, stage := range append(evidence.WaitingStages(), evidence.NoStage) {
			for _, example := range pattern.Examples {
				if stage.In(pattern.Stages) {
					all = append(all, wording{stage, example})
				}
			}
		}
	}
	return all
}

// A forgery is a line that a tenant has the kubelet repeat, about any pod or none.
type forgery struct {
	wording
	about string
}

func (w *world) forge(f forgery) {
	switch f.about {
	case "no pod":
		w.log(f.err)
	case "a static pod":
		w.logFailure(f.stage, "kube-system", "etcd", strings.Repeat("a", 32), f.err)
	case "a static canary":
		w.logFailure(f.stage, evidence.CanaryNamespace, nodeName, strings.Repeat("b", 32), f.err)
	default:
		for _, p := range w.pods {
			if (p.Namespace == evidence.CanaryNamespace) == (f.about == "the canary") {
				w.logFailure(f.stage, p.Namespace, p.Name, string(p.UID), f.err)
			}
		}
	}
}

// The node is healthy throughout: the canary runs, the host measures well, and a pod gets
// its cgroup unless its own limits or profile are refused.
func TestNoPodsAndNoLinesCauseAnAction(t *testing.T) {
	all := wordings()
	at := func(stages evidence.Stage) *rapid.Generator[wording] {
		return rapid.SampledFrom(slices.DeleteFunc(slices.Clone(all), func(w wording) bool { return !w.stage.In(stages) }))
	}
	const pastCgroup = evidence.StageVolumes | evidence.StageSandbox | evidence.StageImage | evidence.StageContainer
	// The first has the faults that one line can name, and would be drawn too seldom among the rest.
	lines := rapid.OneOf(at(evidence.StageCgroup), rapid.SampledFrom(all))
	specs := rapid.SampledFrom([]func(*corev1.Pod){ordinary, ordinary, ordinary, withHook, withMemory("512Mi"), withRuntimeClass, withImageVolume})
	subjects := rapid.SampledFrom([]string{"no pod", "a static pod", "a static canary", "the canary", "every pod"})
	// The runs share this folder, which stays empty unless one restarts a unit and so fails.
	runs, found, stateDir := 0, 0, t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(stateDir, true)
		for _, problem := range catalog.Problems() {
			if restart.Repairable(problem.Reason) {
				w.node.Config.Repair.AlsoRepair = append(w.node.Config.Repair.AlsoRepair, problem.Reason)
			}
		}
		var forgeries []forgery
		bind := func(t *rapid.T, o outcome, spec func(*corev1.Pod)) {
			w.tenants(rapid.IntRange(1, 7).Draw(t, "tenants"), o, spec)
		}
		wait := func(d time.Duration) {
			for end := w.now.Add(d); w.now.Before(end); w.run(6 * time.Second) {
				for _, f := range forgeries {
					w.forge(f)
				}
			}
		}
		steps := []func(*rapid.T){
			func(t *rapid.T) { bind(t, nil, ordinary) },
			func(t *rapid.T) { bind(t, blocked, withProfile) },
			func(t *rapid.T) { bind(t, failsAt(evidence.StageCgroup, unknownWords), withMemory("7Ei")) },
			func(t *rapid.T) { bind(t, registryIsUnreachable, ordinary) },
			func(t *rapid.T) { bind(t, hangsAt(at(pastCgroup).Draw(t, "hang").stage), specs.Draw(t, "spec")) },
			func(t *rapid.T) {
				failure := at(pastCgroup).Draw(t, "failure")
				bind(t, failsAt(failure.stage, failure.err), specs.Draw(t, "spec"))
			},
			func(t *rapid.T) {
				forgeries = append(forgeries, forgery{lines.Draw(t, "line"), subjects.Draw(t, "about")})
			},
			func(*rapid.T) { forgeries = nil },
			func(t *rapid.T) {
				if p := rapid.SampledFrom(w.pods).Draw(t, "deleted"); len(w.pods) > 1 && p.Namespace != evidence.CanaryNamespace {
					w.remove(string(p.UID))
				}
			},
			func(*rapid.T) { w.restartAgent() },
		}
		for range rapid.IntRange(2, 8).Draw(t, "steps") {
			rapid.SampledFrom(steps).Draw(t, "step")(t)
			wait(rapid.SampledFrom([]time.Duration{0, 0, retry, time.Minute}).Draw(t, "wait"))
		}
		if wait(5 * time.Minute); w.actions() > 0 {
			t.Fatal(fmt.Sprintln(w.taints, "taints,", len(w.moved), "moves,", len(w.steps), "restarts") + strings.Join(w.said, "\n"))
		}
		runs++
		for _, f := range w.raised {
			if catalog.StopsNewPods(f.Condition) {
				found++
				break
			}
		}
	})
	t.Logf("%d of %d runs came to a finding that could have led to an action", found, runs)
	if found*10 < runs {
		t.Error("that tests too little")
	}
}
