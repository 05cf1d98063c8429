package restart

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// A Host is the node, as far as a restart touches it.
type Host interface {
	Now() Moment
	Risks(context.Context, Unit) Risks
	BusyPods() []string
	RecentLog(context.Context, Unit) []string
	// Restart fails as systemd.Client's TryRestart does.
	Restart(ctx context.Context, unit string) error
	// Quit restarts a kubelet in a way that makes it log its stacks.
	Quit(ctx context.Context, unit string) error
	// DumpStacks asks the runtime for its stacks, and LoggedStacks finds those that a unit has logged. Each waits a few seconds at most.
	DumpStacks(context.Context, Unit) (stacks, whyNone string)
	LoggedStacks(ctx context.Context, unit Unit, since time.Time) string
}

// A Fleet is the API server, as far as a restart needs it.
type Fleet interface {
	// Cached and LastEvent read from the watches. Cached reports false if they are not working.
	Cached() (remedy.Cluster, bool)
	LastEvent() remedy.Event
	Read(context.Context) remedy.Cluster
	// Peek and Take return a *NoSlotError if the node could have no slot.
	Peek(ctx context.Context, slots int, controlPlane bool) error
	Take(ctx context.Context, slots int, controlPlane bool) error
	// Mark makes the slot outlast this agent. Drop gives up a slot that Take took
	// and that was not marked before. Free gives up any slot.
	Mark(ctx context.Context, hold time.Duration, reason catalog.Reason) error
	Drop(context.Context) error
	Free(ctx context.Context, slots int) error
}

// A target is what a command is about.
type target struct {
	Options
	policy Policy
	// unit is the one to restart. kubelet is the same, unless that is the runtime.
	unit, kubelet Unit
	finding       engine.Finding
	// withSlot is false with no API server.
	withSlot, controlPlane bool
}

func (t target) inspect(ctx context.Context) Survey {
	survey := Survey{Risks: t.Host.Risks(ctx, t.unit)}
	if survey.Kubelet = survey.Risks; t.unit.Runtime {
		survey.Kubelet = t.Host.Risks(ctx, t.kubelet)
	}
	survey.Cluster = t.Fleet.Read(ctx)
	return survey
}

// peek adds whether a slot is free.
func (t target) peek(ctx context.Context) Survey {
	survey := t.inspect(ctx)
	if survey.Cluster.Err == nil {
		survey.SlotErr = t.Fleet.Peek(ctx, t.policy.Slots, survey.Cluster.ControlPlane)
	}
	return survey
}

// ask makes a survey. With prepare it first takes a slot for a minute and reads the log,
// so that nothing slow comes between the last survey and the restart.
type ask struct {
	target
	prepare bool

	survey Survey
	log    []string
}

func (c *ask) Do(ctx context.Context, _ func(remedy.Plan)) error {
	if !c.prepare {
		c.survey = c.peek(ctx)
		return nil
	}
	if c.withSlot {
		if c.survey.SlotErr = c.Fleet.Take(ctx, c.policy.Slots, c.controlPlane); c.survey.SlotErr != nil {
			return nil
		}
	}
	if c.log = c.Host.RecentLog(ctx, c.kubelet); c.unit.Runtime {
		c.log = append(c.log, c.Host.RecentLog(ctx, c.unit)...)
	}
	c.survey = c.inspect(ctx)
	return nil
}

// restartUnit saves the evidence, marks the slot, and asks systemd once.
type restartUnit struct {
	target
	evidence evidence.Evidence
	log      []string
	// quit restarts the kubelet by SIGQUIT, for its stacks.
	quit bool
	// announce is sent just before systemd is asked.
	announce remedy.Event

	// hold is why systemd was not asked.
	hold *remedy.Hold
}

func (c *restartUnit) Do(ctx context.Context, report func(remedy.Plan)) (err error) {
	saved, saveErr := saveEvidence(c.StateDir, c.evidence, c.finding, c.log)
	if saveErr != nil {
		c.hold = newHold(StateUnusable, fmt.Sprintf("cannot save the evidence (%v): make %s writable, with some room", saveErr, c.StateDir))
	} else if c.withSlot {
		c.hold = SlotHold(c.Fleet.Mark(ctx, c.policy.SlotHold, c.finding.Reason))
	}
	if c.hold == nil {
		err = c.restartWithStacks(ctx, saved, report)
	}
	if c.hold != nil || errors.Is(err, systemd.ErrNotSent) {
		// The cause may be that the agent is being stopped, and then no tick follows to free the slot.
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = c.Fleet.Drop(last)
	}
	return err
}

// restartWithStacks announces the restart and makes it. It saves the stacks beside the evidence, and goes on if there are none.
func (c *restartUnit) restartWithStacks(ctx context.Context, saved string, report func(remedy.Plan)) error {
	began, restart, announce := time.Now(), c.Host.Restart, c.announce
	announce.Message += ". The evidence is in the state folder, as " + saved
	var stacks, whyNone string
	switch {
	case c.quit:
		restart = c.Host.Quit
		announce.Message += ". The kubelet gets SIGQUIT, and the stacks that it logs go beside that"
	case c.unit.Runtime:
		if stacks, whyNone = c.Host.DumpStacks(ctx, c.unit); stacks == "" {
			announce.Message += ". It lacks the runtime's stacks: " + whyNone
		} else if err := saveStacks(c.StateDir, saved, stacks); err != nil {
			announce.Message += fmt.Sprintf(". The runtime's stacks are only in its log (%v)", err)
		} else {
			announce.Message += ", with the runtime's stacks beside it"
		}
	}
	report(remedy.Plan{Events: []remedy.Event{announce}, Annotations: annotation(announce)})
	err := restart(ctx, c.unit.Name)
	// A runtime that was only slow may have logged its stacks since.
	if c.quit || c.unit.Runtime && stacks == "" {
		if stacks = c.Host.LoggedStacks(ctx, c.unit, began); stacks != "" {
			_ = saveStacks(c.StateDir, saved, stacks) // They are in the journal too.
		}
	}
	return err
}

// dropSlot undoes the prepare of a restart that did not follow.
type dropSlot struct{ fleet Fleet }

func (c *dropSlot) Do(ctx context.Context, _ func(remedy.Plan)) error { return c.fleet.Drop(ctx) }

// freeSlot gives up every slot that the node holds.
type freeSlot struct {
	fleet Fleet
	slots int
}

func (c *freeSlot) Do(ctx context.Context, _ func(remedy.Plan)) error {
	return c.fleet.Free(ctx, c.slots)
}
