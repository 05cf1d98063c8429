// Package quarantine decides when a node is tainted, and when it is released.
package quarantine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// Name is the quarantine's name in a remedy.Status.
const Name = "quarantine"

const (
	// RetryAfter is the first wait after a hold or a failure.
	RetryAfter = 5 * time.Second
	// inFlight is the longest that a request whose answer was lost may still take effect.
	inFlight = 30 * time.Second
)

// A Remedy taints one node and releases it. It runs in every mode, since an agent
// with quarantine off still removes a taint that an earlier agent left.
type Remedy struct {
	// Events is shared with the moves, whose holds show in the same annotation and metric.
	Events remedy.Events

	installed remedy.Mode
	api       API
	getPolicy func() Policy

	// These are the input and the output of one Reconcile.
	remedy.Tick
	now      time.Time
	mode     remedy.Mode
	policy   Policy
	node     Node
	faults   []engine.Finding
	plan     remedy.Plan
	settled  *Settled
	upheldBy []engine.Finding

	// state is stored on the node. The rest is lost with the agent.
	state   State
	started time.Time
	// pretended is the reason of the taint that a dry run would have.
	pretended catalog.Reason
	// seen is when the fault last showed, and testFailed when a measurement or the canary last showed it.
	seen, testFailed time.Time
	// recovered is since when the fault's end has been verified.
	recovered time.Time
	// taintSeen is when this agent first saw the present taint.
	taintSeen time.Time
	// lifting is the event to send once the taint has gone.
	lifting remedy.Event
	// noSlot means that the node is known to hold no slot, whatever its claim.
	noSlot bool
	// size and slots are the fleet's, at the last survey.
	size, slots int

	askRetry, keepRetry, releaseRetry remedy.Retry
	// freeFrom is when the slot may be freed, if no taint has shown by then.
	freeFrom time.Time
}

// New returns the remedy. It calls policy at each tick.
func New(mode remedy.Mode, api API, policy func() Policy) *Remedy {
	return &Remedy{installed: mode, api: api, getPolicy: policy}
}

// Observe implements remedy.Remedy.
func (r *Remedy) Observe(ctx context.Context, t remedy.Tick) (ready bool, err error) {
	if t.Pool.Guessed {
		return false, nil // A guess must not lift a taint.
	}
	switch r.installed.AtMost(t.Pool.Limits.Quarantine) {
	case remedy.On:
		err = r.api.Sweep(ctx)
	case remedy.DryRun:
		err = r.api.DryRun().Sweep(ctx)
	}
	if err != nil {
		err = fmt.Errorf("cannot look for a quarantine slot that an earlier agent left: %w", err)
	}
	r.policy = r.getPolicy()
	r.node, ready = r.api.Node()
	return ready, err
}

// Reconcile implements remedy.Remedy.
func (r *Remedy) Reconcile(t remedy.Tick) remedy.Plan {
	r.Tick, r.now, r.faults, r.plan, r.settled = t, t.Evidence.Now, faultsOf(t.Findings), remedy.Plan{}, nil
	if r.started.IsZero() {
		r.start()
	}
	r.chooseMode()
	r.noteTaint()
	r.noteResult()
	switch {
	case r.node.Tainted && r.mode == remedy.Off:
		r.lift(StepLifted, ", since "+r.say("quarantine is not on", "the dry run has ended"))
	case r.node.Tainted:
		r.whileTainted()
	default:
		r.whileUntainted()
	}
	r.state.Last = r.Events.Last
	r.plan.Events, r.plan.Annotations = r.Events.Take(), map[string]string{Annotation: r.state.Encode()}
	if r.installed != remedy.Off {
		r.plan.Status = remedy.Status{Remedy: Name, Hold: r.Events.Hold}
	}
	if r.state.Phase == Tainted && !r.state.DryRun {
		r.plan.Status.Since, r.plan.Status.Reason = r.state.Since, r.state.Reason
	}
	return r.plan
}

