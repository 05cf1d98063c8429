package story

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/rollout"
)

func (w *world) joinPool(limits rollout.Pool) {
	limits.Name = "trial"
	w.node.Config.Pools = rollout.Pools{limits}
}

// onRecord gives each incident with its actions, of which a dry run's are in brackets.
func (w *world) onRecord() string {
	var incidents []string
	for _, r := range w.node.History() {
		words := []string{string(r.Reason), string(r.Outcome)}
		for _, a := range r.Actions() {
			word := fmt.Sprintf("%s*%d", a.Remedy, a.Times)
			if a.DryRun {
				word = "(" + word + ")"
			}
			words = append(words, strings.Replace(word, "*1", "", 1))
		}
		incidents = append(incidents, strings.Join(words, " "))
	}
	return strings.Join(incidents, "; ")
}

func (w *world) wantOnRecord(t *testing.T, want string) {
	t.Helper()
	if got := w.onRecord(); got != want {
		t.Errorf("the history has %q, want %q", got, want)
	}
}

func TestADryRunDecidesAsARealRunWould(t *testing.T) {
	dryRuns := map[string]func(*world){
		"the install's": func(w *world) {
			w.node.Options.Quarantine, w.node.Options.Restart.Mode = remedy.DryRun, remedy.DryRun
			w.restartAgent()
			w.run(3 * time.Minute)
		},
		"a pool's": func(w *world) { w.joinPool(rollout.Pool{Quarantine: remedy.DryRun, Repair: remedy.DryRun}) },
	}
	for name, fault := range map[string]func(*world){
		"a runtime": pods(runtimeFailsOddly), "a plugin": pods(pluginFailsOddly), "a path": paths(outward),
		"a measured fault": func(w *world) { w.diskFull = true },
		"a pause":          func(w *world) { w.node.Cluster.Pause = "by a person"; pods(runtimeFailsOddly)(w) },
		"a shared fault":   func(w *world) { w.othersSay(evidence.CanaryFailed); pods(runtimeFailsOddly)(w) },
	} {
		// outcome leaves out the order, since real steps take time.
		outcome := func(w *world) string {
			fault(w)
			w.run(16 * time.Minute)
			words := strings.Fields(strings.NewReplacer("(", "", ")", "").Replace(w.onRecord()))
			return fmt.Sprint(slices.Sorted(slices.Values(words)), w.node.History()[0].Holds())
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var want string
			t.Run("real", func(t *testing.T) { playLadder(t, "run", func(_ *testing.T, w *world) { want = outcome(w) }) })
			for kind, dryRun := range dryRuns {
				playLadder(t, kind, func(t *testing.T, w *world) {
					dryRun(w)
					if got := outcome(w); got != want || w.actions() > 0 || w.handedOver() || w.node.HoldsSlot {
						t.Errorf("a real run has %s, and a dry one %s, with %d actions", want, got, w.actions())
					}
				})
			}
		})
	}
}

func TestHistorySaysHowADryRunsIncidentEnded(t *testing.T) {
	const would = " (taint) (move*2) (restart-runtime) (restart-kubelet)"
	for outcome, end := range map[history.Outcome]func(*world){
		history.Recovered: func(*world) {},
		history.Restarted: func(w *world) { w.restart() },
		history.Rebooted:  (*world).rebootAndRestartAgent,
	} {
		playLadder(t, string(outcome), func(t *testing.T, w *world) {
			w.joinPool(rollout.Pool{Quarantine: remedy.DryRun, Repair: remedy.DryRun})
			pods(runtimeFailsOddly)(w)
			w.run(8 * time.Minute)
			w.wantOnRecord(t, "SandboxFailing ongoing"+would)
			end(w)
			w.cure()
			w.run(15 * time.Minute)
			w.wantOnRecord(t, "SandboxFailing "+string(outcome)+would)
			if stored := w.node.Shown.Stored; stored.Phase != quarantine.Open || stored.Claim != 0 || !w.hasSaid("Would remove the taint") {
				t.Errorf("the dry run's state is %+v", stored)
			}
		})
	}
}

