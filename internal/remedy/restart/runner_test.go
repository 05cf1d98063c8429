package restart

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// A world is a host and a fleet, on synctest's clock.
type world struct {
	*testing.T
	options Options
	// runner is nil until the agent starts.
	runner *remedy.Runner
	policy Policy

	booted, kubelet time.Time
	broken          bool
	// finding replaces the founding bug, and runtime is when that unit started.
	finding *engine.Finding
	runtime time.Time
	// standing holds the findings that have yet to clear once the node is fixed.
	standing []engine.Finding
	// stacks are what the runtime answers in time, and lateStacks what the journal has after the restart.
	stacks, lateStacks string
	// calls holds what was done to units, in order.
	calls []string
	// relapses counts the restarts that will not fix it.
	relapses int
	risks    Risks
	cluster  remedy.Cluster

	takeErr, markErr, dropErr, restartErr error
	afterTake, afterMark                  func()

	taken, marked     bool
	restarts, surveys int
	events            []remedy.Event
	// shown is the event in the annotation.
	shown remedy.Event
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, policy: DefaultPolicy(), broken: true, afterTake: func() {}, afterMark: func() {}}
	w.booted, w.kubelet = time.Now().Add(-time.Hour), time.Now().Add(-time.Hour)
	w.runtime = w.kubelet
	w.options = Options{Mode: remedy.On, StateDir: t.TempDir(), Host: w, Fleet: w}
	return w
}

func (w *world) step(ctx context.Context, t remedy.Tick) {
	if w.runner == nil {
		w.runner = remedy.NewRunner(w)
		w.runner.Add(New(w.options, func() Policy { return w.policy }))
	}
	w.runner.Step(ctx, t)
}

func (w *world) Event(e remedy.Event)    { w.events = append(w.events, e) }
func (w *world) RemoveOnce(string)       {}
func (w *world) Status(remedy.Status)    {}
func (w *world) LastEvent() remedy.Event { return w.shown }

func (w *world) Annotate(_, value string) {
	w.shown = remedy.Event{}
	if err := json.Unmarshal([]byte(value), &w.shown); err != nil {
		w.Error(err)
	}
}

func (w *world) tick() remedy.Tick {
	tick := remedy.Tick{Evidence: evidence.Evidence{
		Now: time.Now(), Systemd: evidence.Systemd{Answered: true}, Pods: evidence.Pods{Known: true},
		Kubelet: evidence.Kubelet{Unit: "kubelet.service", State: "active", Started: w.kubelet},
		Runtime: evidence.Runtime{Unit: "containerd.service", State: "active", Started: w.runtime},
	}}
	switch {
	case w.broken && w.finding != nil:
		tick.Findings = []engine.Finding{*w.finding}
	case w.broken:
		victims := []engine.Victim{{UID: "stuck", Tries: 2}}
		tick.Findings = []engine.Finding{{
			Reason: catalog.DelegationMismatch, Condition: catalog.PodCgroupProblem, Repair: catalog.RestartKubelet,
			Basis: evidence.OnMeasurement, Victims: victims,
		}}
	default:
		tick.Findings = w.standing
		tick.Evidence.Cgroups.Present = map[string]bool{"stuck": true}
		tick.Passed = map[evidence.Stage]time.Time{evidence.StageContainer: time.Now()}
	}
	return tick
}

func (w *world) run(ctx context.Context, d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(2 * time.Second) {
		w.step(ctx, w.tick())
	}
}

func (w *world) steps() string {
	var steps []string
	for _, event := range w.events {
		steps = append(steps, strings.TrimPrefix(string(event.Step), "Repair")+string(event.Hold))
	}
	return strings.Join(steps, " ")
}

func (w *world) Now() Moment {
	return Moment{Time: time.Now(), Boot: "boot", Uptime: time.Since(w.booted)}
}

func (w *world) Risks(context.Context, Unit) Risks {
	w.surveys++
	return w.risks
}

func (w *world) RuntimeHangs(context.Context, Unit, Unit) bool { return false }
func (w *world) BusyPods() []string                            { return nil }
func (w *world) RecentLog(context.Context, Unit) []string      { return []string{"a line"} }
func (w *world) Cached() (remedy.Cluster, bool)                { return remedy.Cluster{}, false }
func (w *world) Read(context.Context) remedy.Cluster           { return w.cluster }
func (w *world) Peek(context.Context, int, bool) error         { return nil }

