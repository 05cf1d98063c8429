package replay

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/remedytest"
)

// fleetSize is that of the lab, where the agent's DaemonSet also has a pod on the stand-in.
const fleetSize = 2

// A player is an agent that reads a recording in place of a node. What its remedies ask for
// succeeds, and changes nothing in the ticks that follow: those show what the recorded agent did.
type player struct {
	*transcript
	// ahead holds the ticks that are still to come.
	ahead []Tick
	// started is when the present agent did.
	started time.Time
	engine  engine.State
	node    *remedytest.Node
}

func play(ctx context.Context, stateDir string, r Recording) *transcript {
	p := &player{transcript: &transcript{made: r.Made, blamed: map[evidence.Reason]evidence.Basis{}}}
	p.node = remedytest.NewNode(stateDir, p.hooks())
	p.node.Size, p.node.Booted, p.node.LastRun = fleetSize, r.Made.Add(-time.Hour), r.Ticks[0].Evidence.Canary.Last
	if paths := r.Ticks[0].Evidence.Canary.Paths; paths != (evidence.PathRecord{}) {
		p.node.Annotations[cluster.PathsAnnotation] = remedy.Encode(paths)
	}
	for i, tick := range r.Ticks {
		p.mark(r.Made, tick, labMakes)
		p.mark(r.Fixed, tick, labFixes)
		p.now, p.ahead = tick.Evidence.Now, r.Ticks[i+1:]
		if !tick.AgentStarted.Equal(p.started) {
			p.startAgent(tick)
		}
		p.tick(ctx, tick.Evidence)
	}
	p.history = p.node.History()
	return p.transcript
}

// mark adds what the lab did at that time, if it lies between the last tick and the next.
func (p *player) mark(at time.Time, next Tick, what string) {
	if at.After(p.now) && !at.After(next.Evidence.Now) {
		p.now = at
		p.add(lab, what, "")
	}
}

func (p *player) startAgent(first Tick) {
	p.add(started, "starts", "")
	var records []evidence.Record
	saved, _ := json.Marshal(p.engine.Records())
	_ = json.Unmarshal(saved, &records)
	p.started, p.engine = first.AgentStarted, engine.State{}.Restore(records, nil, p.now)
	// The lab's host service has no canary and no quarantine.
	mode := remedy.Off
	if first.Evidence.Canary.On {
		mode = remedy.On
	}
	p.node.Options.Canary, p.node.Options.Quarantine, p.node.Options.MovePods = mode, mode, mode
	p.node.StartAgent()
}

func (p *player) tick(ctx context.Context, e evidence.Evidence) {
	e.Canary = p.node.Canary()
	var d engine.Diagnosis
	p.engine, d = engine.Step(p.engine, e, engine.DefaultSettings())
	p.diagnosed(d)
	p.node.Step(ctx, e, d)
}

func (p *player) hooks() remedytest.Hooks {
	return remedytest.Hooks{
		Event: func(e remedy.Event) {
			if e.Run.Result != "" {
				p.add(runCanary, string(e.Run.Result), "("+e.Run.Trigger+"): "+e.Message)
			} else {
				p.add(event, string(e.Step), e.Message)
			}
		},
		CreateCanary: func(evidence.Test) string {
			p.add(runCanary, "created", "")
			return p.nextCanary()
		},
		DeleteCanary: func(string) {},
		Taint:        func(reason evidence.Reason) { p.add(tainted, string(reason), "") },
		Release:      func(reason evidence.Reason) { p.add(released, string(reason), "") },
		Move:         func(pod evidence.Pod) { p.add(moved, pod.FullName(), "") },
		Restart:      p.restart,
	}
}

func (p *player) restart(unit string) {
	if strings.Contains(p.lines[len(p.lines)-1].detail, "to see whether that cures it") {
		p.add(tried, unit, "")
	} else {
		p.add(restarted, unit, "")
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
