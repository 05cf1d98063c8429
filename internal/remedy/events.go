package remedy

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Step is the reason of a Kubernetes event.
type Step string

// A HoldCode names a reason not to act.
type HoldCode string

// The holds that every remedy shares.
const (
	Paused      HoldCode = "Paused"
	NodeLeaving HoldCode = "NodeLeaving"
)

// A Hold is a reason not to act.
type Hold struct {
	Code    HoldCode `json:"code"`
	Message string   `json:"message"`
}

// Event reports the hold. What is the start of its message, such as "Not tainting the node".
func (h *Hold) Event(step Step, what string, reason catalog.Reason) Event {
	return Event{Step: step, Reason: reason, Hold: h.Code, Warning: true, Message: fmt.Sprintf("%s for %s (%s): %s", what, reason, h.Code, h.Message)}
}

// An Event is a step that a remedy has taken. It is stored in annotations, so later releases must read its JSON form.
type Event struct {
	Step    Step           `json:"step"`
	Action  catalog.Repair `json:"action,omitempty"`
	Reason  catalog.Reason `json:"reason"`
	Hold    HoldCode       `json:"hold,omitempty"`
	Message string         `json:"message"`
	Time    time.Time      `json:"time"`
	// Would is the step that a dry run left out.
	Would Step `json:"would,omitempty"`

	// LogOnly means that it is not worth a Kubernetes event.
	Warning, LogOnly bool `json:"-"`
	// Took is how long a cure took.
	Took time.Duration `json:"-"`
	// Run is the canary's result. RunEnded is false while a failed run goes on trying, and where no run was made.
	Run      evidence.CanaryRun `json:"-"`
	RunEnded bool               `json:"-"`
	// Interim means that the run is no verdict, so that the last one stays.
	Interim bool `json:"-"`
	// Comparison, if set, replaces the witnesses' last outcome. An event that has no message only carries it.
	Comparison *evidence.Comparison `json:"-"`
}

// AsDryRun returns the event that tells of this step when it is not taken.
func (e Event) AsDryRun(step Step) Event {
	e.Step, e.Would, e.Warning = step, e.Step, false
	return e
}

// Problem is an event for the agent's log alone, about a request that will be tried again.
func Problem(err error) Event { return Event{Message: err.Error(), Warning: true, LogOnly: true} }

// Events collects a remedy's events, and sends each hold only once.
type Events struct {
	// Hold is what stands in the way now, and Last is the event that the node should show.
	Hold HoldCode
	Last Event
	// sent holds what Once has sent since the last Reset.
	sent, pending []Event
}

// Add sends an event.
func (l *Events) Add(now time.Time, e Event) {
	e.Time = now
	l.Last, l.pending = e, append(slices.Clip(l.pending), e)
}

// Once sends a hold or a dry run only the first time since Reset, even if holds take turns.
func (l *Events) Once(now time.Time, e Event) {
	same := func(other Event) bool { return other.Step == e.Step && other.Hold == e.Hold }
	if l.Hold = e.Hold; !slices.ContainsFunc(l.sent, same) {
		l.sent = append(slices.Clip(l.sent), e)
		l.Add(now, e)
	} else if !same(l.Last) || l.Last.Reason != e.Reason {
		l.Last, l.Last.Time = e, now
	}
}

// Inherit takes over the event that an earlier agent left on the node, so that Once does not repeat it.
func (l *Events) Inherit(e Event) { l.Last, l.sent = e, []Event{e} }

// Reset forgets the holds, when the fault has ended or the remedy has acted.
func (l *Events) Reset() { l.Hold, l.sent = "", nil }

// Take returns the events that have been added since it was last called.
func (l *Events) Take() (events []Event) {
	events, l.pending = l.pending, nil
	return events
}

// Encode gives the JSON of an annotation. It takes only this program's own types, which always encode.
func Encode[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// Stamp is a time as annotations hold it.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }
