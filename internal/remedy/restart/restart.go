// Package restart climbs a finding's ladder. It decides when to replace a system pod, or to restart
// the container runtime or the kubelet, and verifies each step.
package restart

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const (
	// Name is the restarts' name in a remedy.Status.
	Name = "restart"
	// Annotation on a node holds the last remedy.Event of its last repair.
	Annotation = "nodeagent/last-repair"

	// askEvery is the least time between the requests of a node that is held.
	askEvery = 10 * time.Second
	// riskEvery replaces askEvery while a hold lasts. A survey starts a unit on the host, and such a hold seldom goes by itself.
	riskEvery = 30 * time.Second
)

// The reasons of a repair's events.
const (
	StepHeld     remedy.Step = "RepairHeld"
	StepDryRun   remedy.Step = "RepairDryRun"
	StepStarted  remedy.Step = "RepairStarted"
	StepCured    remedy.Step = "RepairCured"
	StepUnproven remedy.Step = "RepairUnproven"
	StepFailed   remedy.Step = "RepairFailed"
	// StepIneffective is no failure of the repair, since the next step may cure.
	StepIneffective remedy.Step = "RepairIneffective"
)

// Options are fixed for the agent's life.
type Options struct {
	// Mode is the install's.
	Mode remedy.Mode
	// Offline allows acting with no API server.
	Offline bool
	// Taints means that the agent may taint the node.
	Taints     bool
	StateDir   string
	Host       Host
	Fleet      Fleet
	SystemPods SystemPods
}

// A situation is all that one decision rests on.
type situation struct {
	remedy.Tick
	Options
	Policy Policy
	// Now is the moment of the tick.
	Now Moment
	// BusyPods holds the UIDs of the pod cgroups that have processes. It is read only while the API server's pods are not known.
	BusyPods []string
	// Cluster is what the watches show, if ClusterKnown.
	Cluster      remedy.Cluster
	ClusterKnown bool
	State        State
	StateErr     error
}

// mode is what the node's pool leaves of the install's.
func (s *situation) mode() remedy.Mode { return s.Mode.AtMost(s.Pool.Limits.Repair) }

// memory is what one Reconcile hands to the next. Unlike State, it is lost with the agent.
type memory struct {
	fault catalog.Reason
	// offlineAt is when the random wait with no API server ends.
	offlineAt           time.Time
	askRetry, freeRetry remedy.Retry
	events              remedy.Events
	skips               []skip
	// pretended holds the attempts that a dry run would have made.
	pretended []Attempt
}

// A Remedy repairs one node. A step is three commands, each after a new tick: ask, prepare and act.
type Remedy struct {
	situation
	memory
	getPolicy func() Policy
	// before is the memory before the last Reconcile, for when that plan cannot be stored.
	before memory
	// started is the time of the first tick, and inherited is the event that an earlier agent left on the node.
	started   time.Time
	inherited remedy.Event
	progress  atomic.Pointer[Progress]
}

// New returns the remedy. It calls policy at each tick.
func New(options Options, policy func() Policy) *Remedy {
	return &Remedy{situation: situation{Options: options}, getPolicy: policy}
}

// Observe implements remedy.Remedy.
func (r *Remedy) Observe(_ context.Context, t remedy.Tick) (ready bool, _ error) {
	r.read(t, r.getPolicy())
	r.Cluster, r.ClusterKnown = r.Fleet.Cached()
	if r.BusyPods = nil; !t.Evidence.Pods.Known {
		r.BusyPods = r.Host.BusyPods()
	}
	r.started, r.inherited = cmp.Or(r.started, t.Evidence.Now), remedy.Event{}
	if last := r.Fleet.LastEvent(); last.Time.Before(r.started) {
		r.inherited = last
	}
	return true, nil
}

// read loads the state anew at each tick, since a person may delete it.
func (s *situation) read(t remedy.Tick, policy Policy) {
	now := s.Host.Now()
	s.Tick, s.Policy, s.Now = t, policy, Moment{now.Time.Add(-t.Age), now.Boot, now.Uptime - t.Age}
	s.State, s.StateErr = loadState(s.StateDir)
}

// A planner works on copies, so that the remedy's state stays as it is on disk.
type planner struct {
	situation
	memory
	inherited remedy.Event
	plan      remedy.Plan
}

// Reconcile implements remedy.Remedy.
func (r *Remedy) Reconcile(t remedy.Tick) remedy.Plan {
	if t.StoreErr != nil {
		r.memory, r.StateErr = r.before, fmt.Errorf("cannot record a repair (%w): make %s writable, with some room", t.StoreErr, r.StateDir)
	}
	p := planner{situation: r.situation, memory: r.memory, inherited: r.inherited}
	p.Tick, p.State.Attempts, p.skips, p.pretended = t, slices.Clone(r.State.Attempts), slices.Clone(r.skips), slices.Clone(r.pretended)
	r.progress.Store(new(p.decide()))
	if !reflect.DeepEqual(p.State, r.State) && r.StateErr == nil {
		p.plan.Files = map[string][]byte{filepath.Join(r.StateDir, stateFile): p.State.encode()}
	}
	if last := p.events.Last; last != r.events.Last && last != r.inherited {
		p.plan.Annotations = annotation(last)
	}
	p.plan.Events, p.plan.Status = p.events.Take(), remedy.Status{Remedy: Name, Hold: p.events.Hold}
	if attempt, keeps := p.keepsSlot(); keeps {
		p.plan.Status.Since = attempt.At.Time
	}
	r.before, r.memory = r.memory, p.memory
	return p.plan
}

