package action

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// do carries out one intent.
func (r *Runner) do(ctx context.Context, intent restart.Intent, look restart.Look) restart.Result {
	result, slots := restart.Result{Intent: intent}, look.Policy.Slots
	switch intent.Task {
	case restart.Ask:
		result.Survey = r.survey(ctx, intent)
		if cluster := result.Survey.Cluster; cluster.Err == nil {
			result.Survey.SlotErr = r.Fleet.Peek(ctx, slots, cluster.ControlPlane)
		}
	case restart.Prepare:
		result.Survey = r.prepare(ctx, intent, slots)
	case restart.Restart:
		result = r.restart(ctx, intent, look)
	case restart.DropSlot:
		r.log = nil
		result.Err = r.Fleet.Drop(ctx)
	case restart.FreeSlot:
		result.Err = r.Fleet.Free(ctx, slots)
	default:
		return result
	}
	result.Ended = time.Now()
	return result
}

func (r *Runner) survey(ctx context.Context, intent restart.Intent) restart.Survey {
	survey := restart.Survey{Risks: r.Host.Risks(ctx, intent.Unit)}
	survey.Kubelet = survey.Risks
	if intent.Unit.Runtime {
		survey.Kubelet = r.Host.Risks(ctx, intent.Kubelet)
	}
	survey.Cluster = r.Fleet.Read(ctx)
	return survey
}

// prepare does all that is slow, so that the survey and the look which follow are fresh.
func (r *Runner) prepare(ctx context.Context, intent restart.Intent, slots int) restart.Survey {
	if intent.WithSlot {
		if err := r.Fleet.Take(ctx, slots, intent.ControlPlane); err != nil {
			return restart.Survey{SlotErr: err}
		}
	}
	r.log = r.Host.RecentLog(ctx, intent.Kubelet)
	if intent.Unit.Runtime {
		r.log = append(r.log, r.Host.RecentLog(ctx, intent.Unit)...)
	}
	return r.survey(ctx, intent)
}

func (r *Runner) restart(ctx context.Context, intent restart.Intent, look restart.Look) restart.Result {
	result := restart.Result{Intent: intent}
	saved, err := saveEvidence(r.StateDir, look.Evidence, intent.Finding, r.log)
	r.log = nil
	if err != nil {
		message := fmt.Sprintf("cannot save the evidence (%v): make %s writable, with some room", err, r.StateDir)
		result.Hold = restart.NewHold(restart.StateUnusable, message)
	} else if intent.WithSlot {
		result.Hold = restart.SlotHold(r.Fleet.Mark(ctx, look.Policy.SlotHold, intent.Finding.Reason))
	}
	if result.Hold == nil {
		err := r.restartWithStacks(ctx, intent, saved)
		// After any other error the restart may still happen, and the proof finds out.
		if result.NotSent = errors.Is(err, systemd.ErrNotSent); result.NotSent || errors.Is(err, systemd.ErrJobFailed) {
			result.Err = err
		}
	}
	if result.Hold != nil || result.NotSent {
		// The cause may be that the agent is being stopped, and then no plan follows to free the slot.
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = r.Fleet.Drop(last)
	}
	return result
}

// restartWithStacks announces the restart and makes it. The stacks go beside the evidence. A want of them stops nothing.
func (r *Runner) restartWithStacks(ctx context.Context, intent restart.Intent, saved string) error {
	began, restart, announce := time.Now(), r.Host.Restart, intent.Announce
	announce.Message += ". The evidence is in the state folder, as " + saved
	var stacks, whyNone string
	switch {
	case intent.Quit:
		restart = r.Host.Quit
		announce.Message += ". The kubelet gets SIGQUIT, and the stacks that it logs go beside that"
	case intent.Unit.Runtime:
		if stacks, whyNone = r.Host.DumpStacks(ctx, intent.Unit); stacks == "" {
			announce.Message += ". It lacks the runtime's stacks: " + whyNone
		} else if err := saveStacks(r.StateDir, saved, stacks); err != nil {
			announce.Message += fmt.Sprintf(". The runtime's stacks are only in its log (%v)", err)
		} else {
			announce.Message += ", with the runtime's stacks beside it"
		}
	}
	r.Tell(announce)
	err := restart(ctx, intent.Unit.Name)
	// A runtime that was stopped by a signal may answer when systemd wakes it to end it.
	if intent.Quit || intent.Unit.Runtime && stacks == "" {
		if stacks = r.Host.LoggedStacks(ctx, intent.Unit, began); stacks != "" {
			_ = saveStacks(r.StateDir, saved, stacks) // They are in the journal too.
		}
	}
	return err
}
