// Package quarantine decides when a node is tainted and released, and which of
// its stuck pods are moved. It is pure.
package quarantine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

const (
	// surveyLife is how old a survey may be when it is acted on.
	surveyLife = 10 * time.Second
	// retryAfter is the first wait after a hold or a failure.
	retryAfter = 5 * time.Second
	// fleetReads is about how many requests a second a whole fleet of held nodes makes.
	fleetReads = 100
	// inFlight outlasts any request whose answer was lost, so that no taint can land after it.
	inFlight = 30 * time.Second
)

// A Situation is all that a plan rests on.
type Situation struct {
	restart.Look
	Policy Policy
	// Mode is that of quarantine.
	Mode, MovePods, Repair remedy.Mode
	Node
	State  State
	Memory Memory
	// Last is the result of the last plan's intent.
	Last Result
	// Chance is a random number from 0 to 1, which spreads a fleet's requests.
	Chance float64
}

// Node is what the node's object shows.
type Node struct {
	// Tainted means that it has the agent's taint, for TaintedFor.
	Tainted    bool
	TaintedFor catalog.Reason
	Stored     State
	// Unknown lists the conditions that have that status.
	Unknown []catalog.Condition
}

// Memory is what one plan hands to the next. Unlike State, it may be lost.
type Memory struct {
	started time.Time
	// seen is when the fault last showed, and recovered since when its end is proved.
	seen, recovered time.Time
	// provedSick is when a measurement or the canary last showed it.
	provedSick time.Time
	// taintSeen is when this agent first saw the present taint.
	taintSeen time.Time
	// cameBefore holds the UIDs of the pods that were on the node by then.
	cameBefore []string
	// lifting is the news to tell once the taint is seen to have gone.
	lifting remedy.Event
	// placeless means that the node is known to hold no place, whatever its claim.
	placeless bool
	// size and places are the fleet's, at the last survey.
	size, places int

	nextAsk, nextKeep, nextMove, nextRelease time.Time
	// freeFrom is when the place may be freed, if no taint has shown by then.
	freeFrom           time.Time
	refusals, failures int
	hold               remedy.HoldCode
	told               []remedy.Event
	// tried holds the UIDs of the pods that it has tried to move, the latest last.
	tried []string
}

// A Plan is what to do now: store State, tell remedy.Event, and carry out Command.
type Plan struct {
	State   State
	Memory  Memory
	News    []remedy.Event
	Command Command
	// Hold is what stands in the way, if anything does.
	Hold remedy.HoldCode
	// Busy means that the next step is due within seconds.
	Busy bool
}

// A planner works on its own copy of the situation.
type planner struct {
	Situation
	now    time.Time
	faults []engine.Finding
	out    Plan
}

// Next returns the plan for a situation.
func Next(s Situation) Plan {
	p := &planner{Situation: s, now: s.Evidence.Now, faults: faultsOf(s.Findings)}
	if p.Memory.started.IsZero() {
		p.start()
	}
	p.noteTaint()
	p.noteResult()
	switch {
	case p.Tainted && p.Mode != remedy.On:
		p.lift(StepLifted, "Removed the taint, since quarantine is not on")
	case p.Tainted:
		p.whileTainted()
	default:
		p.whileUntainted()
	}
	p.out.State, p.out.Memory, p.out.Hold = p.State, p.Memory, p.Memory.hold
	return p.out
}

// start takes over from the last agent, which may have died with a request on its way.
func (p *planner) start() {
	p.State = p.Stored
	p.Memory = Memory{started: p.now, freeFrom: p.now.Add(inFlight), told: []remedy.Event{p.State.Last}}
	if p.State.Since.After(p.now) {
		p.State.Since = p.now // The clock has been set back.
	}
}