func (w *world) Take(context.Context, int, bool) error {
	w.taken = w.takeErr == nil && !w.marked
	w.afterTake()
	return w.takeErr
}

func (w *world) Mark(context.Context, time.Duration, catalog.Reason) error {
	w.marked = true
	w.afterMark()
	return w.markErr
}

func (w *world) Drop(ctx context.Context) error {
	err := errors.Join(ctx.Err(), w.dropErr)
	if err == nil && w.taken {
		w.taken, w.marked = false, false
	}
	return err
}

func (w *world) Free(context.Context, int) error {
	w.taken, w.marked = false, false
	return nil
}

func (w *world) DumpStacks(context.Context, Unit) (stacks, whyNone string) {
	w.note("SIGUSR1")
	return w.stacks, "it is frozen"
}

func (w *world) LoggedStacks(context.Context, Unit, time.Time) string { return w.lateStacks }

func (w *world) Quit(ctx context.Context, unit string) error {
	w.note("SIGQUIT")
	return w.Restart(ctx, unit)
}

// note adds a call, with the kinds of evidence that are on disk by then.
func (w *world) note(call string) {
	files, _ := filepath.Glob(w.options.StateDir + "/evidence/*")
	for _, file := range files {
		call += filepath.Ext(file)
	}
	w.calls = append(w.calls, call)
}

func (w *world) Restart(ctx context.Context, unit string) error {
	w.note(strings.TrimSuffix(unit, ".service"))
	state, _ := loadState(w.options.StateDir)
	if !w.marked || len(state.Attempts) == 0 || state.Attempts[len(state.Attempts)-1].Outcome != Started {
		w.Error("a restart has no marked slot, or is not on disk")
	}
	if ctx.Err() != nil {
		return systemd.ErrNotSent
	}
	if w.restartErr == nil {
		time.Sleep(time.Second)
		w.restarts++
		if w.broken = w.restarts <= w.relapses; unit == "kubelet.service" {
			w.kubelet = time.Now()
		} else {
			w.runtime = time.Now()
		}
	}
	return w.restartErr
}

func TestARepairFromStartToEnd(t *testing.T) {
	failure := errors.New("timeout")
	for name, test := range map[string]struct {
		setUp     func(*world)
		steps     string
		restarts  int
		keepsSlot bool
	}{
		"a cure":                 {func(*world) {}, "Started Cured", 1, false},
		"a relapse":              {func(w *world) { w.relapses = 1 }, "Started Failed Started Cured", 2, false},
		"no cure":                {func(w *world) { w.relapses = 9 }, strings.Repeat("Started Failed ", 3) + "HeldTooManyAttempts", 3, true},
		"a dry run":              {func(w *world) { w.options.Mode = remedy.DryRun }, "DryRun HeldCooldown", 0, false},
		"a dry run with no slot": {func(w *world) { w.options.Mode, w.takeErr = remedy.DryRun, &NoSlotError{} }, "HeldNoSlot", 0, false},

		"a failed job":   {func(w *world) { w.restartErr = systemd.ErrJobFailed }, "Started Failed HeldCooldown", 0, true},
		"a lost request": {func(w *world) { w.restartErr = systemd.ErrTimeout }, "Started Failed HeldCooldown", 0, false},
		"a refusal":      {func(w *world) { w.restartErr = systemd.ErrNotSent }, "Started Failed HeldCooldown", 0, false},
		"a refusal, and the slot cannot be dropped": {
			func(w *world) { w.restartErr, w.dropErr = systemd.ErrNotSent, failure }, "Started Failed HeldCooldown", 0, false,
		},
		"a refusal after a relapse": {func(w *world) {
			w.relapses = 1
			w.afterMark = func() {
				if w.restarts > 0 {
					w.restartErr = systemd.ErrNotSent
				}
			}
		}, "Started Failed Started Failed HeldCooldown", 1, true},
		"the mark's reply is lost once": {func(w *world) {
			w.afterMark = func() { w.markErr, w.afterMark = failure, func() { w.markErr = nil } }
		}, "HeldAPIRefused Started Cured", 1, false},

		"a lost race":  {func(w *world) { w.takeErr = &NoSlotError{} }, "HeldNoSlot", 0, false},
		"a late pause": {func(w *world) { w.afterTake = func() { w.cluster.Pause = "stop" } }, "HeldPaused", 0, false},
		"a late stop":  {func(w *world) { w.afterTake = func() { w.risks.Inactive = true } }, "HeldKubeletNotActive", 0, false},
		"a late edit":  {func(w *world) { w.afterTake = func() { w.risks.ConfigChanged.Seen = "changed" } }, "HeldConfigChanged", 0, false},
		"a dry run that cannot see edits": {
			func(w *world) { w.options.Mode, w.risks.ConfigChanged.Unknown = remedy.DryRun, "no shell" }, "HeldConfigChanged", 0, false,
		},
		"a late recovery": {func(w *world) { w.afterTake = func() { w.broken = false } }, "", 0, false},
		"a 403":           {func(w *world) { w.options.Offline, w.cluster.Err = true, failure }, "HeldAPIRefused", 0, false},
		"no state folder": {func(w *world) { w.options.StateDir = os.DevNull }, "HeldStateUnusable", 0, false},
		"no way to write": {func(w *world) { w.options.StateDir += "/missing" }, "HeldStateUnusable", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				test.setUp(w)
				w.run(t.Context(), 9*time.Minute)
				if w.steps() != test.steps || w.restarts != test.restarts || w.marked != test.keepsSlot {
					t.Errorf("got %q, with %d restarts and the slot marked: %v", w.steps(), w.restarts, w.marked)
				}
				if files, _ := os.ReadDir(w.options.StateDir); !strings.Contains(test.steps, "Started") && len(files) > 0 {
					t.Errorf("it wrote %v", files)
				}
				for _, event := range w.events {
					announces := event.Step == StepStarted || event.Step == StepDryRun
					if announces && !strings.Contains(event.Message, "kubelet.service for DelegationMismatch") {
						t.Errorf("got %s", event.Message)
					}
				}
			})
		})
	}
}

