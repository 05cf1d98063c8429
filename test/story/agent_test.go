// Package story runs the engine and every remedy together against a
// simulated kubelet, on a clock of its own. Pods and log lines go in; conditions and actions come out.
package story

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/remedytest"
)

const (
	tickEvery = 2 * time.Second
	fleetSize = 600 // Its canaries are spread over the longest time that a suspicion allows.
)

// A world is one node of a fleet, and its agent, which has every action on.
type world struct {
	*kubelet
	node      *remedytest.Node
	engine    engine.State
	diagnosis engine.Diagnosis

	// curedBy holds the parts whose restart ends the fault. successor is the outcome of a system pod that replaces another.
	curedBy   evidence.Part
	successor outcome
	// steps names each unit that was restarted, and each DaemonSet whose pod was replaced.
	steps  []string
	taints int
	// warnings counts the remedies' events that warn.
	warnings int
	moved    []string
	canaries []evidence.Test
	// raised holds the first finding of each reason, notices included, and said all that the agent has told.
	raised map[catalog.Reason]engine.Finding
	said   []string
}

// newWorld returns a healthy node that runs one pod, and whose agent has settled.
func newWorld(stateDir string, canaryOn bool, changes ...func(*kubelet)) *world {
	w := &world{kubelet: newKubelet(), raised: map[catalog.Reason]engine.Finding{}}
	for _, change := range changes {
		change(w.kubelet)
	}
	w.node = remedytest.NewNode(stateDir, remedytest.Hooks{
		Event: func(e remedy.Event) {
			if w.say(e.Message); e.Warning && !e.LogOnly {
				w.warnings++
			}
		},
		CreateCanary: w.createCanary, DeleteCanary: w.deleteCanary,
		Taint:   func(catalog.Reason) { w.taints++ },
		Release: func(catalog.Reason) {},
		Move: func(pod evidence.Pod) {
			w.moved = append(w.moved, pod.FullName())
			w.remove(pod.UID)
		},
		Restart: w.restartUnit, Replace: w.replace,
	})
	// The node has the fleet's last turn for a canary.
	w.node.Size, w.node.Chance, w.node.Booted = fleetSize, 1, booted
	if !canaryOn {
		w.node.Options.Canary = remedy.Off
	}
	w.restartAgent()
	w.deploy("platform", "logs", nil)
	w.run(3 * time.Minute)
	w.canaries = nil
	return w
}

func (w *world) restartUnit(unit string) {
	part := evidence.PartRuntime
	if unit == "kubelet.service" {
		part = evidence.PartKubelet
		w.restart()
	} else {
		w.runtimeStarted = w.now.Add(time.Second)
	}
	w.took(strings.TrimSuffix(unit, ".service"), part)
}

func (w *world) createCanary(test evidence.Test) (uid string) {
	w.canaries = append(w.canaries, test)
	p := w.bind(evidence.CanaryNamespace, nodeName, nil, nil)
	p.Spec.Containers[0].Image, p.Spec.Containers[0].ImagePullPolicy = agentImage, corev1.PullNever
	if test == evidence.PullTest {
		p.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways
	}
	if test.Paths() != 0 {
		p.Spec.Containers[0].LivenessProbe = &corev1.Probe{}
	}
	if test == evidence.EndpointTest {
		p.Labels = map[string]string{cluster.EndpointLabel: "true"}
	}
	return string(p.UID)
}

// deleteCanary takes a second request for one by force, which leaves the pod's cgroup.
func (w *world) deleteCanary(uid string) {
	p := w.pods[slices.IndexFunc(w.pods, func(p *pod) bool { return string(p.UID) == uid })]
	if p.DeletionTimestamp != nil {
		w.remove(uid)
		w.orphans = append(w.orphans, uid)
		return
	}
	w.delete(p)
}

func (w *world) restartAgent() {
	var records []evidence.Record
	saved, _ := json.Marshal(w.engine.Records())
	_ = json.Unmarshal(saved, &records)
	w.engine = engine.State{}.Restore(records, nil, w.now)
	w.host.Full, w.cgroups = evidence.Streak{}, evidence.Cgroups{}
	w.node.StartAgent()
}

func (w *world) say(message string) {
	w.said = append(w.said, fmt.Sprintf("%s %.240s", w.now.Format(time.TimeOnly), message))
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// runUntil reports whether done came true in time.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for end := w.now.Add(limit); w.now.Before(end) && !done(); {
		w.now = w.now.Add(tickEvery)
		w.sync()
		// The real agent takes another tick as soon as it has acted.
		for again := true; again; {
			again = w.tick()
		}
	}
	return done()
}

func (w *world) tick() (acted bool) {
	e := w.evidence()
	e.Canary = w.node.Canary()
	w.engine, w.diagnosis = engine.Step(w.engine, e, engine.DefaultSettings())
	for _, f := range w.diagnosis.Findings {
		if _, known := w.raised[f.Reason]; !known {
			w.raised[f.Reason] = f
			w.say(f.Message)
		}
	}
	return w.node.Step(context.Background(), e, w.diagnosis)
}

func (w *world) tainted() bool { return w.node.Shown.Tainted }

func (w *world) actions() int { return w.taints + len(w.moved) + len(w.steps) }

// condition returns the verdict of the last tick.
func (w *world) condition(c catalog.Condition) engine.Verdict {
	return w.diagnosis.Verdicts[slices.IndexFunc(w.diagnosis.Verdicts, func(v engine.Verdict) bool { return v.Condition == c })]
}
