// Package handover decides when a node needs what the agent never does, such as a reboot
// or a new machine. It says so in a condition, which other programs act on.
package handover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// Name is the hand-over's name in a remedy.Status.
	Name = "hand-over"

	// recent is how old the test's last failure, and the witnesses' pass, may be.
	recent = time.Minute
	// askEvery is how often a node that is handed over, or held, reads the pauses.
	askEvery = 20 * time.Second
)

// API is the API server, as far as a hand-over needs it.
type API interface {
	quarantine.API
	// HandOver reads from the watch.
	HandOver() Node
}

// Node is what the node's object shows.
type Node struct {
	// Shown is the condition, whose Status is empty if the node has none.
	Shown  engine.Verdict
	Stored State
	Boot   string
}

// A Remedy keeps the condition RemediationNeeded. It must follow its quarantine in one lane.
type Remedy struct {
	quarantine *quarantine.Remedy
	api        API
	getPolicy  func() Policy
	progress   func() restart.Progress
	wish       atomic.Pointer[witness.Wish]

	// These are the input and the output of one Reconcile.
	remedy.Tick
	policy Policy
	node   Node
	ladder restart.Progress
	plan   remedy.Plan

	started bool
	// dryRun means that message is only what the condition would say.
	dryRun bool
	state  State
	// message is the condition's while that is True, and empty otherwise.
	message string
	// spentSince is since when no remedy has been left for the taint's reason, which is spentFor. dueSince is since when the delay has been over.
	spentSince, dueSince time.Time
	spentFor             catalog.Reason
	// fleetHold is that of the last survey, and hold is what the condition's message names.
	fleetHold, hold *remedy.Hold
	askRetry        remedy.Retry
	events          remedy.Events
}

// New returns the remedy. It calls policy and progress at each tick.
func New(q *quarantine.Remedy, api API, policy func() Policy, progress func() restart.Progress) *Remedy {
	return &Remedy{quarantine: q, api: api, getPolicy: policy, progress: progress}
}

// Wish is what the witnesses should be asked. It may be called from any goroutine.
func (r *Remedy) Wish() witness.Wish { return *cmp.Or(r.wish.Load(), &witness.Wish{}) }

// Observe implements remedy.Remedy.
func (r *Remedy) Observe(context.Context, remedy.Tick) (ready bool, _ error) {
	r.policy, r.node, r.ladder = r.getPolicy(), r.api.HandOver(), r.progress()
	return true, nil
}

// Reconcile implements remedy.Remedy.
func (r *Remedy) Reconcile(t remedy.Tick) remedy.Plan {
	r.Tick, r.plan = t, remedy.Plan{}
	if !r.started {
		// A condition that went False at each start of the agent would look like a cure, and have the node rebooted again.
		if r.started, r.state = true, r.node.Stored; r.node.Shown.Status == engine.True {
			r.message = cmp.Or(r.node.Shown.Message, "An earlier agent has handed the node over.")
		}
	}
	if ask, asked := t.Last.Command.(*quarantine.Ask); asked {
		r.fleetHold = ask.Survey.Hold()
	}
	taint := r.quarantine.Standing()
	dryRun := taint.DryRun || t.Pool.Limits.HandOver == remedy.DryRun
	if r.ladder.DryRun && !dryRun {
		r.ladder = restart.NothingTried(remedy.DryRun)
	}
	switch {
	case !taint.Needed || t.Pool.Limits.HandOver == remedy.Off || dryRun != r.dryRun:
		r.dryRun = dryRun
		r.message, r.hold, r.fleetHold, r.spentSince, r.askRetry = "", nil, nil, time.Time{}, remedy.Retry{}
		r.events.Reset()
		r.wish.Store(nil)
	case r.message != "":
		r.whileHandedOver(taint)
	default:
		r.pursue(taint)
	}
	if r.quarantine.IsOn() || r.node.Shown.Status != "" {
		r.plan.Status = remedy.Status{Remedy: Name, Verdict: r.verdict()}
	}
	r.plan.Events, r.plan.Annotations = r.events.Take(), map[string]string{Annotation: r.state.Encode()}
	return r.plan
}

func (r *Remedy) verdict() engine.Verdict {
	v := engine.Verdict{Condition: catalog.RemediationNeeded, Status: engine.False, Reason: catalog.NotHandedOver, Message: "The agent has not given up on the node"}
	switch {
	case r.message != "" && r.dryRun:
		v.Message = "But for the dry run, the node would be handed over. " + r.message
	case r.message != "":
		v.Status, v.Reason, v.Message = engine.True, catalog.CuresExhausted, r.message
	case r.hold != nil:
		v.Message = fmt.Sprintf("The hand-over is held (%s): %s", r.hold.Code, text.Clip(r.hold.Message, 500))
	}
	return v
}

