// Package story runs the engine, the canary, quarantine and repair together against a
// simulated kubelet, on a clock of its own. Pods and log lines go in; conditions and actions come out.
package story

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/action"
	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

const (
	lookEvery = 2 * time.Second
	fleetSize = 600 // Its canaries are spread over the longest time that a suspicion allows.
)

// A world is one node of a fleet, and its agent, which has every action on.
type world struct {
	*kubelet
	agent
	repairPolicy restart.Policy

	// These are on the node's object, and outlive the agent.
	stored    quarantine.Node
	canaryOn  bool
	lastRun   evidence.CanaryRun
	diagnosis engine.Diagnosis

	taints, restarts int
	moved            []string
	// raised holds the first finding of each reason, notices included, and said all that the agent has told.
	raised map[catalog.Reason]engine.Finding
	said   []string
}

// agent is what goes with the agent's process.
type agent struct {
	engine     engine.State
	quarantine *action.QuarantineRunner
	canary     canary.Plan
	canaryDid  canary.Result
	repair     restart.Plan
	repairDid  restart.Result
}

// newWorld returns a healthy node that runs one pod, and whose agent has settled.
func newWorld(canaryOn bool) *world {
	w := &world{kubelet: newKubelet(), canaryOn: canaryOn, repairPolicy: restart.DefaultPolicy(), raised: map[catalog.Reason]engine.Finding{}}
	w.repairPolicy.Actions = restart.Actions()
	w.restartAgent()
	w.deploy("platform", "logs", nil)
	w.run(3 * time.Minute)
	return w
}

func (w *world) restartAgent() {
	var records []engine.Record
	saved, _ := json.Marshal(w.engine.Records())
	_ = json.Unmarshal(saved, &records)
	w.agent = agent{engine: engine.State{}.Restore(records, nil, w.now), repair: restart.Plan{State: w.repair.State}}
	w.host.Full, w.cgroups = evidence.Streak{}, evidence.Cgroups{}
	w.quarantine = &action.QuarantineRunner{
		Mode: remedy.On, MovePods: remedy.On, API: w, Now: func() time.Time { return w.now },
		Publish: func(p quarantine.Plan) {
			w.stored.Stored = quarantine.Decode(p.State.Encode())
			for _, news := range p.News {
				w.say(news.Message)
			}
		},
	}
}

func (w *world) say(message string) {
	w.said = append(w.said, fmt.Sprintf("%s %.240s", w.now.Format(time.TimeOnly), message))
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// runUntil reports whether done came true in time.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for end := w.now.Add(limit); w.now.Before(end) && !done(); {
		w.now = w.now.Add(lookEvery)
		w.sync()
		// The real agent looks again as soon as it has acted.
		for again := true; again; {
			again = w.look()
		}
	}
	return done()
}

func (w *world) look() (acted bool) {
	e := w.evidence()
	e.Canary = evidence.Canary{On: w.canaryOn, Last: w.lastRun}
	w.engine, w.diagnosis = engine.Step(w.engine, e, engine.DefaultSettings())
	for _, f := range w.diagnosis.Findings {
		if _, known := w.raised[f.Reason]; !known {
			w.raised[f.Reason] = f
			w.say(f.Message)
		}
	}
	look := restart.Look{Evidence: e, Findings: w.diagnosis.Findings, Waiters: w.diagnosis.Waiters, Passed: w.diagnosis.Passed, Policy: w.repairPolicy}
	if w.canaryOn {
		w.stepCanary(look)
	}
	quarantined := w.quarantine.Step(context.Background(), look, quarantine.DefaultPolicy()).Command.Task != 0
	return w.stepRepair(look) || quarantined
}

// stepRepair finds no risk on the host, and a free slot.
func (w *world) stepRepair(look restart.Look) (acted bool) {
	w.repair = restart.Next(restart.Situation{
		Look: look, Mode: remedy.On, Now: restart.Moment{Time: w.now, Boot: "boot", Uptime: w.now.Sub(booted)}, ClusterKnown: true,
		State: w.repair.State, Memory: w.repair.Memory, Last: w.repairDid,
	})
	w.repairDid = restart.Result{Intent: w.repair.Intent, Ended: w.now}
	if w.repair.Intent.Task == restart.Restart {
		w.say(w.repair.Intent.Announce.Message)
		w.restarts++
		w.restart()
	}
	return w.repair.Intent.Task != 0
}

func (w *world) stepCanary(look restart.Look) {
	w.canary = canary.Next(canary.Situation{
		Look: look, Policy: canary.DefaultPolicy(), Pod: w.diagnosis.Canary, Node: canary.Node{MostPods: 250},
		FleetSize: fleetSize, Place: 1, Memory: w.canary.Memory, Last: w.canaryDid,
	})
	if news := w.canary.News; news != nil {
		w.lastRun = news.CanaryRun
		w.say(news.Message)
	}
	w.canaryDid = canary.Result{Intent: w.canary.Intent}
	if w.canaryDid.Task == canary.Create {
		p := w.bind(evidence.CanaryNamespace, nodeName, nil, nil)
		p.Spec.Containers[0].ImagePullPolicy = corev1.PullNever
		w.canaryDid.UID = string(p.UID)
	} else if w.canaryDid.Task != 0 {
		w.remove(w.canaryDid.UID)
	}
}

func (w *world) tainted() bool { return w.stored.Tainted }

func (w *world) actions() int { return w.taints + len(w.moved) + w.restarts }

// condition returns the verdict of the last look.
func (w *world) condition(c catalog.Condition) engine.Verdict {
	return w.diagnosis.Verdicts[slices.IndexFunc(w.diagnosis.Verdicts, func(v engine.Verdict) bool { return v.Condition == c })]
}

// The world is its agent's action.QuarantineAPI, in a fleet that has a place free.

func (w *world) Node() (quarantine.Node, bool) { return w.stored, true }

func (w *world) Survey(context.Context) quarantine.Survey { return quarantine.Survey{Size: fleetSize} }

func (w *world) Taint(_ context.Context, intent quarantine.Command) error {
	if !w.tainted() && intent.Task == quarantine.Taint {
		w.stored.Tainted = true
		w.taints++
	}
	w.stored.TaintedFor = intent.Reason
	return nil
}

func (w *world) Release(context.Context) error {
	w.stored.Tainted = false
	return nil
}

func (w *world) Move(_ context.Context, pod evidence.Pod, _ string) (bool, error) {
	w.moved = append(w.moved, pod.FullName())
	w.remove(pod.UID)
	return true, nil
}
