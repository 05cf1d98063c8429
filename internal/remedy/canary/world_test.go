package canary

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const (
	lookEvery = 2 * time.Second
	startTime = 4 * time.Second
	grace     = 46 * time.Second
)

// A world plays the API server, the kubelet and the engine around one node's plan.
type world struct {
	Situation
	start time.Time
	// broken keeps sandboxes from being made, and stopsHang keeps pods from stopping.
	broken, stopsHang bool
	refusal           string
	// made holds when each canary was, and news all that was told.
	made   []time.Duration
	news   []News
	forced int
}

func newWorld() *world {
	start := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	booted := start.Add(-time.Hour)
	w := &world{start: start, Situation: Situation{Policy: DefaultPolicy(), Node: Node{MostPods: 110}, FleetSize: 3, Place: 0.5}}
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
	w.pass(time.Hour)
	w.start, w.made, w.news = w.Evidence.Now, nil, nil
	return w
}

func (w *world) canary() *evidence.Pod { return (&planner{Situation: w.Situation}).pod() }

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
	w.Waiters = append(w.Waiters, engine.Waiter{
		Victim: engine.Victim{Name: owner + "-1", Owner: owner}, Stage: evidence.StageSandbox, Since: w.Evidence.Now, Failing: true, LikeCanary: true,
	})
}

func (w *world) killAgent() { w.Memory, w.Last = Memory{}, Result{} }

func (w *world) pass(d time.Duration) {
	for end := w.Evidence.Now.Add(d); w.Evidence.Now.Before(end); {
		w.Evidence.Now = w.Evidence.Now.Add(lookEvery)
		w.runKubelet()
		w.step()
	}
}

func (w *world) runKubelet() {
	pod, now := w.canary(), w.Evidence.Now
	w.Pod.Stage = 0
	for i := range w.Findings {
		w.Findings[i].Standing, w.Findings[i].Victims = w.Findings[i].Reason == catalog.SandboxFailing, nil
	}
	switch {
	case pod == nil:
	case pod.Terminating && !w.stopsHang:
		w.dropCanary()
	case !pod.Active():
	case !w.broken && now.Sub(pod.Created) >= startTime:
		pod.Phase, pod.Started = "Succeeded", now
		w.podRuns()
	case w.broken && now.Sub(pod.Created) >= grace:
		since := now
		if len(w.Findings) > 0 {
			since = w.Findings[0].Since
		}
		w.Pod.Stage = evidence.StageSandbox
		w.Findings = []engine.Finding{{
			Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem, Since: since, Victims: []engine.Victim{{Canary: true}},
		}}
	default:
		w.Pod.Stage = evidence.StageSandbox
	}
}

func (w *world) step() {
	next := Next(w.Situation)
	w.Memory, w.Last = next.Memory, Result{Intent: next.Intent}
	if news := next.News; news != nil {
		w.news, w.Evidence.Canary.Last = append(w.news, *news), news.CanaryRun
		if news.Ended && news.Trigger == string(Request) {
			w.Node.Asked = false
		}
	}
	switch pod := w.canary(); next.Intent.Task {
	case Create:
		w.create()
	case Delete:
		if pod.Terminating, pod.StopGrace = true, time.Second; pod.Phase != "Pending" {
			w.dropCanary()
		}
	case ForceDelete:
		w.forced++
		w.dropCanary()
	}
}

func (w *world) create() {
	if w.canary() != nil {
		panic("a second canary")
	}
	w.made = append(w.made, w.Evidence.Now.Sub(w.start))
	if w.refusal != "" {
		w.Last.Err = errors.New(w.refusal)
		return
	}
	w.Last.UID = fmt.Sprint("uid-", w.Evidence.Now.Unix())
	w.Evidence.Pods.All = append(w.Evidence.Pods.All, evidence.Pod{UID: w.Last.UID, Canary: true, Phase: "Pending", Created: w.Evidence.Now})
}

// story gives the trigger and the result of all that was told.
func (w *world) story() (story []string) {
	for _, news := range w.news {
		story = append(story, news.Trigger+" "+string(news.Result))
	}
	return story
}
