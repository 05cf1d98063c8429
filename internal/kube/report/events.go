package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/kube"
)

type queuedEvent struct {
	kube.Event
	name string
}

// maxQueuedEvents bounds what waits for an API server that is away.
const maxQueuedEvents = 50

// Emit sends an event, once, as soon as the API server takes it. client-go's
// recorder would drop some, as its rate limit is shared by all reasons.
func (r *Reporter) Emit(event kube.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue(event)
	r.nudge()
}

func (r *Reporter) queue(event kube.Event) {
	// Two events of one name would count as one, and a coarse clock can give the same time twice.
	r.lastStamp = max(r.lastStamp+1, time.Now().UnixNano())
	name := fmt.Sprintf("%.200s.%x", r.client.NodeName, r.lastStamp)
	r.events = append(r.events[max(0, len(r.events)+1-maxQueuedEvents):], queuedEvent{event, name})
}

// announce queues the event for a change of status or reason.
func (r *Reporter) announce(before, now engine.Verdict, at time.Time) {
	event := kube.Event{Warning: now.Status != engine.False, Reason: string(now.Reason), Message: now.Message, Time: at}
	switch {
	case before.Status == now.Status && before.Reason == now.Reason:
		return
	case now.Status == engine.Unknown:
		event.Message = fmt.Sprintf("%s is Unknown: %s", now.Condition, now.Message)
	case now.Status == engine.False && before.Status == engine.True:
		event.Message = fmt.Sprintf("%s has cleared. %s", before.Reason, now.Message)
	case now.Status == engine.False && before.Status != engine.Unknown:
		return
	}
	r.queue(event)
}

// sendEvents empties the queue, which can take ten seconds at the client's rate. So after
// each event it gives way to a signal in urgent, which it leaves there.
func (r *Reporter) sendEvents(ctx context.Context, urgent <-chan struct{}) error {
	for {
		r.mu.Lock()
		if len(r.events) == 0 {
			r.mu.Unlock()
			return nil
		}
		event := r.events[0]
		r.mu.Unlock()
		err := r.createEvent(ctx, event)
		if err != nil && !refused(err) {
			return err
		}
		r.mu.Lock()
		r.events = slices.DeleteFunc(r.events, func(queued queuedEvent) bool { return queued.name == event.name })
		r.mu.Unlock()
		if err != nil || len(urgent) > 0 {
			return err
		}
	}
}

func (r *Reporter) createEvent(ctx context.Context, event queuedEvent) error {
	// 'kubectl describe node' shows an event only if it has a UID, and accepts the node's name as one.
	node := corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: r.client.NodeName, UID: types.UID(r.client.NodeName)}
	err := r.client.CreateEvent(ctx, event.name, node, event.Event)
	if apierrors.IsAlreadyExists(err) {
		return nil // The reply to the last try was lost.
	}
	return kube.Explain(err, "create events in the default namespace")
}
