package restart

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// TestMain seeds the property tests. -rapid.seed=0 draws a new seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1698543")
	os.Exit(m.Run())
}

// An effect is what a Restart comes to in the model.
type effect string

const (
	cures       effect = "cures"
	relapses    effect = "relapses"
	harms       effect = "harms"
	dies        effect = "starts the pod and dies"
	refused     effect = "is refused"
	markFails   effect = "cannot mark the slot"
	agentKilled effect = "is killed between the mark and the request"
)

// A model is a node and its slot. It carries out plans, and fails the test on one that breaks a promise.
type model struct {
	*rapid.T
	policy Policy
	now    time.Time
	boot   int
	booted time.Time

	// fault is what is wrong while the node is broken, and onLog that only text says so.
	fault catalog.Reason
	onLog bool
	// canary means that it is on, and noPodRuns that pods get no further than their cgroups.
	canary, noPodRuns bool
	// risks are those of the unit to restart.
	risks Risks

	// started is when the run of the faulty unit began.
	started          time.Time
	dies             time.Time
	broken, rejected bool
	brokenAt         time.Time
	pause            string
	effect           effect
	freeFails        bool

	// marked means that the slot is the node's, and unsafeUntil that it must be.
	marked      bool
	unsafeUntil time.Time
	restarts    []time.Time
	lastEffect  effect

	state  State
	remedy *Remedy
	last   remedy.Result
}

// tries counts the present kubelet's failures, which come 12 s apart.
func (m *model) tries() int {
	return int(min(m.now.Sub(m.started), m.now.Sub(m.brokenAt))/(12*time.Second)) + 1
}

func (m *model) situation() situation {
	s := map[catalog.Reason]func() situation{
		catalog.DelegationMismatch: brokenNode, catalog.KubeletStalled: stalledNode, catalog.RuntimeUnavailable: frozenNode,
	}[m.fault]()
	s.Policy, s.State, s.Last, s.Chance = m.policy, m.state, m.last, 0.5
	s.Now = Moment{m.now, fmt.Sprint(m.boot), m.now.Sub(m.booted)}
	s.Evidence.Now, s.Evidence.Canary.On = m.now, m.canary
	state := "active"
	if m.dead() {
		state = "failed"
	}
	if m.fault == catalog.RuntimeUnavailable {
		s.Evidence.Runtime.State, s.Evidence.Runtime.Started = state, m.started
	} else {
		s.Evidence.Kubelet.State, s.Evidence.Kubelet.Started = state, m.started
	}
	if m.rejected {
		s.Evidence.Pods.All[0].Rejection = "NodeAffinity"
	}
	s.Findings[0].Since = m.brokenAt
	if m.fault == catalog.DelegationMismatch {
		s.Findings[0].Victims[0].Tries = m.tries()
	}
	if m.onLog {
		s.Findings[0].Basis = evidence.OnLog
	}
	if !m.broken {
		s.Findings, s.Evidence.Pods.All = []engine.Finding{}, s.Evidence.Pods.All[:1]
		starts(&s)
		if !m.noPodRuns {
			s.Passed = map[evidence.Stage]time.Time{evidence.StageSandbox: m.started, evidence.StageContainer: m.started}
		}
	}
	return s
}

func (m *model) dead() bool { return !m.dies.IsZero() && m.now.After(m.dies) }

func (m *model) run(d time.Duration) {
	for end := m.now.Add(d); m.now.Before(end); {
		s := m.situation()
		before := slices.Clone(s.State.Attempts)
		m.remedy.situation = s
		plan := m.remedy.Reconcile(s.Tick)
		if !reflect.DeepEqual(s.State.Attempts, before) {
			m.Fatal("Reconcile changed its input")
		}
		if content, changed := plan.Files[stateFile]; changed {
			m.state = State{}
			if err := json.Unmarshal(content, &m.state); err != nil {
				m.Fatal(err)
			}
		}
		for _, event := range plan.Events {
			if event.Step == StepCured {
				m.cured(s)
			}
		}
		m.do(plan.Command)
		switch {
		case plan.Command != nil:
			m.now = m.now.Add(100 * time.Millisecond)
		case plan.Again > 0:
			m.now = m.now.Add(2 * time.Second)
		default:
			m.now = m.now.Add(max(10*time.Second, d/50))
		}
	}
}

func (m *model) cured(s situation) {
	needsPod := m.canary || m.fault == catalog.RuntimeUnavailable
	if m.broken || m.dead() || m.now.Sub(m.started) < m.policy.Settle || needsPod && m.noPodRuns {
		m.Fatalf("it is no cure: %+v", s.Evidence)
	}
	m.unsafeUntil = time.Time{}
}