// pursue hands the node over once everything allows that at the same moment.
func (r *Remedy) pursue(taint quarantine.Standing) {
	now := r.Evidence.Now
	if !r.ladder.Spent || r.spentSince.IsZero() || r.spentFor != taint.Reason {
		r.spentSince, r.spentFor, r.hold = now, taint.Reason, nil
	}
	fault, fails := r.failing(taint)
	if now.Sub(r.spentSince) < r.policy.After || !fails {
		r.dueSince = time.Time{}
		r.wish.Store(nil)
		return
	}
	if r.rebooted() && now.Sub(r.state.Time) < r.policy.Cooldown {
		const format = "the node was handed over at %s, and has rebooted since. Another reboot may not help either, so the next must wait %s"
		r.held(fault.Reason, &remedy.Hold{Code: RebootedAlready, Message: fmt.Sprintf(format, r.state.Time.Format(time.RFC3339), text.Age(r.policy.Cooldown))})
		return
	}
	_, surveyed := r.Last.Command.(*quarantine.Ask)
	switch comparison, answered := r.compare(fault.Reason, now.Add(-recent)); {
	case !answered && now.Sub(r.dueSince) < 2*witness.Patience:
		r.plan.Again = remedy.Soon
	case comparison.Outcome == evidence.SharedFault:
		r.held(fault.Reason, sharedFault(comparison))
	case comparison.Outcome != evidence.OwnFault:
		r.held(fault.Reason, &remedy.Hold{Code: NoWitness, Message: "no other node has shown that the fault is this one's own. That needs the canary on both"})
	case !answered:
	case !surveyed || !r.Last.Fresh(now):
		r.ask()
	case r.fleetHold != nil:
		r.held(fault.Reason, r.fleetHold)
	default:
		r.handOver(fault.Reason, comparison.Passed)
	}
}

func (r *Remedy) handOver(reason catalog.Reason, witnesses []string) {
	now, taint := r.Evidence.Now, "is"
	if r.quarantine.Standing().DryRun {
		taint = "would be"
	}
	const format = "The node has %s, and %s tainted. The same test passes on %s. %s It needs a reboot, a new machine or a person."
	r.message, r.hold = fmt.Sprintf(format, reason, taint, text.Quote(text.List(witnesses, 3)), text.Clip(r.ladder.Account, 600)), nil
	// The condition's change has an event of its own.
	event := remedy.Event{Step: StepHandedOver, Reason: reason, Message: "Handed the node over. " + r.ladder.Account, LogOnly: true}
	if r.dryRun {
		event = event.AsDryRun(StepDryRun)
		event.Message, event.LogOnly = "Would hand the node over. "+r.message, false
	} else {
		r.state = State{Time: remedy.Stamp(now), Reason: reason, Boot: r.node.Boot}
	}
	r.events.Reset()
	r.events.Add(now, event)
	r.plan.Again = remedy.Soon
}

// whileHandedOver takes the hand-over back only for a pause or a shared fault. A remediator
// cordons, taints or deletes the node, and would take it for cured if that ended the condition.
func (r *Remedy) whileHandedOver(taint quarantine.Standing) {
	fault, fails := r.failing(taint)
	switch comparison, _ := r.compare(taint.Reason, time.Time{}); {
	case r.fleetHold != nil && r.fleetHold.Code == remedy.Paused:
		r.message = ""
		r.held(taint.Reason, r.fleetHold)
	case comparison.Outcome == evidence.SharedFault:
		r.message = ""
		r.held(taint.Reason, sharedFault(comparison))
	case fails && !r.dryRun && !fault.Standing && r.rebooted() && !r.state.NotCured:
		const news = " It has rebooted since, and the test still fails."
		r.state.NotCured, r.message = true, strings.TrimSuffix(r.message, news)+news
		message := fmt.Sprintf("The node has rebooted, and still has %s. %s stays True, so that no second reboot is asked for", fault.Reason, catalog.RemediationNeeded)
		r.events.Add(r.Evidence.Now, remedy.Event{Step: StepNotCured, Reason: fault.Reason, Message: message, Warning: true})
	default:
		r.ask()
	}
}

func (r *Remedy) rebooted() bool {
	return r.state.Boot != "" && r.node.Boot != "" && r.state.Boot != r.node.Boot
}

// failing returns the first fault whose test has just failed.
func (r *Remedy) failing(taint quarantine.Standing) (_ engine.Finding, fails bool) {
	at := slices.IndexFunc(taint.Faults, func(f engine.Finding) bool {
		return f.AllowsAction() && !f.Backlog && (!f.Standing || r.Evidence.Canary.FailedSince(r.Evidence.Now.Add(-recent)))
	})
	if at < 0 {
		return engine.Finding{}, false
	}
	return taint.Faults[at], true
}

// compare asks the witnesses for an answer from after then, and returns their last. The engine
// has no question of its own for a fault that lies inside the node, such as a read-only disk.
func (r *Remedy) compare(reason catalog.Reason, then time.Time) (_ evidence.Comparison, answered bool) {
	own := evidence.Question{Test: evidence.StartTest, Reason: reason}
	r.wish.Store(&witness.Wish{Question: own, Since: then})
	r.dueSince = cmp.Or(r.dueSince, r.Evidence.Now)
	if last := r.Evidence.Canary.Comparison; last.Question == cmp.Or(r.Canary.Question, own) && last.Outcome != "" {
		return last, !last.Time.Before(then)
	}
	return evidence.Comparison{}, false
}

func sharedFault(c evidence.Comparison) *remedy.Hold {
	return &remedy.Hold{Code: quarantine.SharedFault, Message: "the same test fails on " + text.Quote(text.List(c.Failed, 3))}
}

func (r *Remedy) ask() {
	if now := r.Evidence.Now; r.askRetry.Due(now) {
		r.askRetry.Wait(now, askEvery)
		r.plan.Command = &quarantine.Ask{API: r.api}
	}
}

func (r *Remedy) held(reason catalog.Reason, hold *remedy.Hold) {
	r.hold = hold
	r.events.Once(r.Evidence.Now, hold.Event(StepHeld, "Not handing the node over", reason))
}