// start takes over from the last agent, which may have died with a request on its way.
func (r *Remedy) start() {
	r.state, r.started, r.freeFrom = r.node.Stored, r.now, r.now.Add(inFlight)
	r.Events.Inherit(r.state.Last)
	if r.state.DryRun && r.state.Phase == Tainted {
		r.pretended = r.state.Reason
	}
	if r.state.Since.After(r.now) {
		r.state.Since = r.now // The clock has been set back.
	}
}

// noteTaint makes the state agree with the taint on the node, whoever added or removed it.
func (r *Remedy) noteTaint() {
	state := &r.state
	unclaimed := state.Claim == 0
	if r.node.Tainted {
		state.Reason, state.Claim = r.node.TaintedFor, cmp.Or(state.Claim, 1)
		r.taintSeen, r.noSlot = cmp.Or(r.taintSeen, r.now), false
	}
	switch {
	case r.node.Tainted && state.Phase != Tainted:
		if state.Phase == Open && r.now.Sub(state.Since) > r.policy.MaxProbation {
			state.Strikes = 0
		}
		state.Phase, state.Since = Tainted, r.now
		state.Strikes++
		r.forgetHolds()
		message := "Tainted the node for " + string(state.Reason) + ", to keep new pods off it"
		if state.DryRun {
			message = fmt.Sprintf("Would taint the node for %s, within the fleet's cap of %d. %s", state.Reason, r.slots, r.whyDry())
		} else if unclaimed {
			message = "Found the agent's taint on the node, with no record of it, and took it over"
		}
		r.tell(remedy.Event{Step: StepTainted, Reason: state.Reason, Message: message, Warning: true})
	case !r.node.Tainted && state.Phase == Tainted:
		// If a person removed the taint, the agent does not put it straight back.
		event := cmp.Or(r.lifting, remedy.Event{
			Step: StepProbation, Reason: state.Reason, Message: "The taint was removed. It comes back if the fault shows again",
		})
		state.Phase, state.Since = Open, r.now
		if event.Step == StepProbation {
			state.Phase = OnProbation
		}
		// The slot may be freed at once: a patch that is still on its way names an older version of the node, and will fail.
		r.lifting, r.taintSeen, r.recovered, r.freeFrom = remedy.Event{}, time.Time{}, time.Time{}, time.Time{}
		r.forgetHolds()
		r.tell(event)
	}
}

func (r *Remedy) noteResult() {
	// errIf gives the command's error, or else one for a write that the API server accepted and the node does not show.
	errIf := func(undone bool) error {
		if r.Last.Err == nil && undone {
			return errors.New("the change of the taint did not last: look for a webhook or a controller that undoes it")
		}
		return r.Last.Err
	}
	switch c := r.Last.Command.(type) {
	case *Ask:
		if c.Survey.Err == nil {
			r.size, r.slots = c.Survey.Size, r.policy.MaxNodes.Cap(c.Survey.Size)
		}
	case *taint:
		if c.Task == Keep {
			r.noteKept(errIf(r.node.Tainted && r.node.TaintedFor != c.Reason))
			return
		}
		err := errIf(!r.node.Tainted)
		hold := refusal(err)
		r.keepRetry.Wait(r.now, keepEvery)
		if r.noSlot = hold != nil; r.noSlot {
			r.refused(c.Reason, hold)
		} else if err != nil {
			r.freeFrom = r.now.Add(inFlight)
			r.refused(c.Reason, Failure(err))
		}
	case *release:
		r.noteReleased(errIf(r.node.Tainted))
	}
}