func (w *world) TakeDry(context.Context, int, bool, time.Duration) error { return w.takeErr }

func TestAnAgentThatEndsBeforeItAsksSystemdLeavesNoSlot(t *testing.T) {
	for name, test := range map[string]struct {
		dropErr error
		within  time.Duration
	}{"stopped": {nil, 0}, "killed": {errors.New("it never gets here"), 6 * time.Minute}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			life, stop := context.WithCancel(t.Context())
			w.afterMark, w.dropErr = stop, test.dropErr
			w.run(life, time.Minute)
			w.runner = nil
			w.run(t.Context(), test.within)
			if life.Err() == nil || w.marked || w.restarts > 0 {
				t.Errorf("%s: got %q, with the slot marked: %v", name, w.steps(), w.marked)
			}
		})
	}
}

func TestANodeThatARiskHoldsIsSeldomSurveyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.risks.ConfigChanged.Unknown = "no shell"
		w.run(t.Context(), 10*time.Minute)
		if w.steps() != "HeldConfigChanged" || w.surveys > 22 {
			t.Errorf("got %q, by %d surveys", w.steps(), w.surveys)
		}
		w.risks.ConfigChanged.Unknown = ""
		if w.run(t.Context(), 70*time.Second); w.restarts != 1 {
			t.Errorf("once the risk had gone, got %q", w.steps())
		}
	})
}

func TestATickFromBeforeACommandIsNotActedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		old := w.tick()
		time.Sleep(time.Second)
		for range 5 {
			w.step(t.Context(), old)
		}
		if w.taken || w.restarts > 0 {
			t.Errorf("got %q", w.steps())
		}
	})
}

func TestOnlyTheLastEvidenceIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.relapses, w.policy.MaxAttempts = 7, 8
		w.run(t.Context(), 10*time.Minute)
		saved, _ := filepath.Glob(w.options.StateDir + "/evidence/*")
		if w.restarts != 8 || len(saved) != keptEvidence {
			t.Fatalf("after %d restarts it keeps %v", w.restarts, saved)
		}
		if content, _ := os.ReadFile(saved[0]); !strings.HasSuffix(string(content), "\na line\n") {
			t.Errorf("it saved %s", content)
		}
	})
}

func stalled() *engine.Finding {
	return &engine.Finding{Reason: catalog.KubeletStalled, Repair: catalog.RestartKubelet, Basis: evidence.OnCanary}
}

