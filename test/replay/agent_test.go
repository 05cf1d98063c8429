package replay

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// fleetSize is that of the lab, where the agent's DaemonSet also has a pod on the stand-in.
const fleetSize = 2

// A player is an agent that reads a recording in place of a node. What its remedies ask for
// succeeds, and changes nothing in the ticks that follow: those show what the recorded agent did.
type player struct {
	*transcript
	// ahead holds the ticks that are still to come.
	ahead []Tick
	agent
	// These are on the node's object, and outlive the agent.
	node    quarantine.Node
	lastRun evidence.CanaryRun
}

// agent is what goes with the agent's process.
type agent struct {
	started       time.Time
	engine        engine.State
	canary        canary.Plan
	canaryDid     canary.Result
	quarantine    quarantine.Plan
	quarantineDid quarantine.Result
	repair        restart.Plan
	repairDid     restart.Result
}

func play(_ context.Context, r Recording) *transcript {
	p := &player{transcript: &transcript{made: r.Made, blamed: map[evidence.Reason]evidence.Basis{}}, lastRun: r.Ticks[0].Evidence.Canary.Last}
	for i, tick := range r.Ticks {
		p.mark(r.Made, tick, labMakes)
		p.mark(r.Fixed, tick, labFixes)
		p.now, p.ahead = tick.Evidence.Now, r.Ticks[i+1:]
		if !tick.AgentStarted.Equal(p.started) {
			p.startAgent(tick.AgentStarted)
		}
		p.tick(tick.Evidence)
	}
	return p.transcript
}

// mark adds what the lab did at that time, if it lies between the last tick and the next.
func (p *player) mark(at time.Time, next Tick, what string) {
	if at.After(p.now) && !at.After(next.Evidence.Now) {
		p.now = at
		p.add(lab, what, "")
	}
}

func (p *player) startAgent(at time.Time) {
	p.add(started, "starts", "")
	var records []engine.Record
	saved, _ := json.Marshal(p.engine.Records())
	_ = json.Unmarshal(saved, &records)
	p.agent = agent{started: at, engine: engine.State{}.Restore(records, nil, p.now), repair: restart.Plan{State: p.repair.State}}
}

func (p *player) tick(e evidence.Evidence) {
	e.Canary.Last = p.lastRun
	var d engine.Diagnosis
	p.engine, d = engine.Step(p.engine, e, engine.DefaultSettings())
	p.diagnosed(d)
	policy := restart.DefaultPolicy()
	policy.Actions = restart.Actions()
	look := restart.Look{Evidence: e, Findings: d.Findings, Waiters: d.Waiters, Passed: d.Passed, Policy: policy}
	// The lab's host service has no canary and no quarantine.
	if e.Canary.On {
		p.stepCanary(look, d.Canary)
		p.stepQuarantine(look)
	}
	p.stepRepair(look)
}

func (p *player) stepCanary(look restart.Look, pod engine.CanaryState) {
	p.canary = canary.Next(canary.Situation{
		Look: look, Policy: canary.DefaultPolicy(), Pod: pod, Node: canary.Node{MostPods: 110},
		FleetSize: fleetSize, Memory: p.canary.Memory, Last: p.canaryDid,
	})
	if news := p.canary.News; news != nil {
		p.lastRun = news.CanaryRun
		p.add(runCanary, string(news.Result), "("+news.Trigger+"): "+news.Message)
	}
	p.canaryDid = canary.Result{Intent: p.canary.Intent}
	if p.canaryDid.Task == canary.Create {
		p.add(runCanary, "created", "")
		p.canaryDid.UID = p.nextCanary()
	}
}

// nextCanary returns the UID of the next canary that the recorded agent made.
func (p *player) nextCanary() string {
	for _, tick := range p.ahead {
		pods := tick.Evidence.Pods.All
		if at := slices.IndexFunc(pods, func(pod evidence.Pod) bool { return pod.Canary }); at >= 0 {
			return pods[at].UID
		}
	}
	return "not recorded"
}

func (p *player) stepQuarantine(look restart.Look) {
	p.quarantine = quarantine.Next(quarantine.Situation{
		Look: look, Policy: quarantine.DefaultPolicy(), Mode: remedy.On, MovePods: remedy.On, Repair: remedy.On, Node: p.node,
		State: p.quarantine.State, Memory: p.quarantine.Memory, Last: p.quarantineDid,
	})
	p.node.Stored = quarantine.Decode(p.quarantine.State.Encode())
	for _, news := range p.quarantine.News {
		p.add(event, string(news.Step), news.Message)
	}
	intent := p.quarantine.Command
	p.quarantineDid = quarantine.Result{Command: intent, Ended: p.now, Survey: quarantine.Survey{Size: fleetSize}, Moved: true}
	switch intent.Task {
	case quarantine.Taint, quarantine.Keep:
		if !p.node.Tainted && intent.Task == quarantine.Taint {
			p.node.Tainted = true
			p.add(tainted, string(intent.Reason), "")
		}
		p.node.TaintedFor = intent.Reason
	case quarantine.Release:
		if p.node.Tainted {
			p.add(released, string(p.node.TaintedFor), "")
		}
		p.node.Tainted, p.node.TaintedFor = false, ""
	case quarantine.Move:
		p.add(moved, intent.Pod.FullName(), "")
	}
}

func (p *player) stepRepair(look restart.Look) {
	p.repair = restart.Next(restart.Situation{
		Look: look, Mode: remedy.On, Now: restart.Moment{Time: p.now, Boot: "boot", Uptime: time.Hour + p.now.Sub(p.made)}, ClusterKnown: true,
		State: p.repair.State, Memory: p.repair.Memory, Last: p.repairDid,
	})
	for _, news := range p.repair.News {
		p.add(event, string(news.Step), news.Message)
	}
	p.repairDid = restart.Result{Intent: p.repair.Intent, Ended: p.now}
	if intent := p.repair.Intent; intent.Task == restart.Restart {
		p.add(event, string(intent.Announce.Step), intent.Announce.Message)
		p.add(restarted, intent.Unit.Name, "")
	}
}
