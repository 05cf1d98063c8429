package quarantine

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
	// schedulerLag lets the scheduler see the taint, so that no replacement comes back.
	schedulerLag = 5 * time.Second
	// repairFirst lets a restart start the pods where they are, which also proves its cure.
	repairFirst = 3 * time.Minute
)

// noteArrivals notes the pods that were bound before the scheduler knew of the taint. It does
// not go by their times of creation, which are from the API server's clock and not the node's.
func (p *planner) noteArrivals() {
	memory := &p.Memory
	if p.now.Sub(memory.taintSeen) > schedulerLag && memory.cameBefore != nil || !p.Evidence.Pods.Known {
		return
	}
	memory.cameBefore = []string{}
	for _, pod := range p.Evidence.Pods.All {
		memory.cameBefore = append(memory.cameBefore, pod.UID)
	}
}

// move takes the next step toward deleting one stuck pod.
func (p *planner) move(faults []engine.Finding) {
	memory := &p.Memory
	pod, found := p.nextToMove(faults)
	if !found {
		p.forgetMoveHold()
		return
	}
	repairable := func(f engine.Finding) bool { return f.Repair != catalog.NoRepair && f.Repair != "" }
	if p.Repair == remedy.On && slices.ContainsFunc(faults, repairable) && p.now.Sub(p.State.Since) < repairFirst {
		return
	}
	p.out.Busy = memory.hold == ""
	if p.now.Sub(memory.taintSeen) < schedulerLag || p.now.Before(memory.nextMove) || !p.surveyed() {
		return
	}
	if why := p.pauseHold(); why != nil {
		p.held("Not moving pods", p.State.Reason, why)
		p.backOff(retryAfter)
		return
	}
	memory.nextMove = p.now.Add(time.Minute / time.Duration(p.Policy.MovesPerMinute))
	const format = "Deleted the pod %s, which %s kept from starting, so that %s makes another elsewhere"
	message := fmt.Sprintf(format, text.Quote(pod.FullName()), p.State.Reason, text.Quote(pod.Controller))
	p.out.Command = Command{Task: Move, Reason: p.State.Reason, Pod: pod, Message: message}
}

// nextToMove takes the pods in turn, so that one which may not be deleted holds up no other.
func (p *planner) nextToMove(faults []engine.Finding) (next evidence.Pod, found bool) {
	if p.MovePods != remedy.On {
		return next, false
	}
	for _, f := range faults {
		for _, pod := range p.stuckBy(f) {
			// A pod that came in spite of the taint would be followed by its replacement.
			cameAnyway := !slices.Contains(p.Memory.cameBefore, pod.UID)
			if !f.AllowsAction() || !pod.Movable() || !p.Evidence.Cgroups.NoContainer[pod.UID] || cameAnyway {
				continue
			}
			if !found || slices.Index(p.Memory.tried, pod.UID) < slices.Index(p.Memory.tried, next.UID) {
				next, found = pod, true
			}
		}
	}
	return next, found
}

func (p *planner) noteMoved() {
	last, memory := p.Last, &p.Memory
	// Only the pods that are still here are kept, with the one just tried last.
	memory.tried = slices.DeleteFunc(slices.Clone(memory.tried), func(uid string) bool {
		return uid == last.Pod.UID || !slices.ContainsFunc(p.Evidence.Pods.All, func(pod evidence.Pod) bool { return pod.UID == uid })
	})
	memory.tried = append(memory.tried, last.Pod.UID)
	if last.Err != nil {
		p.held("Not moving pods", last.Reason, &hold{RequestFailed, last.Err.Error()})
		p.backOff(retryAfter)
		return
	}
	p.forgetMoveHold()
	if memory.refusals = 0; last.Moved {
		p.tell(remedy.Event{Step: StepMoved, Reason: last.Reason, Message: last.Message})
	}
}

// forgetMoveHold keeps what was told, so that a hold which returns gives no second event.
func (p *planner) forgetMoveHold() {
	if p.Memory.hold = ""; p.State.Last.Step == StepHeld {
		p.State.Last = remedy.Event{}
	}
}