func (r *Remedy) whileUntainted() {
	if r.mode == remedy.Off {
		r.state.Phase = Open
	}
	if r.state.Phase == OnProbation {
		r.watchProbation()
	}
	fault, doubt, found := r.candidate()
	found = found && r.mode != remedy.Off
	wanted := found && doubt == nil
	switch {
	case wanted:
		r.pursue(fault)
	case found:
		event := doubt.Event(StepHeld, "Not tainting the node", fault.Reason)
		event.Warning = doubt.Code != AwaitingCanary && doubt.Code != AwaitingWitness
		r.Events.Once(r.now, event)
	default:
		r.forgetHolds()
	}
	if !wanted && r.state.Phase == Open {
		r.state.Verification = ""
	}
	// A node that is paused or leaving must not keep a slot.
	stillTrying := wanted && r.Events.Hold != remedy.Paused && r.Events.Hold != remedy.NodeLeaving
	if r.state.Claim > 0 && !stillTrying && r.plan.Command == nil {
		r.freeSlot()
	}
	if r.mode == remedy.Off && r.state.Claim == 0 {
		r.state, r.Events.Last = State{}, remedy.Event{}
	}
}

// pursue takes the next step toward a taint, unless something holds it.
func (r *Remedy) pursue(fault engine.Finding) {
	if slices.Contains([]remedy.HoldCode{LogOnly, AwaitingCanary, AwaitingWitness, SharedFault, NotSeenNow}, r.Events.Hold) {
		r.Events.Hold = ""
	}
	survey, fresh := r.survey()
	if !fresh {
		return
	}
	if hold := r.fleetHold(survey); hold != nil {
		r.refused(fault.Reason, hold)
		return
	}
	if r.state.Claim == 0 {
		r.state.Claim, r.noSlot = 1, true
	}
	if r.node.Stored.Claim == 0 {
		// The claim reaches the node in a moment, unless the agent cannot write there.
		if r.backOff(time.Second); r.askRetry.Failures < 4 {
			r.plan.Again = remedy.Soon
		}
		return
	}
	r.state.Verification, r.seen = verificationOf(fault), fault.Seen
	r.plan.Command = &taint{r.taints(), Command{Taint, fault.Reason, r.slots, r.Pool.Groups}}
}

// survey returns the last result, if that is a fresh survey. Otherwise it asks for one when that is due.
func (r *Remedy) survey() (_ Survey, fresh bool) {
	if ask, ok := r.Last.Command.(*Ask); ok && r.Last.Fresh(r.now) {
		return ask.Survey, true
	}
	if r.askRetry.Due(r.now) {
		r.plan.Command = &Ask{API: r.api}
	}
	return Survey{}, false
}

func (r *Remedy) fleetHold(survey Survey) *remedy.Hold {
	switch hold := survey.Hold(); {
	case hold != nil || r.slots > 0:
		return hold
	case r.size == 0:
		return &remedy.Hold{Code: FleetSizeUnknown, Message: "no DaemonSet of the agent's tells the fleet's size: set quarantine.maxNodes to a number"}
	default:
		return &remedy.Hold{Code: OnlyNode, Message: "it is the fleet's only node"}
	}
}

// refused reports a hold whose end only another request can show.
func (r *Remedy) refused(reason catalog.Reason, hold *remedy.Hold) {
	r.Events.Once(r.now, hold.Event(StepHeld, "Not tainting the node", reason))
	r.backOff(RetryAfter)
}

// backOff puts the next survey off. The wait grows until a whole fleet of held nodes makes
// about fleetReads requests a second. In a large fleet it starts near that limit.
func (r *Remedy) backOff(first time.Duration) {
	const fleetReads, surveyReads, slotReads = 100, 3, 2 // A slot takes a read of its Lease and one of its holder.
	limit := max(4*RetryAfter, time.Duration(r.size*(surveyReads+slotReads*r.slots))*time.Second/fleetReads)
	switch r.Events.Hold {
	case RequestFailed:
		limit = max(limit, time.Minute) // The fleet's size may not be known.
	case CapReached, OnlyNode, remedy.Paused:
		first = max(first, limit/4)
	}
	r.askRetry.BackOff(r.now, first, limit, r.Chance/2)
}

func (r *Remedy) forgetHolds() {
	r.Events.Reset()
	r.askRetry = remedy.Retry{}
	if step := r.Events.Last.Step; step == StepHeld || step == StepDryRun {
		r.Events.Last = remedy.Event{}
	}
}
