package story

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

func (w *world) handedOver() bool { return w.node.HandOver.Status == engine.True }

// handOver makes a fault that nothing cures, and waits for the condition.
func (w *world) handOver(t *testing.T) {
	t.Helper()
	pods(runtimeFailsOddly)(w)
	if w.runUntil(11*time.Minute, w.handedOver) || !w.runUntil(4*time.Minute, w.handedOver) {
		t.Fatalf("it was handed over before its steps and its delay were over, or not at all: %+v", w.node.HandOver)
	}
}

func (w *world) rebootAndRestartAgent() {
	w.reboot()
	w.node.Booted = w.now
	w.restartAgent()
}

func (w *world) wantHandedOverFor(t *testing.T, d time.Duration, want bool) {
	t.Helper()
	if w.runUntil(d, func() bool { return w.handedOver() != want }) {
		t.Fatalf("it says %+v", w.node.HandOver)
	}
}

func TestAFaultThatNothingCuresIsHandedOver(t *testing.T) {
	playLadder(t, "after its ladder", func(t *testing.T, w *world) {
		w.handOver(t)
		const want = "The node has SandboxFailing, and is tainted. The same test passes on witness-1, witness-2. " +
			"Tried: restarting the runtime, then restarting the kubelet. It needs a reboot, a new machine or a person."
		if v := w.node.HandOver; v.Message != want || v.Reason != catalog.CuresExhausted {
			t.Errorf("it says %+v", v)
		}
		w.wantHandedOverFor(t, time.Hour, true)
		w.restartAgent()
		w.wantHandedOverFor(t, time.Hour, true)
		if w.cure(); !w.runUntil(25*time.Minute, func() bool { return !w.handedOver() }) {
			t.Error("the condition outlasted the fault")
		}
	})
	for name, c := range map[string]struct {
		fault func(*world)
		says  string
	}{
		"a measured fault": {func(w *world) { w.diskFull = true }, "FilesystemFull, and is tainted. The same test passes on witness-1, witness-2. Nothing was tried"},
		"a path":           {paths(outward), "Tried: replacing the pod of kube-system/mesh."},
		"a hold": {func(w *world) {
			w.node.PodSurvey.OnDelete = true
			pods(pluginFailsOddly)(w)
		}, "Nothing was tried. Held: replacing the pod of kube-system/mesh (UpdatedOnDelete)."},
		"no repair": {func(w *world) {
			w.node.Options.Restart.Mode = remedy.Off
			w.restartAgent()
			pods(pluginFailsOddly)(w)
		}, "Nothing was tried, since repair is off."},
	} {
		playLadder(t, name, func(t *testing.T, w *world) {
			c.fault(w)
			if !w.runUntil(15*time.Minute, w.handedOver) || !strings.Contains(w.node.HandOver.Message, c.says) {
				t.Errorf("it says %+v", w.node.HandOver)
			}
			w.wantHandedOverFor(t, time.Hour, true)
		})
	}
}

func TestNoHandOverUnlessEverythingAllowsIt(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		says   string
	}{
		"a shared fault":   {func(w *world) { w.othersSay(evidence.CanaryFailed) }, "not given up"},
		"silent witnesses": {func(w *world) { w.othersSay("") }, "NoWitness"},
		"a shared measurement": {func(w *world) {
			w.diskFull, w.node.FaultsElsewhere = true, []catalog.Reason{catalog.FilesystemFull}
		}, "SharedFault"},
		"a pause after the taint": {func(w *world) {
			pods(runtimeFailsOddly)(w)
			w.run(5 * time.Minute)
			w.node.Cluster.Pause = "by a person"
		}, "Paused"},
		"no taint":  {func(w *world) { w.node.Size = 1 }, "not given up"},
		"a dry run": {func(w *world) { w.node.Options.Quarantine = remedy.DryRun; w.restartAgent() }, "But for the dry run"},
	} {
		playLadder(t, name, func(t *testing.T, w *world) {
			c.change(w)
			pods(runtimeFailsOddly)(w)
			if w.wantHandedOverFor(t, 2*time.Hour, false); !strings.Contains(w.node.HandOver.Message, c.says) {
				t.Errorf("it says %+v", w.node.HandOver)
			}
		})
	}
}

func TestAHandOverIsTakenBack(t *testing.T) {
	for name, change := range map[string]func(*world){
		"for a pause":                func(w *world) { w.node.Cluster.Pause = "by a person" },
		"when the fault spreads":     func(w *world) { w.othersSay(evidence.CanaryFailed) },
		"with the taint":             func(w *world) { w.node.Shown.Tainted, w.node.Size = false, 1 },
		"when quarantine is put off": func(w *world) { w.node.Options.Quarantine = remedy.Off; w.restartAgent() },
	} {
		playLadder(t, name, func(t *testing.T, w *world) {
			w.handOver(t)
			change(w)
			if !w.runUntil(31*time.Minute, func() bool { return !w.handedOver() }) {
				t.Fatal("it stayed True")
			}
			w.wantHandedOverFor(t, time.Hour, false)
		})
	}
	playLadder(t, "but not for the remediator's own work", func(t *testing.T, w *world) {
		w.handOver(t)
		w.node.Cluster.Leaving = "the node is being deleted"
		w.wantHandedOverFor(t, 10*time.Minute, true)
	})
}

func TestAHandOverDoesNotLoop(t *testing.T) {
	playLadder(t, "a reboot that does not cure", func(t *testing.T, w *world) {
		w.handOver(t)
		w.rebootAndRestartAgent()
		w.wantHandedOverFor(t, 3*time.Hour, true)
		if w.wantSteps(t, "containerd kubelet"); !strings.HasSuffix(w.node.HandOver.Message, "person. It has rebooted since, and the test still fails.") {
			t.Errorf("it says %+v", w.node.HandOver)
		}
	})
	playLadder(t, "a reboot that cures for a while", func(t *testing.T, w *world) {
		w.handOver(t)
		w.fault = nil
		w.rebootAndRestartAgent()
		if w.run(2 * time.Minute); w.handedOver() || w.tainted() {
			t.Fatalf("it says %+v, and is tainted: %t", w.node.HandOver, w.tainted())
		}
		pods(runtimeFailsOddly)(w)
		if w.wantHandedOverFor(t, 3*time.Hour, false); !strings.Contains(w.node.HandOver.Message, "RebootedAlready") {
			t.Errorf("it says %+v", w.node.HandOver)
		}
		w.node.Config.HandOver.Cooldown = 4 * time.Hour
		if !w.runUntil(time.Hour, w.handedOver) {
			t.Error("it was not handed over after the cooldown")
		}
	})
}