// noteTaint brings the state in line with the node, which has the last word.
func (p *planner) noteTaint() {
	state, memory := &p.State, &p.Memory
	unclaimed := state.Claim == 0
	if p.Tainted {
		state.Reason, memory.placeless = p.TaintedFor, false
		memory.taintSeen = cmp.Or(memory.taintSeen, p.now)
		state.Claim = cmp.Or(state.Claim, 1)
	}
	switch {
	case p.Tainted && state.Phase != Tainted:
		if state.Phase == Open && p.now.Sub(state.Since) > p.Policy.MaxProbation {
			state.Strikes = 0
		}
		state.Phase, state.Since = Tainted, p.now
		state.Strikes++
		p.forgetHolds()
		message := "Tainted the node for " + string(state.Reason) + ", to keep new pods off it"
		if unclaimed {
			message = "Found the agent's taint on the node, with no record of it, and took it over"
		}
		p.tell(remedy.Event{Step: StepTainted, Reason: state.Reason, Message: message})
	case !p.Tainted && state.Phase == Tainted:
		// The agent does not fight a person who removes the taint.
		news := cmp.Or(memory.lifting, remedy.Event{
			Step: StepProbation, Reason: state.Reason, Message: "The taint was removed. It comes back if the fault shows again",
		})
		state.Phase, state.Since = Open, p.now
		if news.Step == StepProbation {
			state.Phase = OnProbation
		}
		memory.cameBefore = nil
		// A patch names the version of the node that it was made for, so none on its way can land now.
		memory.lifting, memory.taintSeen, memory.recovered, memory.freeFrom = remedy.Event{}, time.Time{}, time.Time{}, time.Time{}
		p.forgetHolds()
		p.tell(news)
	}
}

// undone reports whether a write that the API server took has left no mark on the node.
func (p *planner) undone() bool {
	switch p.Last.Task {
	case Taint:
		return !p.Tainted
	case Keep:
		return p.Tainted && p.TaintedFor != p.Last.Reason
	case Release:
		return p.Tainted
	}
	return false
}

func (p *planner) noteResult() {
	if p.Last.Err == nil && p.undone() {
		p.Last.Err = errors.New("the change of the taint did not last: look for a webhook or a controller that undoes it")
	}
	last, memory := p.Last, &p.Memory
	why := refusal(last.Err)
	switch last.Task {
	case Ask:
		if last.Survey.Err == nil {
			memory.size, memory.places = last.Survey.Size, p.Policy.MaxNodes.Cap(last.Survey.Size)
		}
	case Taint:
		memory.placeless, memory.nextKeep = why != nil, p.now.Add(keepEvery)
		if why != nil {
			p.refused(last.Reason, why)
		} else if last.Err != nil {
			memory.freeFrom = p.now.Add(inFlight)
			p.refused(last.Reason, &hold{RequestFailed, last.Err.Error()})
		}
	case Keep:
		p.noteKept(why)
	case Move:
		p.noteMoved()
	case Release:
		p.noteReleased()
	}
}

// refusal returns the hold for an error by which the fleet allows no taint. The node then holds no place.
func refusal(err error) *hold {
	if _, full := errors.AsType[*FullError](err); full {
		return &hold{CapReached, err.Error() + ". If they share its fault, fix that; or raise quarantine.maxNodes"}
	} else if errors.Is(err, ErrLastNode) {
		return &hold{OnlyNode, err.Error()}
	}
	return nil
}

func (p *planner) whileUntainted() {
	if p.Mode != remedy.On {
		p.State.Phase = Open
	}
	if p.State.Phase == OnProbation {
		p.watchProbation()
	}
	fault, doubt, found := p.candidate()
	wanted := found && doubt == nil && p.Mode != remedy.Off
	switch {
	case wanted:
		p.pursue(fault)
	case found && p.Mode != remedy.Off:
		p.held("Not tainting the node", fault.Reason, doubt)
	default:
		p.forgetHolds()
	}
	if !wanted && p.State.Phase == Open {
		p.State.Proof = ""
	}
	// A node that is paused or leaving must not sit on a place.
	stillTrying := wanted && p.Mode == remedy.On && !slices.Contains([]remedy.HoldCode{Paused, NodeLeaving}, p.Memory.hold)
	if p.State.Claim > 0 && !stillTrying && p.out.Command.Task == 0 {
		p.freePlace()
	}
	if p.Mode == remedy.Off && p.State.Claim == 0 {
		p.State = State{}
	}
}

