package remedy

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

type remedyFunc func(Tick) Plan

func (remedyFunc) Observe(context.Context, Tick) (bool, error) { return true, nil }
func (f remedyFunc) Reconcile(t Tick) Plan                     { return f(t) }

type commandFunc func()

func (f commandFunc) Do(context.Context, func(Plan)) error {
	f()
	return nil
}

// A trace is an Output that lists what happened, in order.
type trace []string

func (tr *trace) add(what string)        { *tr = append(*tr, what) }
func (tr *trace) Event(e Event)          { tr.add(e.Message) }
func (tr *trace) Annotate(key, _ string) { tr.add(key) }
func (tr *trace) RemoveOnce(key string)  { tr.add(key) }
func (tr *trace) Status(Status)          {}

func tickNow() Tick { return Tick{Evidence: evidence.Evidence{Now: time.Now()}} }

func TestNothingInAPlanHappensUnlessItsFilesAreStored(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string][]string{
		filepath.Join(dir, "state"):            {"event", "answer", "request", "command with saved"},
		filepath.Join(dir, "missing", "state"): {"cannot store"},
	} {
		var got trace
		runner := NewRunner(&got)
		runner.Add(remedyFunc(func(t Tick) Plan {
			if t.StoreErr != nil {
				return Plan{Events: []Event{{Message: "cannot store"}}}
			}
			return Plan{
				Files: map[string][]byte{path: []byte("saved")}, Events: []Event{{Message: "event"}},
				Annotations: map[string]string{"answer": "yes"}, Answered: "request",
				Command: commandFunc(func() {
					content, _ := os.ReadFile(path)
					got.add("command with " + string(content))
				}),
			}
		}))
		if runner.Step(t.Context(), tickNow()); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOneRemedyOfALaneActsAtATick(t *testing.T) {
	var got trace
	actsOnce := func(name string) Remedy {
		done := false
		return remedyFunc(func(t Tick) Plan {
			if done = done || t.Last.Command != nil; done {
				return Plan{}
			}
			return Plan{Command: commandFunc(func() { got.add(name) })}
		})
	}
	runner := NewRunner(&got)
	runner.Add(actsOnce("first"), actsOnce("second"))
	for runner.Step(t.Context(), tickNow()) {
		got.add("tick")
	}
	if want := []string{"first", "tick", "second", "tick"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASlowCommandDelaysNoOtherLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slow, quick atomic.Int32
		runner := NewRunner(&trace{})
		runner.Add(remedyFunc(func(Tick) Plan {
			slow.Add(1)
			return Plan{Command: commandFunc(func() { <-t.Context().Done() })}
		}))
		runner.Add(remedyFunc(func(Tick) Plan {
			quick.Add(1)
			return Plan{Again: Soon}
		}))
		wake := make(chan struct{}, 1)
		go runner.Run(t.Context(), func() {
			select {
			case wake <- struct{}{}:
			default:
			}
		})
		for end := time.Now().Add(time.Minute); time.Now().Before(end); <-wake {
			runner.Offer(tickNow())
		}
		if slow.Load() != 1 || quick.Load() != int32(time.Minute/Soon) {
			t.Errorf("in a minute the slow lane had %d ticks, and the quick one %d", slow.Load(), quick.Load())
		}
	})
}

func TestARetryDoublesUpToItsLimit(t *testing.T) {
	var retry Retry
	now := time.Now()
	for _, want := range []time.Duration{6, 12, 24, 30, 30} {
		retry.BackOff(now, 4*time.Second, 20*time.Second, 0.5)
		if now = now.Add(want * time.Second); retry.Due(now.Add(-1)) || !retry.Due(now) {
			t.Fatalf("failure %d does not wait %d s", retry.Failures, want)
		}
	}
}
