//go:build linux

package agent

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/source"
)

// A fakeNode is both the loop's source and its reporter.
type fakeNode struct {
	mu sync.Mutex
	// full is what the host's measurement finds, and hung keeps the source from being ready.
	full      string
	hung      bool
	reportErr error

	streak   evidence.Streak
	ticks    int
	verdicts []engine.Verdict
	events   []string
}

func (f *fakeNode) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fakeNode) Run(context.Context)     {}
func (f *fakeNode) Annotate(string, string) {}
func (f *fakeNode) RemoveOnce(string)       {}
func (f *fakeNode) Ready() (ready bool)     { f.with(func() { ready = !f.hung }); return ready }
func (f *fakeNode) Err() (err error)        { f.with(func() { err = f.reportErr }); return err }
func (f *fakeNode) Emit(e kube.Event)       { f.with(func() { f.events = append(f.events, e.Reason) }) }

func (f *fakeNode) Publish(verdicts []engine.Verdict, _ []evidence.Record, _ time.Time) {
	f.with(func() { f.verdicts = verdicts })
}

func (f *fakeNode) Fill(e *evidence.Evidence) {
	f.with(func() {
		f.ticks++
		f.streak.Extend(time.Now(), f.full)
		e.Log.Known, e.Cgroups.Known = true, true
		e.Host = evidence.Host{Known: true, Full: f.streak}
	})
}

// pass lets time go by, and returns how many ticks that took.
func (f *fakeNode) pass(d time.Duration) (ticks int) {
	f.with(func() { f.ticks = 0 })
	time.Sleep(d)
	synctest.Wait() // A tick may be due at this very moment.
	f.with(func() { ticks = f.ticks })
	return ticks
}

func (f *fakeNode) shows(reason catalog.Reason) (shown bool) {
	f.with(func() {
		shown = slices.ContainsFunc(f.verdicts, func(v engine.Verdict) bool { return v.Reason == reason })
	})
	return shown
}

func newFakeAgent(t *testing.T, f *fakeNode) *Agent {
	dir := t.TempDir()
	a := New(Options{
		Host: source.Options{HostRoot: dir}, NodeName: "n", StateDir: dir, Mode: remedy.Off,
		Config: config.Default(), ConfigPath: filepath.Join(dir, "config.yaml"), Log: zap.NewNop(),
	})
	writeConfig(t, a, "")
	a.sources.all, a.reporter = []source.Source{f}, f
	return a
}

func writeConfig(t *testing.T, a *Agent, content string) {
	if err := os.WriteFile(a.ConfigPath, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func statusOf(a *Agent, path string) int {
	reply := httptest.NewRecorder()
	a.Handler().ServeHTTP(reply, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
	return reply.Code
}

func TestTheLoopHurriesOnlyWhileSomethingIsSuspected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeNode{}
		a := newFakeAgent(t, f)
		var pauses []time.Duration
		a.rest = func(ctx context.Context, _ <-chan struct{}, _, period time.Duration) {
			f.with(func() { pauses = slices.Compact(append(pauses, period)) })
			reach.Pause(ctx, period)
		}
		go a.Run(t.Context())
		f.pass(time.Minute)
		f.with(func() { f.full = "/run has no room" })
		if f.pass(time.Minute); !f.shows(catalog.FilesystemFull) {
			t.Fatal("the fault was not found")
		}
		if ticks := f.pass(time.Hour); ticks != int(time.Hour/tick) {
			t.Errorf("an old finding took %d ticks in an hour", ticks)
		}
		f.with(func() {
			if want := []time.Duration{tick, quickTick, tick}; !slices.Equal(pauses, want) {
				t.Errorf("it paused for %v, want %v", pauses, want)
			}
		})
	})
}

