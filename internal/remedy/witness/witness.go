// Package witness asks other nodes to run the test that fails on this one, and so tells a node's own fault from a shared one.
package witness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const (
	// Patience is how long a node waits for its witnesses.
	Patience = 40 * time.Second
	// No canary ends before firstPoll.
	firstPoll = 2 * time.Second
	pollEvery = time.Second
	// sizeLasts is how long the fleet's size is believed.
	sizeLasts = time.Hour
)

// A Remedy turns the engine's question into a comparison.
type Remedy struct {
	// Wish, if set, gives the hand-over's at each tick.
	Wish func() Wish

	api  API
	wish Wish
	// shown has the question that stands, and the outcome that the agent was last given for it.
	shown    evidence.Comparison
	schedule schedule
	// held is set while this node has a slot.
	held *heldSlot
	// logged means that a failed request has been logged since the last asking that worked.
	logged bool

	// lastTry is when the last asking ended, and spread is the share of fleetWait that must follow it.
	// They outlast a question, so that a fault which comes and goes on every node costs no more than one that stays.
	lastTry time.Time
	spread  float64
	size    int
	sizeAge remedy.Retry

	// These are for one call of Reconcile.
	tick remedy.Tick
	now  time.Time
	plan remedy.Plan
}

// A Wish is for an outcome from after Since. Its question is asked only while the engine has none.
type Wish struct {
	evidence.Question
	Since time.Time
}

// A heldSlot is this node's own asking.
type heldSlot struct {
	Round
	deadline, nextPoll time.Time
	// abandoned means that its question has gone.
	abandoned bool
}

// New returns a remedy that has asked nothing.
func New(api API) *Remedy { return &Remedy{api: api} }

// Observe implements remedy.Remedy.
func (r *Remedy) Observe(context.Context, remedy.Tick) (ready bool, _ error) {
	if r.Wish != nil {
		r.wish = r.Wish()
	}
	return true, nil
}

// Reconcile takes in the last command's result, and gives the next. No command waits for a witness,
// so that the comparison is reset as soon as its question goes.
func (r *Remedy) Reconcile(t remedy.Tick) remedy.Plan {
	r.tick, r.now, r.plan = t, t.Evidence.Now, remedy.Plan{}
	r.takeResult(t.Last)
	if question := cmp.Or(t.Canary.Question, r.wish.Question); question != r.shown.Question {
		r.turnTo(question)
	}
	switch {
	case r.held != nil:
		r.awaitAnswers()
	case r.shown.Question != evidence.Question{}:
		r.askIfDue()
	}
	return r.plan
}

func (r *Remedy) turnTo(question evidence.Question) {
	if r.shown.Outcome != "" {
		r.plan.Events = []remedy.Event{{LogOnly: true, Comparison: &evidence.Comparison{}}}
	}
	if r.held != nil {
		r.held.abandoned = true
	}
	r.shown, r.schedule = evidence.Comparison{Question: question}, schedule{}
}

func (r *Remedy) askIfDue() {
	if r.shown.Outcome == evidence.OwnFault || r.shown.Outcome == evidence.NoAnswer {
		r.schedule.heed(r.tick, r.shown.Test)
	}
	if r.shown.Time.Before(r.wish.Since) {
		r.schedule.due = time.Time{}
	}
	if r.spread > 0 && r.sizeAge.Due(r.now) {
		r.plan.Command = &readSize{api: r.api}
		return
	}
	due := remedy.Latest(r.schedule.due, r.lastTry.Add(time.Duration(r.spread*float64(fleetWait(r.size)))))
	if r.now.Before(due) {
		r.plan.Again = due.Sub(r.now)
		return
	}
	r.plan.Command = &ask{api: r.api, test: r.shown.Test}
}

func (r *Remedy) awaitAnswers() {
	held, question := r.held, r.shown.Question
	switch {
	case held.abandoned:
		r.plan.Command = &freeSlot{api: r.api}
	case held.settled(question) != "":
		r.plan.Command = &freeSlot{r.api, held.voters(question, abstained)}
	case held.nextPoll.After(held.deadline):
		r.plan.Command = &freeSlot{r.api, held.voters(question, abstained, pending)}
	case r.now.Before(held.nextPoll):
		r.plan.Again = held.nextPoll.Sub(r.now)
	default:
		r.plan.Command = &poll{api: r.api, nodes: held.voters(question, pending)}
	}
}

