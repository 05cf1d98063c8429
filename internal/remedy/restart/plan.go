// Package restart decides what to do about findings, and judges what came of it.
// It is pure: package action does the work, and keeps the state on disk.
package restart

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// askEvery is the least time between the requests of a node that is held.
	askEvery = 10 * time.Second
	// riskEvery is that for a node that a risk holds. A survey starts a unit on the host, and a risk seldom goes by itself.
	riskEvery   = 30 * time.Second
	dryRunEvery = time.Minute
	// surveyLife is how old a survey may be when it is acted on.
	surveyLife = 10 * time.Second
)

// A Look is the node at one moment, what was made of it, and the limits then in force.
type Look struct {
	Evidence evidence.Evidence
	Findings []engine.Finding
	// Waiters and Passed are those of the diagnosis.
	Waiters []engine.Waiter
	Passed  map[evidence.Stage]time.Time
	Policy  Policy
}

// PodRanSince reports whether a pod, the canary included, has got a sandbox and
// started a container since then.
func (l Look) PodRanSince(then time.Time) bool {
	return l.Passed[evidence.StageSandbox].After(then) && l.Passed[evidence.StageContainer].After(then)
}

// A Situation is all that a plan rests on.
type Situation struct {
	Look
	Mode remedy.Mode
	// Offline allows acting with no API server.
	Offline bool
	// Now is the moment of the look.
	Now Moment
	// BusyPods holds the UIDs of the pod cgroups that have processes. It is
	// needed only while the API server's pods are not known.
	BusyPods []string
	// Cluster is what the watches show, if ClusterKnown.
	Cluster      remedy.Cluster
	ClusterKnown bool
	State        State
	StateErr     error
	Memory       Memory
	// Last is the result of the last plan's intent, which ended before the look began.
	Last Result
	// Chance is a random number from 0 to 1, which spreads a fleet's requests.
	Chance float64
}

// Memory is what one plan hands to the next. Unlike State, it may be lost.
type Memory struct {
	fault catalog.Reason
	// offlineAt is when the random wait with no API server ends.
	offlineAt         time.Time
	nextAsk, nextFree time.Time
	// told is the hold or the dry run that was last told of, if it still stands.
	told remedy.Event
}

// A Plan is what to do now: store State, tell remedy.Event, and only then carry out Intent.
type Plan struct {
	State  State
	Memory Memory
	News   []remedy.Event
	Intent Intent
	// Hold is what stands in the way, if anything does.
	Hold remedy.HoldCode
	// SlotSince is when the node marked the slot that it still has, or zero.
	SlotSince time.Time
	// Busy means that an action is under way, or about to be.
	Busy bool
}

// A planner works on its own copy of the situation.
type planner struct {
	Situation
	out Plan
}

func newPlanner(s Situation) *planner {
	s.State.Attempts = slices.Clone(s.State.Attempts)
	return &planner{Situation: s}
}

// Next returns the plan for a situation.
func Next(s Situation) Plan {
	p := newPlanner(s)
	acting := p.Mode == remedy.On && p.StateErr == nil
	if acting {
		p.rememberCluster()
		p.noteResult()
		p.verify()
	}
	if c, wanted := p.choose(); !wanted {
		p.Memory = Memory{nextFree: p.Memory.nextFree}
	} else if !acting || !p.State.underWay() {
		p.pursue(c)
	}
	if p.out.Intent.Task == 0 && p.Mode == remedy.On {
		p.giveUpSlot()
	}
	p.out.State, p.out.Memory, p.out.Hold = p.State, p.Memory, p.Memory.told.Hold
	p.out.Busy = p.out.Busy || acting && p.State.underWay()
	if attempt, keeps := p.keepsSlot(); keeps {
		p.out.SlotSince = attempt.At.Time
	}
	return p.out
}

// pursue takes the next step toward an action, unless something holds it.
func (p *planner) pursue(c *candidate) {
	now, memory := p.Evidence.Now, &p.Memory
	if memory.fault != c.finding.Reason {
		*memory = Memory{fault: c.finding.Reason, nextFree: memory.nextFree}
	}
	surveyed := p.useSurvey(c)
	intent := c.intent()
	switch hold := c.hold(); {
	case hold != nil:
		p.held(c.action, c.finding.Reason, hold)
		endsByItself := hold.Code == KubeletYoung || hold.Code == RuntimeYoung || hold.Code == AwaitingRetry
		p.out.Busy = endsByItself && c.faultAge() < YoungKubelet+twoRetries
		return
	case !surveyed && now.Before(memory.nextAsk):
		return
	case !surveyed:
		wait := askEvery
		if slices.Contains(Ignorable(), memory.told.Hold) {
			wait = riskEvery
		}
		memory.nextAsk = now.Add(wait + p.share(wait))
		intent.Task = Ask
	case p.Mode != remedy.On:
		memory.nextAsk = now.Add(dryRunEvery)
		p.tellOnce(c.news(StepDryRun, "Would restart "+c.describe()+". Set --repair=on to allow it"))
		return
	case p.Last.Task != Prepare:
		intent.Task, p.out.Busy = Prepare, true
	case p.Last.WithSlot != intent.WithSlot:
		p.held(c.action, c.finding.Reason, NewHold(APIUnreachable, "the API server came or went just now"))
		return
	default:
		p.State.begin(newAttempt(c), intent.WithSlot)
		memory.told = remedy.Event{}
		intent.Task = Restart
		intent.Quit = c.wantsStacks() && c.survey.Risks.NoQuit == ""
		intent.Announce = c.news(StepStarted, "Restarting "+c.describe())
	}
	p.out.Intent = intent
}

// useSurvey gives the candidate the last result, if that is a fresh survey for
// the same fault of the same run.
func (p *planner) useSurvey(c *candidate) bool {
	now, last, unit := p.Evidence.Now, p.Last, c.action.unit(p.Evidence)
	isSurvey := last.Task == Ask || last.Task == Prepare
	same := last.Finding.Reason == c.finding.Reason && last.Unit.Name == unit.Name && last.Unit.Started.Equal(unit.Started)
	if !isSurvey || !same || now.Sub(last.Ended) > surveyLife {
		return false
	}
	if !last.Survey.Cluster.Unreachable {
		p.Memory.offlineAt = time.Time{}
	} else if p.Memory.offlineAt.IsZero() {
		p.Memory.offlineAt = now.Add(p.share(p.Policy.OfflineDelay))
	}
	c.survey, c.offlineWait = last.Survey, p.Memory.offlineAt.Sub(now)
	return true
}

func (p *planner) share(d time.Duration) time.Duration { return time.Duration(p.Chance * float64(d)) }

func (c *candidate) intent() Intent {
	cluster := c.survey.Cluster
	return Intent{
		Unit: c.action.unit(c.Evidence), Kubelet: KubeletUnit(c.Evidence), Finding: c.finding,
		WithSlot: cluster.Err == nil, ControlPlane: cluster.ControlPlane,
	}
}

func (c *candidate) news(step remedy.Step, message string) remedy.Event {
	return remedy.Event{Step: step, Action: c.action.name, Reason: c.finding.Reason, Message: message, Time: c.Now.Time}
}

func (c *candidate) describe() string {
	description := fmt.Sprintf("%s for %s", c.action.unit(c.Evidence).Name, c.finding.Reason)
	if c.survey.Cluster.Err != nil {
		description += ", with no API server and so no slot"
	}
	if dependents := c.survey.Risks.Dependents; len(dependents) > 0 {
		description += ". With it systemd restarts " + text.List(dependents, 3)
	}
	if why := c.survey.Risks.NoQuit; c.wantsStacks() && why != "" {
		description += ". Its stacks cannot be had safely: " + why
	}
	return description
}

func (p *planner) held(a action, reason catalog.Reason, hold *Hold) {
	message := fmt.Sprintf("Not restarting the %s for %s (%s): %s", a.noun, reason, hold.Code, hold.Message)
	p.tellOnce(remedy.Event{Step: StepHeld, Action: a.name, Reason: reason, Hold: hold.Code, Message: message})
}

// tellOnce tells of a hold or a dry run once, however long it lasts.
func (p *planner) tellOnce(news remedy.Event) {
	if told := p.Memory.told; news.Step != told.Step || news.Hold != told.Hold {
		p.Memory.told = news
		p.tell(news)
	}
}

func (p *planner) tell(news remedy.Event) {
	news.Time = p.Now.Time
	p.out.News = append(p.out.News, news)
}

// A DryRunResult is what an agent with repair on would do now.
type DryRunResult struct {
	Reason catalog.Reason `json:"reason"`
	Unit   string         `json:"unit"`
	// Hold is nil if it would restart the unit.
	Hold *Hold `json:"hold"`
	// Unchecked names the risks that could not be checked. Each holds, unless the policy ignores it.
	Unchecked []string `json:"unchecked"`
}

// Preview returns nil where nothing calls for an action. Otherwise it also
// returns an Ask, whose answer completes it if that is given as s.Last.
func Preview(s Situation) (*DryRunResult, Intent) {
	p := newPlanner(s)
	c, wanted := p.choose()
	if !wanted {
		return nil, Intent{}
	}
	p.useSurvey(c)
	ask := c.intent()
	ask.Task = Ask
	return &DryRunResult{c.finding.Reason, ask.Unit.Name, c.hold(), c.unchecked()}, ask
}
