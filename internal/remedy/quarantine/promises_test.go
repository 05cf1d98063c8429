package quarantine_test

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// TestMain seeds the property tests. -rapid.seed=0 draws a new seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "20260114")
	os.Exit(m.Run())
}

func TestPromisesHoldWhateverBefallsTheFleet(t *testing.T) {
	reasons := rapid.SampledFrom([]catalog.Reason{
		catalog.SandboxFailing, catalog.ContainerStartFailing, catalog.ImageStoreDamaged, catalog.KubeletStalled, catalog.DelegationMismatch,
	})
	bases := rapid.SampledFrom([]evidence.Basis{evidence.OnLog, evidence.OnStuckPods, evidence.OnMeasurement, evidence.OnMeasurement})
	mishaps := rapid.SampledFrom([]mishap{"", killedWithSlot, killedWithTaint, killedUntainted, patchLate, killedAsPatchLate})
	everTainted := 0
	rapid.Check(t, func(t *rapid.T) {
		f := newFleet(t, rapid.IntRange(1, 4).Draw(t, "nodes"))
		f.policy.MaxNodes = rapid.SampledFrom([]quarantine.MaxNodes{"", "2", "50%", "100%"}).Draw(t, "maxNodes")
		f.policy.MaxProbation, f.chance = 10*time.Minute, rapid.Float64Range(0, 1).Draw(t, "chance")
		for _, n := range f.nodes {
			n.canary.On = rapid.Bool().Draw(t, "canary")
		}
		pick := func(t *rapid.T) *node { return f.nodes[rapid.IntRange(0, len(f.nodes)-1).Draw(t, "node")] }
		pods := 0
		t.Repeat(map[string]func(*rapid.T){
			"":        func(*rapid.T) { f.run(2 * time.Second); f.tainted() },
			"seconds": func(t *rapid.T) { f.run(time.Duration(rapid.IntRange(1, 60).Draw(t, "seconds")) * time.Second) },
			"minutes": func(t *rapid.T) { f.run(time.Duration(rapid.IntRange(1, 12).Draw(t, "minutes")) * time.Minute) },
			"fault": func(t *rapid.T) {
				n := pick(t)
				n.mishap = mishaps.Draw(t, "mishap")
				n.fallIll(reasons.Draw(t, "reason"), bases.Draw(t, "basis"))
			},
			"fix": func(t *rapid.T) { pick(t).sick = false },
			"pod": func(t *rapid.T) {
				pods++
				pick(t).addPod(fmt.Sprint("p", pods), rapid.Bool().Draw(t, "movable"))
			},
			"new agent": func(t *rapid.T) { pick(t).newAgent() },
			"untaint": func(t *rapid.T) {
				if n := pick(t); n.taint != "" {
					n.setTaint("")
				}
			},
			"pause":  func(t *rapid.T) { f.pause = rapid.SampledFrom([]string{"", "", "paused"}).Draw(t, "pause") },
			"outage": func(t *rapid.T) { f.down = rapid.IntRange(0, 3).Draw(t, "outage") == 3 },
		})
		everTainted += min(f.most, 1)

		// However it went, a fleet that is well or switched off ends with no taint and no slot, paused or not.
		f.mode, f.down = rapid.SampledFrom([]remedy.Mode{remedy.On, remedy.On, remedy.DryRun, remedy.Off}).Draw(t, "last mode"), false
		for _, n := range f.nodes {
			if n.sick, n.mishap = n.sick && f.mode != remedy.On, ""; n.dead || f.mode != remedy.On {
				n.newAgent()
			}
		}
		f.run(2*f.policy.MaxProbation + 5*time.Minute)
		if f.tainted() > 0 || len(f.slots) > 0 {
			t.Fatalf("%d taints and %d slots are left", f.tainted(), len(f.slots))
		}
	})
	// With -short there are fewer runs, and shorter ones.
	if everTainted < 25 && !testing.Short() {
		t.Errorf("only %d runs came to a taint, which tests too little", everTainted)
	}
}

func TestTheCapAlwaysLeavesANode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 5000).Draw(t, "size")
		most := quarantine.MaxNodes(fmt.Sprint(rapid.IntRange(1, 100).Draw(t, "number")) + rapid.SampledFrom([]string{"", "%"}).Draw(t, "unit"))
		if slots := most.Cap(size); slots >= size || slots > quarantine.MaxSlots || slots < min(1, size-1) {
			t.Fatalf("%s of %d is %d", most, size, slots)
		}
	})
}

func TestAFaultThatComesAndGoesDoesNotTakeTheTaintWithIt(t *testing.T) {
	for _, bad := range []time.Duration{6 * time.Second, 5 * time.Minute} {
		for _, good := range []time.Duration{6 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute} {
			n := newFleet(t, 2).nodes[0]
			for n.now.Sub(noon()) < 3*time.Hour {
				n.fallIll(catalog.FilesystemFull, evidence.OnMeasurement)
				n.run(bad)
				n.sick = false
				n.run(good)
			}
			if n.version > 7 || n.version == 0 {
				t.Errorf("bad for %s and good for %s, the taint changed %d times", bad, good, n.version)
			}
		}
	}
}
