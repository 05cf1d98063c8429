// Package report writes the agent's conditions, annotations and events on its node.
package report

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// A View is the node as last seen. A *watch.View is one.
type View interface {
	Node() (*corev1.Node, error)
	PutNode(*corev1.Node)
}

// A Reporter is the one writer of the agent's conditions and events. It
// coalesces, retries and heartbeats, and never holds up its caller.
type Reporter struct {
	// Heartbeat is the least time between writes while nothing changes.
	Heartbeat time.Duration

	client *kube.Client
	view   View
	log    *zap.Logger
	wake   chan struct{}
	// statusChanged holds a signal while a condition's change of status has yet to be written.
	statusChanged chan struct{}

	mu         sync.Mutex
	conditions []*condition
	records    []evidence.Record
	// fromRules are the conditions of the config's rules. Each is removed when its rule is.
	fromRules   []string
	annotations map[string]string
	// unwanted are annotations to remove once. A person may set them again.
	unwanted []string
	events   []queuedEvent
	// lastStamp is in the name of the last event.
	lastStamp int64
	lastErr   error

	nextBeat time.Time
}

// A condition is a verdict with its history.
type condition struct {
	engine.Verdict
	since time.Time
	// first is the verdict that this process began with, until it has been
	// compared with what the node says.
	first *engine.Verdict
}

// New returns a Reporter for the client's node.
func New(client *kube.Client, view View, log *zap.Logger) *Reporter {
	return &Reporter{
		Heartbeat: 5 * time.Minute, client: client, view: view, log: log, wake: make(chan struct{}, 1), statusChanged: make(chan struct{}, 1),
		annotations: map[string]string{}, lastErr: errors.New("nothing has been reported yet"),
	}
}

// Publish makes these the agent's conditions, and the findings behind them.
func (r *Reporter) Publish(verdicts []engine.Verdict, records []evidence.Record, now time.Time) {
	node, _ := r.view.Node()
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.conditions
	r.conditions, r.fromRules, r.records = nil, nil, records
	for _, verdict := range verdicts {
		c := &condition{Verdict: verdict, since: now, first: &verdict}
		if at := slices.IndexFunc(before, func(c *condition) bool { return c.Condition == verdict.Condition }); at >= 0 {
			c = before[at]
			r.announce(c.Verdict, verdict, now)
			if c.Status != verdict.Status {
				c.since = now
				signal(r.statusChanged)
			}
			c.Verdict = verdict
		}
		// The writer may be backing off, and by its turn the node may show something else.
		if node != nil {
			r.inherit(c, cluster.Condition(node, corev1.NodeConditionType(c.Condition)), now)
		}
		r.conditions = append(r.conditions, c)
		if !catalog.BuiltIn(verdict.Condition) {
			r.fromRules = append(r.fromRules, string(verdict.Condition))
		}
	}
	r.nudge()
}

// Annotate keeps an annotation on the node, or off it if the value is empty.
func (r *Reporter) Annotate(key, value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.annotations[key] = value
	r.nudge()
}

// RemoveOnce takes an annotation off the node, and does not keep it off.
func (r *Reporter) RemoveOnce(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unwanted = append(r.unwanted, key)
	r.nudge()
}

func (r *Reporter) nudge() { signal(r.wake) }

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Err says why the node does not show the latest verdicts, if it does not.
func (r *Reporter) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastErr
}

var (
	// busyBackoff spaces writes while there is always more to write, as in a fight with another writer.
	// A change of status ends such a pause.
	busyBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 5 * time.Second, Steps: math.MaxInt}
	// retryBackoff spaces the tries after a failure. Nothing ends such a pause.
	retryBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 20 * time.Second, Steps: math.MaxInt}
)

// Run writes until ctx ends, and then tries once to send what is left.
func (r *Reporter) Run(ctx context.Context) {
	defer func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = r.sendEvents(last, nil)
	}()
	busy, retry, failure := busyBackoff, retryBackoff, ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		select {
		case <-r.statusChanged: // The write that follows shows it.
		default:
		}
		wrote, conditionsErr := r.showVerdicts(ctx)
		err := errors.Join(conditionsErr, r.sendEvents(ctx, r.statusChanged))
		backoff, cutShort := &busy, r.statusChanged
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if err.Error() != failure {
				r.log.Warn("cannot report, and will keep trying", zap.Error(err))
			}
			failure, backoff, cutShort = err.Error(), &retry, nil
			r.nudge()
		case failure != "":
			r.log.Info("reporting again")
			busy, retry, failure = busyBackoff, retryBackoff, ""
		case !wrote:
			busy = busyBackoff
			continue
		}
		select {
		case <-ctx.Done():
		case <-cutShort:
		case <-time.After(backoff.Step()):
		}
	}
}

// showVerdicts writes the conditions, and keeps the outcome for Err. Before the
// first verdicts there is neither a failure to log nor a success to claim.
func (r *Reporter) showVerdicts(ctx context.Context) (wrote bool, err error) {
	r.mu.Lock()
	published := len(r.conditions) > 0
	r.mu.Unlock()
	if !published {
		return false, nil
	}
	wrote, err = r.writeConditions(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastErr = err
	return wrote, err
}

// refused reports whether trying again later would only get the same answer.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