func TestTheLoopGoesOnWithoutASourceThatNeverAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeNode{hung: true, reportErr: errors.New("refused")}
		a := newFakeAgent(t, f)
		go a.Run(t.Context())
		if ticks := f.pass(settleLimit - time.Second); ticks != 0 || statusOf(a, "/readyz") == http.StatusOK {
			t.Errorf("it took %d ticks, or was ready, before its sources had had their time", ticks)
		}
		if ticks := f.pass(2 * time.Second); ticks == 0 || statusOf(a, "/healthz") != http.StatusOK {
			t.Error("it did not go on")
		}
		if statusOf(a, "/readyz") == http.StatusOK {
			t.Error("it is ready, though it cannot report")
		}
		if f.with(func() { f.reportErr = nil }); statusOf(a, "/readyz") != http.StatusOK {
			t.Error("it is not ready")
		}
	})
}

func TestABadConfigIsToldOnceAndTheLastGoodOneStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeNode{full: "/run has no room"}
		a := newFakeAgent(t, f)
		a.rest = func(ctx context.Context, _ <-chan struct{}, _, period time.Duration) { reach.Pause(ctx, period) }
		// The agent was made with the defaults, as one that stood by through this change was.
		writeConfig(t, a, "disabledReasons: [FilesystemFull]")
		go a.Run(t.Context())
		f.pass(time.Minute)
		writeConfig(t, a, "disabledReasons: [")
		if f.pass(time.Minute); f.shows(catalog.FilesystemFull) {
			t.Error("the good config was lost")
		}
		writeConfig(t, a, "")
		if f.pass(time.Minute); !f.shows(catalog.FilesystemFull) {
			t.Error("the fixed config was not read")
		}
		f.with(func() {
			if !slices.Equal(f.events, []string{"ConfigRefused"}) {
				t.Errorf("the events were %v", f.events)
			}
		})
	})
}

func TestACheckWaitsForASuspicionAndNeverCallsItHealthy(t *testing.T) {
	for patience, want := range map[time.Duration]catalog.Reason{5 * time.Second: evidence.NotYetConfirmed, time.Minute: catalog.FilesystemFull} {
		synctest.Test(t, func(t *testing.T) {
			c := newFakeAgent(t, &fakeNode{full: "/run has no room"}).Check(t.Context(), patience, func([]*catalog.Problem) {})
			at := slices.IndexFunc(c.Verdicts, func(v engine.Verdict) bool { return v.Condition == catalog.KubeletSyncProblem })
			if c.Verdicts[at].Reason != want {
				t.Errorf("after %s: got %+v, want %s", patience, c.Verdicts[at], want)
			}
		})
	}
}

func TestANoticeIsToldOnceAndAtMostOnceAMinute(t *testing.T) {
	var n notices
	start := time.Now()
	for _, tick := range []struct {
		second int
		pods   []string
		events int
	}{
		{0, []string{"a"}, 0}, // The last agent has told this.
		{10, []string{"a", "b"}, 1},
		{20, []string{"a", "b", "c"}, 0},
		{70, []string{"a", "b", "c"}, 1},
		{200, []string{"a", "b", "c"}, 0},
	} {
		f := engine.Finding{Reason: catalog.PodRejected}
		for _, uid := range tick.pods {
			f.Victims = append(f.Victims, engine.Victim{UID: uid})
		}
		withCondition := engine.Finding{Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem, Victims: f.Victims}
		if got := n.due(start.Add(time.Duration(tick.second)*time.Second), []engine.Finding{f, withCondition}); len(got) != tick.events {
			t.Errorf("at %d s: got %v", tick.second, got)
		}
	}
}

func TestEachDeathOfTheRuntimeIsToldOnce(t *testing.T) {
	var n notices
	start := time.Now()
	n.due(start, nil)
	for _, tick := range []struct{ second, died, events int }{{10, 9, 1}, {80, 9, 0}, {90, 85, 1}, {200, 85, 0}} {
		f := engine.Finding{Reason: catalog.RuntimeDied, Seen: start.Add(time.Duration(tick.died) * time.Second)}
		if got := n.due(start.Add(time.Duration(tick.second)*time.Second), []engine.Finding{f}); len(got) != tick.events {
			t.Errorf("at %d s: got %v", tick.second, got)
		}
	}
}