func TestAnIncidentIsOneRecordAcrossAgents(t *testing.T) {
	playLadder(t, "a cure", func(t *testing.T, w *world) {
		w.curedBy = evidence.PartKubelet
		pods(runtimeFailsOddly)(w)
		w.runUntil(5*time.Minute, func() bool { return len(w.steps) > 0 })
		w.restartAgent()
		w.run(20 * time.Minute)
		w.wantOnRecord(t, "SandboxFailing cured taint move*2 restart-runtime restart-kubelet")
		if r := w.node.History()[0]; r.Basis != evidence.OnCanary || r.PodsHit != 2 || len(r.Evidence) == 0 || r.Lasted() > 10*time.Minute {
			t.Errorf("the record is %+v", r)
		}
	})
	playLadder(t, "a symptom is part of its cause's", func(t *testing.T, w *world) {
		pods(runtimeFailsOddly)(w)
		w.node.Options.Restart.Mode, w.diskFull = remedy.Off, true
		w.restartAgent()
		w.run(5 * time.Minute)
		w.wantOnRecord(t, "FilesystemFull ongoing taint move*2")
	})
	playLadder(t, "a healthy node stores nothing", func(t *testing.T, w *world) {
		w.run(time.Hour)
		w.wantOnRecord(t, "")
	})
}

func TestAPoolLimitsEachAction(t *testing.T) {
	for want, limits := range map[string]rollout.Pool{
		"":                                 {Quarantine: remedy.Off, Repair: remedy.Off},
		" restart-runtime restart-kubelet": {Quarantine: remedy.Off},
		" taint hand-over":                 {MovePods: remedy.Off, Repair: remedy.Off},
		" taint (move*2) (hand-over)":      {MovePods: remedy.DryRun, Repair: remedy.Off, HandOver: remedy.DryRun},
		" taint move*2":                    {Repair: remedy.Off, HandOver: remedy.Off},
		" (taint) (move*2) (hand-over)":    {Quarantine: remedy.DryRun, MovePods: remedy.On, Repair: remedy.Off, HandOver: remedy.On},
	} {
		playLadder(t, want, func(t *testing.T, w *world) {
			w.joinPool(limits)
			pods(runtimeFailsOddly)(w)
			w.run(20 * time.Minute)
			w.wantOnRecord(t, "SandboxFailing ongoing"+want)
			if did := func(action string) bool { return strings.Contains(want, " "+action) }; w.tainted() != did("taint") ||
				len(w.moved) > 0 != did("move") || len(w.steps) > 0 != did("restart") || w.handedOver() != did("hand-over") {
				t.Errorf("it is tainted: %t, has moved %q, restarted %q and says %+v", w.tainted(), w.moved, w.steps, w.node.HandOver)
			}
		})
	}
	playLadder(t, "and allows no more than the install", func(t *testing.T, w *world) {
		w.node.Options.Quarantine, w.node.Options.Restart.Mode = remedy.DryRun, remedy.Off
		w.joinPool(rollout.Pool{Quarantine: remedy.On, MovePods: remedy.On, Repair: remedy.On, HandOver: remedy.On})
		w.restartAgent()
		pods(runtimeFailsOddly)(w)
		if w.run(20 * time.Minute); w.actions() > 0 || w.handedOver() {
			t.Error("it has acted")
		}
	})
}

func TestANodeMayChangeItsPoolDuringAFault(t *testing.T) {
	playLadder(t, "from a dry run to a real one, and back", func(t *testing.T, w *world) {
		w.joinPool(rollout.Pool{Quarantine: remedy.DryRun, Repair: remedy.DryRun})
		pods(runtimeFailsOddly)(w)
		w.run(20 * time.Minute)
		w.joinPool(rollout.Pool{})
		if w.wantHandedOverFor(t, 10*time.Minute, false); !w.runUntil(5*time.Minute, w.handedOver) || w.taints != 1 {
			t.Fatalf("it was tainted %d times, and says %+v", w.taints, w.node.HandOver)
		}
		w.wantSteps(t, "containerd kubelet")
		w.joinPool(rollout.Pool{Quarantine: remedy.DryRun})
		if w.run(time.Minute); w.tainted() || w.node.HandOver.Status != engine.False || !w.node.Shown.Stored.DryRun {
			t.Errorf("it shows %+v, and says %+v", w.node.Shown, w.node.HandOver)
		}
	})
	playLadder(t, "a step that is under way is still verified", func(t *testing.T, w *world) {
		w.curedBy = evidence.PartRuntime
		pods(runtimeFailsOddly)(w)
		w.runUntil(5*time.Minute, func() bool { return len(w.steps) > 0 })
		w.joinPool(rollout.Pool{Repair: remedy.Off})
		if w.run(10 * time.Minute); w.node.HoldsSlot || !w.hasSaid("Cured SandboxFailing") {
			t.Error("it has kept its slot, or has not seen the cure")
		}
	})
}
