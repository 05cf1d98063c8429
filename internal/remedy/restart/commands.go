package restart

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// A Host is the node, as far as a restart touches it.
type Host interface {
	Now() Moment
	Risks(context.Context, Unit) Risks
	RuntimeHangs(ctx context.Context, runtime, kubelet Unit) bool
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
	// TakeDry takes a slot that only other dry runs count, and fails as Take does.
	TakeDry(ctx context.Context, slots int, controlPlane bool, life time.Duration) error
}

// inspect surveys the host and the cluster.
func (c *candidate) inspect(ctx context.Context) Survey {
	var survey Survey
	if !c.replacesPod() {
		survey.Risks = c.Host.Risks(ctx, c.unit())
	}
	if survey.Kubelet = survey.Risks; c.action.name != catalog.RestartKubelet {
		survey.Kubelet = c.Host.Risks(ctx, kubeletUnit(c.Evidence))
	}
	survey.RuntimeHangs = c.mayBlameKubeletForRuntime() && c.Host.RuntimeHangs(ctx, runtimeUnit(c.Evidence), c.unit())
	if survey.Cluster = c.Fleet.Read(ctx); c.replacesPod() && survey.Cluster.Err == nil && !c.pod.Static {
		survey.Pod = c.SystemPods.SurveyPod(ctx, c.pod.Pod, c.owner, c.mode() == remedy.On)
	}
	return survey
}

// peek is inspect, and also asks whether a slot is free.
func (c *candidate) peek(ctx context.Context) Survey {
	survey := c.inspect(ctx)
	if survey.Cluster.Err == nil {
		survey.SlotErr = c.Fleet.Peek(ctx, c.Policy.Slots, survey.Cluster.ControlPlane)
	}
	return survey
}

// ask makes a survey. With prepare it first takes a slot for a minute and reads the log,
// so that nothing slow comes between the last survey and the restart.
type ask struct {
	*candidate
	prepare bool
	// dry stands for prepare in a dry run.
	dry bool

	answer Survey
	log    []string
}

func (c *ask) Do(ctx context.Context, _ func(remedy.Plan)) error {
	if c.dry {
		c.answer = c.takeDrySlot(ctx)
		return nil
	} else if !c.prepare {
		c.answer = c.peek(ctx)
		return nil
	}
	if c.withSlot() {
		if c.answer.SlotErr = c.Fleet.Take(ctx, c.Policy.Slots, c.survey.Cluster.ControlPlane); c.answer.SlotErr != nil {
			return nil
		}
	}
	if c.log = c.Host.RecentLog(ctx, kubeletUnit(c.Evidence)); c.unit().Runtime {
		c.log = append(c.log, c.Host.RecentLog(ctx, c.unit())...)
	}
	c.answer = c.inspect(ctx)
	return nil
}

// An act is the part that every step's last command has.
type act struct {
	*candidate
	log []string
	// announce is sent as the step is taken.
	announce remedy.Event

	// stopped is why it was not taken.
	stopped *remedy.Hold
}

// inSlot saves the evidence and marks the slot, and then takes the step. It gives the slot back if nothing was done.
func (c *act) inSlot(ctx context.Context, step func(announce remedy.Event, saved string) error) (err error) {
	saved, saveErr := saveEvidence(c.StateDir, c.Evidence, c.finding, c.log)
	if saveErr != nil {
		c.stopped = newHold(StateUnusable, fmt.Sprintf("cannot save the evidence (%v): make %s writable, with some room", saveErr, c.StateDir))
	} else if c.withSlot() {
		c.stopped = SlotHold(c.Fleet.Mark(ctx, c.Policy.SlotHold, c.finding.Reason))
	}
	if c.stopped == nil {
		announce := c.announce
		announce.Message += ". The evidence is in the state folder, as " + saved
		err = step(announce, saved)
	}
	if c.stopped != nil || errors.Is(err, systemd.ErrNotSent) {
		// The cause may be that the agent is being stopped, and then no tick follows to free the slot.
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = c.Fleet.Drop(last)
	}
	return err
}

// restartUnit asks systemd once.
type restartUnit struct {
	act
	// quit restarts the kubelet by SIGQUIT, for its stacks.
	quit bool
}

func (c *restartUnit) Do(ctx context.Context, report func(remedy.Plan)) error {
	return c.inSlot(ctx, func(announce remedy.Event, saved string) error {
		return c.restartWithStacks(ctx, announce, saved, report)
	})
}

// restartWithStacks announces the restart and makes it. It saves the stacks beside the evidence, and goes on if there are none.
func (c *restartUnit) restartWithStacks(ctx context.Context, announce remedy.Event, saved string, report func(remedy.Plan)) error {
	began, restart := time.Now(), c.Host.Restart
	var stacks, whyNone string
	switch {
	case c.quit:
		restart = c.Host.Quit
		announce.Message += ". The kubelet gets SIGQUIT, and the stacks that it logs go beside that"
	case c.unit().Runtime:
		if stacks, whyNone = c.Host.DumpStacks(ctx, c.unit()); stacks == "" {
			announce.Message += ". It lacks the runtime's stacks: " + whyNone
		} else if err := saveStacks(c.StateDir, saved, stacks); err != nil {
			announce.Message += fmt.Sprintf(". The runtime's stacks are only in its log (%v)", err)
		} else {
			announce.Message += ", with the runtime's stacks beside it"
		}
	}
	report(remedy.Plan{Events: []remedy.Event{announce}, Annotations: annotation(announce)})
	err := restart(ctx, c.unit().Name)
	// A runtime that was only slow may have logged its stacks since.
	if c.quit || c.unit().Runtime && stacks == "" {
		if stacks = c.Host.LoggedStacks(ctx, c.unit(), began); stacks != "" {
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
