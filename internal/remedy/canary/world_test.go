package canary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const (
	tickEvery = 2 * time.Second
	startTime = 4 * time.Second
	grace     = 46 * time.Second
)

// A world plays the API server, the kubelet and the engine around one node's canary.
// Its engine needs only one pass. test/story has the real one.
type world struct {
	remedy.Tick
	runner *remedy.Runner
	Policy Policy
	Node   Node
	size   int
	chance float64
	start  time.Time
	// broken keeps sandboxes from being made, and stopsHang keeps pods from stopping.
	broken, stopsHang bool
	refusal           string
	// made holds when each canary was, and events all that was reported.
	made   []time.Duration
	events []remedy.Event
}

func newWorld() *world {
	start := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	booted := start.Add(-time.Hour)
	w := &world{start: start, Policy: DefaultPolicy(), Node: Node{MostPods: 110}, size: 3, chance: 0.5}
	w.killAgent()
	w.Passed = map[evidence.Stage]time.Time{}
	w.Evidence = evidence.Evidence{
		Now: start, Kubelet: evidence.Kubelet{State: "active", Started: booted}, Runtime: evidence.Runtime{Started: booted},
		Pods: evidence.Pods{Known: true, ReadySince: booted}, Canary: evidence.Canary{On: true},
	}
	return w
}

// settled returns a world in which the first run is long past.
func settled() *world {
	w := newWorld()
	w.settle()
	return w
}

func (w *world) settle() {
	w.pass(time.Hour)
	w.start, w.made, w.events = w.Evidence.Now, nil, nil
}

func (w *world) canary() *evidence.Pod { return (&Remedy{Tick: w.Tick}).pod() }

func (w *world) dropCanary() {
	w.Evidence.Pods.All = slices.DeleteFunc(w.Evidence.Pods.All, func(pod evidence.Pod) bool { return pod.Canary })
}

func (w *world) podRuns() {
	for _, stage := range []evidence.Stage{evidence.StageAdmission, evidence.StageCgroup, evidence.StageSandbox, evidence.StageContainer} {
		w.Passed[stage] = w.Evidence.Now
	}
	w.Findings = nil
}

func (w *world) podSticks(owner string) {
	namespace, _, _ := strings.Cut(owner, "/")
	w.Canary.Suspects = append(w.Canary.Suspects, engine.Suspect{
		Waiter:    engine.Waiter{Victim: engine.Victim{Name: owner + "-1", Owner: owner}, Stage: evidence.StageSandbox, Since: w.Evidence.Now, Failing: true},
		Namespace: namespace, Test: evidence.StartTest, Due: w.Evidence.Now.Add(5 * time.Second),
	})
}

func (w *world) killAgent() {
	w.runner = remedy.NewRunner(w)
	w.runner.Now, w.runner.Chance = func() time.Time { return w.Evidence.Now }, func() float64 { return w.chance }
	w.runner.Add(New(w, func() Policy { return w.Policy }))
}

func (w *world) pass(d time.Duration) {
	for end := w.Evidence.Now.Add(d); w.Evidence.Now.Before(end); {
		w.Evidence.Now = w.Evidence.Now.Add(tickEvery)
		w.runKubelet()
		w.step()
	}
}

func (w *world) runKubelet() {
	pod, now := w.canary(), w.Evidence.Now
	w.Canary.Stage, w.Canary.Ran = 0, false
	for i := range w.Findings {
		w.Findings[i].Standing, w.Findings[i].Victims = w.Findings[i].Reason == catalog.SandboxFailing, nil
	}
	switch {
	case pod == nil:
	case pod.Terminating && !w.stopsHang:
		w.dropCanary()
	case !pod.Active():
	case !w.broken && now.Sub(pod.Created) >= startTime:
		pod.Phase, pod.Started, w.Canary.Ran = "Running", now, true
		for i := range w.Canary.Suspects {
			w.Canary.Suspects[i].Cleared, w.Canary.Suspects[i].Blamed = true, true
		}
		w.podRuns()
	case w.broken && now.Sub(pod.Created) >= grace:
		since := now
		if len(w.Findings) > 0 {
			since = w.Findings[0].Since
		}
		w.Canary.Stage = evidence.StageSandbox
		w.Findings = []engine.Finding{{
			Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem, Since: since, Victims: []engine.Victim{{Canary: true}},
		}}
	default:
		w.Canary.Stage = evidence.StageSandbox
	}
}

func (w *world) step() { w.runner.Step(context.Background(), w.Tick) }

func (w *world) Annotate(string, string)                {}
func (w *world) Status(remedy.Status)                   {}
func (w *world) RemoveOnce(string)                      { w.Node.Asked = false }
func (w *world) CanaryNode() Node                       { return w.Node }
func (w *world) FleetSize(context.Context) (int, error) { return w.size, nil }

func (w *world) Event(e remedy.Event) {
	if w.events = append(w.events, e); !e.Interim {
		w.Evidence.Canary.Last = e.Run
	}
}

func (w *world) Delete(_ context.Context, _ string, force bool) error {
	pod := w.canary()
	if pod.Terminating, pod.StopGrace = true, time.Second; force {
		w.dropCanary()
	}
	return nil
}

func (w *world) Create(context.Context, evidence.Test) (string, error) {
	if w.canary() != nil {
		panic("a second canary")
	}
	w.made = append(w.made, w.Evidence.Now.Sub(w.start))
	if w.refusal != "" {
		return "", errors.New(w.refusal)
	}
	uid := fmt.Sprint("uid-", w.Evidence.Now.Unix())
	w.Evidence.Pods.All = append(w.Evidence.Pods.All, evidence.Pod{UID: uid, Canary: true, Phase: "Pending", Created: w.Evidence.Now})
	return uid, nil
}

// results gives the trigger and the result of each event.
func (w *world) results() (results []string) {
	for _, e := range w.events {
		results = append(results, e.Run.Trigger+" "+string(e.Run.Result))
	}
	return results
}