func TestEvidenceComesBeforeAnySignalAndStacksGoBesideIt(t *testing.T) {
	frozen := &engine.Finding{Reason: catalog.RuntimeUnavailable, Repair: catalog.RestartRuntime, Basis: evidence.OnMeasurement}
	for name, test := range map[string]struct {
		finding                        *engine.Finding
		noQuit, stacks, late           string
		wantCalls, wantSaid, wantSaved string
	}{
		"a stall":                {stalled(), "", "", "dump", "SIGQUIT.log kubelet.log", "gets SIGQUIT", "dump"},
		"a stall, and no way":    {stalled(), "Restart=no", "", "dump", "kubelet.log", "cannot be had safely: Restart=no", ""},
		"a deadlocked runtime":   {frozen, "", "dump", "other", "SIGUSR1.log containerd.log.stacks", "with the runtime's stacks", "dump"},
		"a frozen runtime":       {frozen, "", "", "", "SIGUSR1.log containerd.log", "stacks: it is frozen", ""},
		"one that answers later": {frozen, "", "", "dump", "SIGUSR1.log containerd.log", "stacks: it is frozen", "dump"},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			w.policy.Actions, w.finding = Actions(), test.finding
			w.risks.NoQuit, w.stacks, w.lateStacks = test.noQuit, test.stacks, test.late
			w.run(t.Context(), 2*time.Minute)
			if w.steps() != "Started Cured" || strings.Join(w.calls, " ") != test.wantCalls || w.marked {
				t.Fatalf("%s: got %q by %q, with the slot marked: %v", name, w.steps(), w.calls, w.marked)
			}
			if !strings.Contains(w.events[0].Message, test.wantSaid) || w.events[0].Action != test.finding.Repair || w.events[1].Action != test.finding.Repair {
				t.Errorf("%s: got %+v", name, w.events)
			}
			var saved []byte
			if files, _ := filepath.Glob(w.options.StateDir + "/evidence/*.stacks"); len(files) > 0 {
				saved, _ = os.ReadFile(files[0])
			}
			if string(saved) != test.wantSaved {
				t.Errorf("%s: it saved %q", name, saved)
			}
		})
	}
}

func TestStacksGoWithTheirEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.finding, w.lateStacks = stalled(), "dump"
		w.relapses, w.policy.MaxAttempts, w.policy.Cooldown, w.policy.VerifyTimeout = 6, 7, time.Millisecond, time.Minute
		w.run(t.Context(), 10*time.Minute)
		if saved, _ := filepath.Glob(w.options.StateDir + "/evidence/*"); w.restarts != 7 || len(saved) != 2*keptEvidence {
			t.Errorf("after %d restarts it keeps %v", w.restarts, saved)
		}
	})
}

func TestAFindingThatOutlastsItsCureGivesNoHold(t *testing.T) {
	frozen := &engine.Finding{Reason: catalog.RuntimeUnavailable, Repair: catalog.RestartRuntime, Basis: evidence.OnMeasurement}
	for _, finding := range []*engine.Finding{stalled(), frozen} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			w.policy.Actions, w.policy.Settle, w.finding = Actions(), 5*time.Second, finding
			w.standing = []engine.Finding{*finding}
			w.standing[0].Standing = true
			if w.run(t.Context(), 5*time.Minute); w.steps() != "Started Cured" || w.shown.Step != StepCured {
				t.Errorf("%s: got %q, and the node shows %+v", finding.Reason, w.steps(), w.shown)
			}
			w.standing[0].Since = time.Now()
			if w.run(t.Context(), time.Minute); w.steps() != "Started Cured HeldNotConfirmed" {
				t.Errorf("%s: for a later finding, got %q", finding.Reason, w.steps())
			}
		})
	}
}

func TestEachHoldIsReportedOnceAndTheNodeShowsThePresentOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.takeErr = &NoSlotError{}
		for i, want := range []remedy.HoldCode{NoSlot, remedy.Paused, NoSlot, remedy.Paused} {
			w.cluster.Pause = []string{"", "stop"}[i%2]
			if w.run(t.Context(), time.Minute); w.shown.Hold != want {
				t.Errorf("the node shows %+v, want %s", w.shown, want)
			}
		}
		shown := w.shown
		w.runner = nil
		if w.run(t.Context(), time.Minute); len(w.events) != 2 || w.shown != shown {
			t.Errorf("got %q, and a new agent shows %+v", w.steps(), w.shown)
		}
		w.runner, w.cluster.Pause = nil, "another cause"
		if w.run(t.Context(), time.Minute); len(w.events) != 3 || !strings.Contains(w.shown.Message, "another cause") {
			t.Errorf("for the same hold with a new cause, got %q, and a new agent shows %+v", w.steps(), w.shown)
		}
	})
}