func (m *model) do(command remedy.Command) {
	asked, _ := m.last.Command.(*ask)
	m.last = remedy.Result{Command: command, Ended: m.now}
	switch c := command.(type) {
	case *ask:
		c.answer = Survey{Risks: m.risks, Cluster: remedy.Cluster{Pause: m.pause}}
	case *freeSlot:
		if m.now.Before(m.unsafeUntil) {
			m.Fatalf("it frees the slot of a restart that %s", m.lastEffect)
		}
		if m.freeFails {
			m.last.Err = errors.New("timeout")
		} else {
			m.marked = false
		}
	case *restartUnit:
		m.checkTarget(c, asked.answer.Risks)
		m.checkRestart(asked)
		m.restart(c)
	}
}

func (m *model) checkTarget(c *restartUnit, risks Risks) {
	runtime, stalled := m.fault == catalog.RuntimeUnavailable, m.fault == catalog.KubeletStalled
	switch {
	case c.unit().Runtime != runtime || !slices.Contains(m.policy.Actions, c.announce.Action) || m.dead():
		m.Fatalf("%+v is the wrong unit, is not allowed, or is stopped", c.unit())
	case m.onLog:
		m.Fatal("a restart rests on the log alone")
	case runtime && risks.StopsContainers != "":
		m.Fatal("a restart would stop the containers")
	case c.quit != (stalled && risks.NoQuit == ""):
		m.Fatalf("SIGQUIT is %v with %+v", c.quit, risks)
	case stalled && len(m.restarts) > 0:
		last := m.restarts[len(m.restarts)-1]
		if m.brokenAt.Sub(last) < time.Hour && m.now.Sub(last) < m.policy.Window {
			m.Fatalf("a plugin that hung again at %v, after a restart at %v, gets another", m.brokenAt, last)
		}
	}
}

func (m *model) checkRestart(asked *ask) {
	switch {
	case !asked.prepare || asked.answer.Cluster.Pause != "" || !m.state.underWay():
		m.Fatal("a restart has no slot, is paused, or is not in the state")
	case !m.broken || m.tries() < 2 || m.now.Sub(m.started) < YoungKubelet:
		m.Fatal("a restart comes before the kubelet has retried")
	case len(m.restarts) == 0:
		return
	}
	recent := slices.DeleteFunc(slices.Clone(m.restarts), func(at time.Time) bool { return m.now.Sub(at) >= m.policy.Window })
	rested := m.now.Sub(m.restarts[len(m.restarts)-1]) >= m.policy.Cooldown<<max(0, len(recent)-1)
	// An attempt's own record is checked by TestVerification.
	made := m.state.without(Withdrawn)
	relapsed := made[len(made)-2].Outcome == Relapsed && m.fault == catalog.DelegationMismatch
	if len(recent) >= m.policy.MaxAttempts || !rested && !relapsed {
		m.Fatalf("a restart at %v after %v breaks a limit", m.now, m.restarts)
	}
}

func (m *model) restart(c *restartUnit) {
	m.marked = true
	switch m.effect {
	case markFails: // The write was made, and its reply lost.
		c.stopped = newHold(APIRefused, "timeout")
	case refused:
		m.last.Err = systemd.ErrNotSent
	case agentKilled:
		m.newAgent()
	default:
		m.restarts, m.lastEffect, m.unsafeUntil = append(m.restarts, m.now), m.effect, m.now.Add(m.policy.SlotHold)
		m.started, m.broken, m.rejected = m.now.Add(50*time.Millisecond), m.effect == relapses, m.effect == harms
		if m.effect == dies {
			m.dies = m.now.Add(m.policy.Settle - 5*time.Second)
		}
	}
}

func (m *model) newAgent() { m.remedy, m.last = &Remedy{}, remedy.Result{} }

func newModel(t *rapid.T) *model {
	m := &model{T: t, policy: DefaultPolicy(), now: noon(), booted: noon(), started: noon(), brokenAt: noon(), broken: true, remedy: &Remedy{}}
	m.fault, m.policy.Actions, m.canary = catalog.DelegationMismatch, Actions(), rapid.Bool().Draw(t, "canary")
	m.policy.Cooldown = time.Duration(rapid.IntRange(1, 30).Draw(t, "cooldown")) * time.Minute
	m.policy.Window = time.Duration(rapid.IntRange(1, 24).Draw(t, "window")) * time.Hour
	m.policy.MaxAttempts = rapid.IntRange(1, 8).Draw(t, "attempts")
	return m
}

func faults() *rapid.Generator[catalog.Reason] {
	return rapid.SampledFrom([]catalog.Reason{catalog.DelegationMismatch, catalog.KubeletStalled, catalog.RuntimeUnavailable})
}