func (r *Remedy) takeResult(last remedy.Result) {
	switch c := last.Command.(type) {
	case *ask:
		r.asked(c.round, last.Err)
	case *poll:
		r.logOnce(last.Err)
		r.held.nextPoll = r.now.Add(pollEvery)
		for i, w := range r.held.Witnesses {
			if slices.Contains(c.nodes, w.Name) {
				r.held.Witnesses[i].Answers = c.answers[w.Name]
			}
		}
	case *freeSlot:
		r.freed(last.Err)
	case *readSize:
		if r.sizeAge.Wait(r.now, sizeLasts); last.Err == nil {
			r.size = c.size
		}
	}
}

func (r *Remedy) asked(round Round, err error) {
	switch {
	case err != nil:
		r.logOnce(err)
		r.conclude(Round{}, evidence.NoAnswer)
		r.yield()
	case round.Own && len(round.Witnesses) > 0:
		r.held = &heldSlot{Round: round, deadline: r.now.Add(Patience), nextPoll: r.now.Add(firstPoll)}
	case round.Own:
		r.logged, r.spread = false, 0
		r.conclude(round, evidence.NoAnswer)
	default:
		// Another node chose these witnesses, so they may spare this node and never blame it.
		if round.settled(r.shown.Question) == evidence.SharedFault {
			r.conclude(round, evidence.SharedFault)
		}
		r.yield()
	}
}

// freed ends this node's own asking. The outcome waits for this moment, since only a slot
// that nobody else has written to shows that the witnesses could see the request.
func (r *Remedy) freed(err error) {
	held := r.held
	if r.held = nil; held.abandoned {
		return
	}
	r.logOnce(err)
	switch outcome := held.outcomeIf(r.shown.Question, abstained); {
	case outcome == evidence.SharedFault:
		r.conclude(held.Round, outcome)
		r.yield()
	case errors.Is(err, ErrSlotLost):
		r.yield()
	case err != nil:
		r.conclude(Round{}, evidence.NoAnswer)
		r.yield()
	default:
		r.conclude(held.Round, outcome)
		r.spread = 0
	}
	// Witnesses that all stay silent may be ones that could not be read.
	if err == nil && r.shown.Outcome != evidence.NoAnswer {
		r.logged = false
	}
}

// yield makes the next asking wait its turn in the fleet, since many nodes may be asking.
func (r *Remedy) yield() { r.lastTry, r.spread = r.now, 0.5+r.tick.Chance }

// conclude hands an outcome to the agent. Only a new outcome that has witnesses is told in an event.
func (r *Remedy) conclude(round Round, outcome evidence.ComparisonOutcome) {
	question, changed := r.shown.Question, outcome != r.shown.Outcome
	r.shown = evidence.Comparison{
		Question: question, Outcome: outcome, Time: r.now, Passed: round.voters(question, passed), Failed: round.voters(question, failed),
	}
	if r.shown.Shared = round.pathsWith(question, evidence.SharedFault); round.Own {
		r.shown.Own = round.pathsWith(question, evidence.OwnFault)
	}
	event := remedy.Event{LogOnly: true}
	if changed && len(round.Witnesses) > 0 {
		event = describe(r.shown, round.voters(question, abstained, pending))
		// A path that works nowhere may be closed by design.
		event.LogOnly = question.Path&^r.tick.Canary.Paths.Record.Expected != 0 && outcome != evidence.OwnFault
	}
	event.Comparison = new(r.shown)
	r.plan.Events = append(r.plan.Events, event)
	r.schedule.after(r.now, outcome, changed)
}

func (r *Remedy) logOnce(err error) {
	if err != nil && !r.logged {
		r.logged = true
		r.plan.Events = append(r.plan.Events, remedy.Problem(fmt.Errorf("no witness can be asked: %w", err)))
	}
}
