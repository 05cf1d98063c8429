package kube

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/catalog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeagent/nodeagent/internal/engine"
)

// A Reporter is the one writer of the agent's conditions and events. It
// coalesces, retries and heartbeats, and never holds up its caller.
type Reporter struct {
	// Heartbeat is the least time between writes while nothing changes.
	Heartbeat time.Duration

	view *View
	log  *zap.Logger
	wake chan struct{}
	// turned holds a signal while a condition's change of status has yet to be written.
	turned chan struct{}

	mu         sync.Mutex
	conditions []*condition
	records    []engine.Record
	// fromRules are the conditions that go when their rules do.
	fromRules   []string
	annotations map[string]string
	// unwanted are annotations of a person's that are to go, and that may then be set again.
	unwanted []string
	events   []Event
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

// NewReporter returns a Reporter for the view's node.
func NewReporter(view *View, log *zap.Logger) *Reporter {
	return &Reporter{
		Heartbeat: 5 * time.Minute, view: view, log: log, wake: make(chan struct{}, 1), turned: make(chan struct{}, 1),
		annotations: map[string]string{}, lastErr: errors.New("nothing has been reported yet"),
	}
}

// Publish makes these the agent's conditions, and the findings behind them.
func (r *Reporter) Publish(verdicts []engine.Verdict, records []engine.Record, now time.Time) {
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
				signal(r.turned)
			}
			c.Verdict = verdict
		}
		// The writer may be backing off, and by its turn the node may show something else.
		if node != nil {
			r.inherit(c, conditionOf(node, string(c.Condition)), now)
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

// The pause between writes doubles while there is always more to write, which tames a fight
// with another writer. A change of status ends that pause, but not the one after a failure.
const (
	leastPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	longestRetry = 20 * time.Second
)

// Run writes until ctx ends, and then tries once to send what is left.
func (r *Reporter) Run(ctx context.Context) {
	defer func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = r.sendEvents(last, nil)
	}()
	pause, failure := leastPause, ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		select {
		case <-r.turned: // The write that follows shows it.
		default:
		}
		wrote, conditionsErr := r.showVerdicts(ctx)
		err := errors.Join(conditionsErr, r.sendEvents(ctx, r.turned))
		longest, cutShort := longestPause, r.turned
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if err.Error() != failure {
				r.log.Warn("cannot report, and will keep trying", zap.Error(err))
			}
			failure, longest, cutShort = err.Error(), longestRetry, nil
			r.nudge()
		case failure != "":
			r.log.Info("reporting again")
			failure, pause = "", leastPause
		case !wrote:
			pause = leastPause
			continue
		}
		select {
		case <-ctx.Done():
		case <-cutShort:
		case <-time.After(wait.Jitter(pause, 0.5)):
		}
		pause = min(2*pause, longest)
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