func TestPromisesHoldThroughCrashesAndReboots(t *testing.T) {
	effects := rapid.SampledFrom([]effect{cures, relapses, harms, dies, refused, markFails, agentKilled})
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		m.fault, m.effect = faults().Draw(t, "fault"), effects.Draw(t, "effect")
		m.policy.Actions = rapid.SampledFrom([][]catalog.Repair{Actions(), Actions(), Actions()[:1], Actions()[1:]}).Draw(t, "actions")
		m.noPodRuns = rapid.IntRange(0, 3).Draw(t, "noPodRuns") == 3
		t.Repeat(map[string]func(*rapid.T){
			"seconds": func(t *rapid.T) { m.run(time.Duration(rapid.IntRange(1, 90).Draw(t, "seconds")) * time.Second) },
			"minutes": func(t *rapid.T) { m.run(time.Duration(rapid.IntRange(1, 300).Draw(t, "minutes")) * time.Minute) },
			"crash":   func(*rapid.T) { m.newAgent() },
			"reboot": func(*rapid.T) {
				m.boot++
				m.booted, m.started, m.dies, m.rejected = m.now, m.now, time.Time{}, false
				m.newAgent()
			},
			"break": func(t *rapid.T) { m.broken, m.brokenAt, m.effect = true, m.now, effects.Draw(t, "effect") },
			"pause": func(t *rapid.T) { m.pause = rapid.SampledFrom([]string{"", "", "stop"}).Draw(t, "pause") },
			"basis": func(t *rapid.T) { m.onLog = rapid.IntRange(0, 3).Draw(t, "onLog") == 3 },
			"unit": func(t *rapid.T) {
				m.risks = rapid.SampledFrom([]Risks{{}, {NoQuit: "Restart=no"}, {StopsContainers: "KillMode=mixed"}}).Draw(t, "risks")
			},
			"api": func(t *rapid.T) { m.freeFails = rapid.Bool().Draw(t, "fails") },
		})

		// Left alone, a node keeps no slot that it has no reason to.
		m.pause, m.freeFails = "stop", false
		m.run(m.policy.VerifyTimeout + 2*time.Minute)
		_, keeps := (&planner{situation: m.situation()}).keepsSlot()
		untouched := len(m.restarts) == 0 && m.boot == 0
		if m.marked && (untouched || !keeps) {
			t.Fatalf("it keeps the slot with %+v", m.state.Attempts)
		}
	})
}

func TestEachEffectHasItsOutcome(t *testing.T) {
	for effect, want := range map[effect]struct {
		outcome   Outcome
		keepsSlot bool
	}{
		cures: {Cured, false}, relapses: {Relapsed, true}, harms: {Harmed, true}, dies: {Failed, true},
		refused: {NotSent, false}, markFails: {Withdrawn, false}, agentKilled: {NotSent, false},
	} {
		rapid.Check(t, func(t *rapid.T) {
			m := newModel(t)
			m.fault, m.effect = faults().Draw(t, "fault"), effect
			want := want
			// Only a race is worth losing twice.
			if effect == relapses && m.fault != catalog.DelegationMismatch {
				want.outcome = Failed
			}
			m.run(time.Minute)
			m.pause = "stop"
			m.run(10 * time.Minute)
			if got := m.state.Attempts[0].Outcome; got != want.outcome || m.marked != want.keepsSlot {
				t.Fatalf("a restart that %s is %s, and keeps the slot: %v", effect, got, m.marked)
			}
		})
	}
}

func TestARelapseIsTriedAgainWithinAMinuteUpToTheCap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		m.effect = relapses
		for range 60 {
			m.run(10 * time.Second)
			if rapid.IntRange(0, 9).Draw(t, "crash") == 0 {
				m.newAgent()
			}
		}
		if len(m.restarts) != m.policy.MaxAttempts || !m.marked {
			t.Fatalf("it restarted at %v, and keeps the slot: %v", m.restarts, m.marked)
		}
		for i := 1; i < len(m.restarts); i++ {
			if gap := m.restarts[i].Sub(m.restarts[i-1]); gap > time.Minute {
				t.Fatalf("try %d came after %s", i+1, gap)
			}
		}
	})
}

func TestAPluginThatAlwaysHangsGetsOneRestartAWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		m.fault, m.effect = catalog.KubeletStalled, rapid.SampledFrom([]effect{cures, relapses}).Draw(t, "effect")
		m.run(time.Duration(rapid.IntRange(1, 50).Draw(t, "minutes")) * time.Minute)
		if !m.broken {
			m.broken, m.brokenAt = true, m.now
		}
		m.newAgent()
		m.run(noon().Add(m.policy.Window * 9 / 10).Sub(m.now))
		if len(m.restarts) != 1 || m.remedy.events.Hold != PluginHangsAgain {
			t.Fatalf("it restarted at %v, and last said %+v", m.restarts, m.remedy.events)
		}
	})
}