// pursue takes the next step toward a taint, unless something holds it.
func (p *planner) pursue(fault engine.Finding) {
	memory := &p.Memory
	if slices.Contains([]remedy.HoldCode{LogOnly, AwaitingCanary, NotSeenNow}, memory.hold) {
		memory.hold = ""
	}
	if !p.surveyed() {
		return
	}
	if why := p.fleetHold(); why != nil {
		p.refused(fault.Reason, why)
		return
	}
	if p.Mode != remedy.On {
		memory.hold, memory.nextAsk = "", p.now.Add(p.Policy.MaxProbation)
		const format = "Would taint the node for %s, within the fleet's cap of %d. Set --quarantine=on to allow it"
		p.tellOnce(remedy.Event{Step: StepDryRun, Reason: fault.Reason, Message: fmt.Sprintf(format, fault.Reason, memory.places)})
		return
	}
	if p.State.Claim == 0 {
		p.State.Claim, memory.placeless = 1, true
	}
	if p.Stored.Claim == 0 {
		// The claim takes a moment to reach the node, unless the agent cannot write there.
		p.backOff(time.Second)
		p.out.Busy = memory.refusals < 4
		return
	}
	p.State.Proof, memory.seen = proofOf(fault), fault.Seen
	p.out.Command = Command{Task: Taint, Reason: fault.Reason, Cap: memory.places}
}

// surveyed reports whether the last result is a fresh survey. If it is not, it asks for one when that is due.
func (p *planner) surveyed() bool {
	if p.Last.Task == Ask && p.now.Sub(p.Last.Ended) <= surveyLife {
		return true
	}
	if !p.now.Before(p.Memory.nextAsk) {
		p.out.Command = Command{Task: Ask}
	}
	return false
}

// pauseHold is what stops both a taint and a move.
func (p *planner) pauseHold() *hold {
	switch survey := p.Last.Survey; {
	case survey.Err != nil:
		return &hold{RequestFailed, survey.Err.Error()}
	case survey.Pause != "":
		return &hold{Paused, survey.Pause}
	case survey.Leaving != "":
		return &hold{NodeLeaving, survey.Leaving}
	}
	return nil
}

func (p *planner) fleetHold() *hold {
	switch why := p.pauseHold(); {
	case why != nil || p.Memory.places > 0:
		return why
	case p.Memory.size == 0:
		return &hold{FleetSizeUnknown, "no DaemonSet of the agent's tells the fleet's size: set quarantine.maxNodes to a number"}
	default:
		return &hold{OnlyNode, "it is the fleet's only node"}
	}
}

// refused tells of a hold that only another request can show to have ended.
func (p *planner) refused(reason catalog.Reason, why *hold) {
	p.held("Not tainting the node", reason, why)
	p.backOff(retryAfter)
}

// backOff puts the next survey off. The wait grows to what keeps a whole fleet
// of held nodes within fleetReads, and in a large fleet it starts near that.
func (p *planner) backOff(least time.Duration) {
	memory := &p.Memory
	const surveyReads, placeReads = 3, 2 // A place is its Lease and its holder.
	most := max(4*retryAfter, time.Duration(memory.size*(surveyReads+placeReads*memory.places))*time.Second/fleetReads)
	switch memory.hold {
	case RequestFailed:
		most = max(most, time.Minute) // The fleet's size may not be known.
	case CapReached, OnlyNode, Paused:
		least = max(least, most/4)
	}
	memory.refusals++
	wait := doubled(least, memory.refusals, most)
	memory.nextAsk = p.now.Add(wait + time.Duration(p.Chance*float64(wait)/2))
}

func (p *planner) held(what string, reason catalog.Reason, why *hold) {
	p.Memory.hold = why.code
	p.tellOnce(remedy.Event{Step: StepHeld, Reason: reason, Hold: why.code, Message: fmt.Sprintf("%s for %s (%s): %s", what, reason, why.code, why.why)})
}

// tellOnce gives each hold one event for as long as the fault lasts, even if holds take turns.
func (p *planner) tellOnce(news remedy.Event) {
	same := func(other remedy.Event) bool { return other.Step == news.Step && other.Hold == news.Hold }
	if !slices.ContainsFunc(p.Memory.told, same) {
		p.Memory.told = append(slices.Clone(p.Memory.told), news)
		p.tell(news)
	} else if !same(p.State.Last) || p.State.Last.Reason != news.Reason {
		p.State.Last, p.State.Last.Time = news, p.now
	}
}

func (p *planner) forgetHolds() {
	p.Memory.hold, p.Memory.told, p.Memory.refusals, p.Memory.nextAsk = "", nil, 0, time.Time{}
	if step := p.State.Last.Step; step == StepHeld || step == StepDryRun {
		p.State.Last = remedy.Event{}
	}
}

func (p *planner) tell(news remedy.Event) {
	news.Time = p.now
	if p.out.News = append(p.out.News, news); news.Step != StepMoved {
		p.State.Last = news
	}
}