func annotation(e remedy.Event) map[string]string {
	e.Time = remedy.Stamp(e.Time)
	return map[string]string{Annotation: remedy.Encode(e)}
}

// decide still verifies a step, and frees its slot, after the node's pool has ceased to allow repair.
func (p *planner) decide() (progress Progress) {
	keepsState := p.Mode == remedy.On && p.StateErr == nil
	if keepsState {
		p.rememberCluster()
		p.noteResult()
		p.verify()
		p.noteEndedFaults()
	}
	underWay := keepsState && p.State.underWay()
	switch p.mode() {
	case remedy.On:
		progress = p.climb(underWay)
	case remedy.DryRun:
		progress = p.climbDry(underWay)
	default:
		p.follow("")
		progress = NothingTried(p.mode())
		progress.Spent = !underWay
	}
	if p.plan.Command == nil && p.Mode == remedy.On {
		p.giveUpSlot()
	}
	if keepsState && p.State.underWay() {
		p.plan.Again = remedy.Soon
	}
	return progress
}

// climb pursues the next step of the ladders, unless one is under way.
func (p *planner) climb(underWay bool) Progress {
	p.skips = slices.DeleteFunc(p.skips, func(k skip) bool { return !p.stands(k.reason) })
	if c, wanted := p.choose(p.skips...); !wanted {
		p.follow("")
	} else if !underWay {
		p.pursue(c)
	}
	return p.progress()
}

// follow forgets the holds and the waits of any other fault.
func (p *planner) follow(fault catalog.Reason) {
	if p.fault != fault {
		p.fault, p.offlineAt, p.askRetry = fault, time.Time{}, remedy.Retry{}
		p.events.Reset()
	}
}

// pursue takes the next step toward an action, unless something holds it.
func (p *planner) pursue(c *candidate) {
	now := p.Evidence.Now
	p.follow(c.finding.Reason)
	asked := p.useSurvey(c)
	hold := c.hold()
	news := p.noteHold(c, hold, asked != nil)
	switch {
	case hold != nil:
		// Every fault is unseen while it clears, and that is no news of a step that was only a guess.
		if (news || c.isLast) && (!c.trial || hold.Code != NotConfirmed) {
			p.held(c.key(), hold)
		}
		endsByItself := []remedy.HoldCode{KubeletYoung, RuntimeYoung, PodYoung, AwaitingRetry}
		if slices.Contains(endsByItself, hold.Code) && c.faultAge() < YoungKubelet+twoRetries {
			p.plan.Again = remedy.Soon
		}
	case asked == nil && !p.askRetry.Due(now):
	case asked == nil:
		wait := askEvery
		if p.skipped(c) {
			wait = riskEvery
		}
		p.askRetry.Wait(now, wait+p.share(wait))
		p.plan.Command = &ask{candidate: c}
	case p.mode() == remedy.DryRun && asked.dry:
		p.pretend(c)
	case p.mode() == remedy.DryRun:
		p.plan.Command = &ask{candidate: c, dry: true}
	case !asked.prepare:
		p.plan.Command = &ask{candidate: c, prepare: true}
	case asked.withSlot() != c.withSlot():
		p.held(c.key(), newHold(APIUnreachable, "the API server came or went just now"))
	default:
		p.State.begin(newAttempt(c), asked.withSlot())
		p.events.Reset()
		_, starting := c.verb()
		begin := act{candidate: c, log: asked.log, announce: c.event(StepStarted, starting+c.describe())}
		if c.replacesPod() {
			p.plan.Command = &replacePod{begin}
		} else {
			p.plan.Command = &restartUnit{act: begin, quit: c.wantsStacks() && c.survey.Risks.NoQuit == ""}
		}
	}
}

// useSurvey gives the candidate the last command's survey, and returns that command.
// It returns nil unless the survey is fresh, and is for the same fault of the same run of the unit.
func (p *planner) useSurvey(c *candidate) *ask {
	now, unit := p.Evidence.Now, c.unit()
	asked, ok := p.Last.Command.(*ask)
	if !ok || !p.Last.Fresh(now) || asked.finding.Reason != c.finding.Reason || asked.unit().Name != unit.Name || !asked.unit().Started.Equal(unit.Started) {
		return nil
	}
	if !asked.answer.Cluster.Unreachable {
		p.offlineAt = time.Time{}
	} else if p.offlineAt.IsZero() {
		p.offlineAt = now.Add(p.share(p.Policy.OfflineDelay))
	}
	c.survey, c.offlineWait = asked.answer, p.offlineAt.Sub(now)
	return asked
}

func (p *planner) share(d time.Duration) time.Duration { return time.Duration(p.Chance * float64(d)) }

func (p *planner) held(step stepKey, hold *remedy.Hold) {
	event := hold.Event(StepHeld, "Not "+step.String(), step.reason)
	if event.Action = step.action; p.mode() == remedy.DryRun && len(p.pretended) > 0 {
		event.Message += ". This is a dry run, which counts the steps that it would have taken"
	}
	p.once(event)
}

// once reports a hold or a dry run. It does not repeat an earlier agent's message, if the fault has had no break since.
func (p *planner) once(e remedy.Event) {
	old := p.inherited
	unbroken := func(f engine.Finding) bool { return f.Reason == e.Reason && !remedy.Stamp(f.Since).After(old.Time) }
	if p.events.Last.Step == "" && old.Message == e.Message && slices.ContainsFunc(p.Findings, unbroken) {
		p.events.Inherit(old)
	}
	p.events.Once(p.Now.Time, e)
}
