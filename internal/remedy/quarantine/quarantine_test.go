package quarantine_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// sickNode is one of three. Its sandboxes fail, and one pod that may not be moved is stuck.
func sickNode(t *testing.T, basis evidence.Basis) *node {
	n := newFleet(t, 3).nodes[0]
	n.fallIll(catalog.SandboxFailing, basis)
	n.addPod("db", false)
	return n
}

// after runs the fleet, and then checks the taint and what has been reported since the last check.
func (n *node) after(t *testing.T, d time.Duration, tainted bool, steps string) {
	t.Helper()
	n.run(d)
	if got := strings.Join(n.steps(), " "); got != steps || (n.taint != "") != tainted {
		t.Fatalf("at %s the taint is %q and the steps %q, want %t and %q", n.now.Sub(noon()), n.taint, got, tainted, steps)
	}
	n.events = nil
}

func TestWhatIsEnoughForATaint(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*node)
		steps  string
	}{
		"a measurement":                   {func(*node) {}, "Quarantined"},
		"a pod's absent cgroup":           {func(n *node) { n.fallIll(catalog.DelegationMismatch, evidence.OnMeasurement) }, "Quarantined"},
		"stuck pods":                      {func(n *node) { n.finding.Basis = evidence.OnStuckPods }, "LogOnly"},
		"a line of the log":               {func(n *node) { n.finding.Basis = evidence.OnLog }, "LogOnly"},
		"a basis of a later release":      {func(n *node) { n.finding.Basis = evidence.OnMeasurement + 1 }, "LogOnly"},
		"volumes":                         {func(n *node) { n.fallIll(catalog.MountsStuck, evidence.OnMeasurement) }, ""},
		"pulls":                           {func(n *node) { n.fallIll(catalog.ImagePullsStuck, evidence.OnMeasurement) }, "Quarantined"},
		"a shared fault":                  {func(n *node) { n.finding.Shared = true }, "SharedFault"},
		"a problem that declares nothing": {func(n *node) { n.finding.Reason = "NewProblem" }, "LogOnly"},
		"a finding that only stands": {func(n *node) {
			n.pods, n.finding.Basis, n.finding.Seen = nil, evidence.OnCanary, n.now.Add(time.Second)
		}, "NotSeenNow"},
		"a canary that fails": {func(n *node) { n.finding.Basis, n.canary.On = evidence.OnStuckPods, true }, "AwaitingCanary Quarantined"},
		"a canary that cannot tell": {func(n *node) {
			n.finding.Basis, n.canary = evidence.OnStuckPods, evidence.Canary{On: true, Last: evidence.CanaryRun{Result: evidence.CanaryUnknown}}
		}, "LogOnly"},
		"a canary that does not test it": {func(n *node) {
			n.canary.On = true
			n.fallIll(catalog.ImageStoreDamaged, evidence.OnStuckPods)
		}, "LogOnly"},
		"a stall, once the canary is stuck too": {func(n *node) {
			n.canary.On = true
			n.fallIll(catalog.KubeletStalled, evidence.OnStuckPods)
		}, "AwaitingCanary Quarantined"},
		"a pause":                    {func(n *node) { n.pause = "paused" }, "Paused"},
		"an outage":                  {func(n *node) { n.down = true }, "RequestFailed"},
		"a fleet of one":             {func(n *node) { n.size = 1 }, "OnlyNode"},
		"a fleet of two":             {func(n *node) { n.size = 2 }, "Quarantined"},
		"no DaemonSet":               {func(n *node) { n.size = 0 }, "FleetSizeUnknown"},
		"no DaemonSet, but a number": {func(n *node) { n.size, n.policy.MaxNodes = 0, "1" }, "Quarantined"},
		"another node with the slot": {func(n *node) { n.slots[0] = n.nodes[1] }, "CapReached"},
		"a dry run":                  {func(n *node) { n.mode = remedy.DryRun }, "QuarantineDryRun"},
		"quarantine off":             {func(n *node) { n.mode = remedy.Off }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := sickNode(t, evidence.OnMeasurement)
			c.change(n)
			tainted := strings.HasSuffix(c.steps, "Quarantined")
			n.after(t, 2*time.Minute, tainted, c.steps)
			if n.down {
				return
			}
			n.newAgent()
			n.after(t, time.Minute, tainted, "")
		})
	}
}

func TestAHealthyNodeAsksAndStoresNothing(t *testing.T) {
	f := newFleet(t, 3)
	if f.run(time.Hour); f.requests > 0 || f.nodes[0].annotation != "" {
		t.Errorf("it made %d requests, and stored %q", f.requests, f.nodes[0].annotation)
	}
}

func TestTheCanaryKeepsTheTaintAndThenLiftsIt(t *testing.T) {
	n := sickNode(t, evidence.OnLog)
	n.canary.On = true
	n.after(t, time.Minute, true, "AwaitingCanary Quarantined")
	n.pods = nil
	n.after(t, 5*time.Hour, true, "")
	n.sick, n.pause = false, "paused"
	n.after(t, 80*time.Second, false, "QuarantineLifted")
	if len(n.slots) > 0 || quarantine.Decode(n.written).Claim != 0 {
		t.Errorf("it still has a slot, or claims one: %s", n.annotation)
	}
}

// emptiedNode is tainted for a pod's absent cgroup. It has no canary, and the pod has been moved, so nothing can show a recovery.
func emptiedNode(t *testing.T) *node {
	n := newFleet(t, 3).nodes[0]
	n.fallIll(catalog.DelegationMismatch, evidence.OnMeasurement)
	n.addPod("web", true)
	n.after(t, 40*time.Second, true, "Quarantined PodMoved")
	return n
}

func TestAFaultThatReturnsIsTaintedAgainAndForLonger(t *testing.T) {
	n := emptiedNode(t)
	for i, wait := range []time.Duration{5, 10, 20, 40, 80, 120, 120} {
		n.newAgent()
		n.after(t, wait*time.Minute-time.Minute, true, "")
		n.after(t, 30*time.Minute, false, "QuarantineProbation")
		n.addPod(fmt.Sprint("new", i), true)
		n.after(t, 40*time.Second, true, "Quarantined PodMoved")
	}
	n.sick = false
	n.after(t, 3*time.Hour, false, "QuarantineProbation")
	n.addPod("new", false)
	n.after(t, 2*time.Second, false, "QuarantineLifted")

	n.run(3 * time.Hour)
	n.fallIll(catalog.DelegationMismatch, evidence.OnMeasurement)
	n.addPod("much later", true)
	n.after(t, 6*time.Minute, false, "Quarantined PodMoved QuarantineProbation")
}

func TestOnlyATestFailsAProbation(t *testing.T) {
	n := emptiedNode(t)
	n.after(t, 6*time.Minute, false, "QuarantineProbation")
	n.finding.Basis = evidence.OnStuckPods
	n.addPod("broken", true)
	n.after(t, time.Hour, false, "")
}

// Such a taint can only be from an agent that acted on pods alone.
func TestATaintThatNoTestUpholdsGoesAndMovesNothing(t *testing.T) {
	n := newFleet(t, 3).nodes[0]
	n.fallIll(catalog.ImagePullsStuck, evidence.OnStuckPods)
	n.addPod("web", true)
	n.taint, n.slots[0] = catalog.ImagePullsStuck, n
	n.annotation = `{"phase":"tainted","since":"2026-01-02T11:59:00Z","reason":"ImagePullsStuck","proof":"workload","strikes":1,"claim":1}`
	n.after(t, time.Hour, false, "QuarantineProbation")
}

func TestWhatIsNoRecovery(t *testing.T) {
	t.Run("a measurement that cannot be made", func(t *testing.T) {
		n := sickNode(t, evidence.OnMeasurement)
		n.after(t, time.Hour, true, "Quarantined")
		n.sick, n.unknown = false, true
		n.after(t, 4*time.Minute, true, "")
		n.unknown = false
		n.after(t, 14*time.Second, false, "QuarantineLifted")
	})
	t.Run("a finding that lapses", func(t *testing.T) {
		n := emptiedNode(t)
		n.sick, n.finding = false, nil
		n.after(t, 5*time.Minute, false, "QuarantineProbation")
	})
}

func TestANewAgentWaitsToSeeTheFaultAgain(t *testing.T) {
	n := sickNode(t, evidence.OnMeasurement)
	n.after(t, time.Hour, true, "Quarantined")
	found := n.finding
	n.sick, n.finding, n.pods, n.unknown = false, nil, nil, true
	n.newAgent()
	n.after(t, time.Minute, true, "")
	n.sick, n.finding, n.unknown = true, found, false
	n.after(t, time.Hour, true, "")
}

func TestAHeldNodeTakesTheSlotThatIsFreed(t *testing.T) {
	first := sickNode(t, evidence.OnMeasurement)
	first.after(t, 10*time.Second, true, "Quarantined")
	second := first.nodes[1]
	second.fallIll(catalog.SandboxFailing, evidence.OnStuckPods)
	second.canary.On = true
	second.after(t, time.Hour, false, "AwaitingCanary CapReached")
	first.sick = false
	second.after(t, 45*time.Second, true, "Quarantined")
}

func TestFiveThousandHeldNodesAskLittle(t *testing.T) {
	const size = 5000
	n := sickNode(t, evidence.OnMeasurement)
	n.size = size
	for number := range quarantine.DefaultCeiling {
		n.slots[number] = n.nodes[1]
	}
	n.after(t, time.Minute, false, "CapReached")
	if n.requests > 26 {
		t.Errorf("it made %d requests in its first minute", n.requests)
	}
	n.requests = 0
	n.after(t, 6*time.Hour, false, "")
	if rate := float64(n.requests*size) / (6 * time.Hour).Seconds(); rate > 110 || rate == 0 {
		t.Errorf("such a fleet makes %.0f requests a second", rate)
	}
	n.requests, n.sick = 0, false
	if n.after(t, time.Minute, false, ""); n.requests > 0 || n.annotation != "" {
		t.Errorf("once well it made %d requests, and stores %q", n.requests, n.annotation)
	}
}

func TestATaintThatTheCapDoesNotCoverGoes(t *testing.T) {
	t.Run("its slot was given away", func(t *testing.T) {
		n := sickNode(t, evidence.OnMeasurement)
		n.after(t, 10*time.Second, true, "Quarantined")
		n.slots[0] = n.nodes[1]
		n.after(t, 6*time.Minute, false, "QuarantineLifted CapReached")
	})
	t.Run("the other nodes have gone", func(t *testing.T) {
		n := sickNode(t, evidence.OnMeasurement)
		n.after(t, 10*time.Second, true, "Quarantined")
		n.size = 1
		n.after(t, 6*time.Minute, false, "QuarantineLifted OnlyNode")
	})
}

func TestTheTaintFollowsTheReason(t *testing.T) {
	n := sickNode(t, evidence.OnMeasurement)
	n.after(t, 10*time.Second, true, "Quarantined")
	n.fallIll(catalog.FilesystemFull, evidence.OnMeasurement)
	if n.after(t, 10*time.Second, true, ""); n.taint != catalog.FilesystemFull {
		t.Errorf("the taint is for %s", n.taint)
	}
}

func TestAChangeThatIsUndoneIsNotRepeatedAtOnce(t *testing.T) {
	n := sickNode(t, evidence.OnMeasurement)
	undone := func(tainted bool, steps string) {
		t.Helper()
		n.frozen, n.requests = true, 0
		if n.after(t, 10*time.Minute, tainted, steps); n.requests > 200 {
			t.Errorf("it made %d requests", n.requests)
		}
		n.frozen = false
	}
	undone(false, "RequestFailed")
	n.after(t, time.Minute, true, "Quarantined")
	n.fallIll(catalog.FilesystemFull, evidence.OnMeasurement)
	undone(true, "")
	n.sick = false
	undone(true, "RequestFailed")
	n.after(t, 2*time.Minute, false, "QuarantineLifted")
}

func TestSwitchingOffLeavesNothing(t *testing.T) {
	n := sickNode(t, evidence.OnMeasurement)
	n.after(t, 10*time.Second, true, "Quarantined")
	n.mode, n.down = remedy.Off, true
	n.newAgent()
	n.after(t, time.Minute, true, "RequestFailed")
	if message := quarantine.Decode(n.written).Last.Message; !strings.Contains(message, "nodeagent cleanup --only-quarantine") {
		t.Errorf("it says %q", message)
	}
	n.down = false
	if n.after(t, 2*time.Minute, false, "QuarantineLifted"); len(n.slots) > 0 || n.annotation != "" {
		t.Errorf("there are still %d slots, and %q", len(n.slots), n.annotation)
	}
}

func TestMoves(t *testing.T) {
	stuck := func(t *testing.T, names ...string) *node {
		n := sickNode(t, evidence.OnMeasurement)
		for _, name := range names {
			n.addPod(name, true)
		}
		n.after(t, 6*time.Second, true, "Quarantined")
		return n
	}
	t.Run("keep to their rate", func(t *testing.T) {
		n := stuck(t, strings.Split("a b c d e f g h i j k l m n o", " ")...)
		n.run(time.Minute)
		before := len(n.moved)
		if n.run(30 * time.Second); len(n.moved)-before != 5 {
			t.Errorf("%d were moved in half a minute", len(n.moved)-before)
		}
	})
	t.Run("leave the excused, the fixed and the late", func(t *testing.T) {
		n := stuck(t, "web", "broken")
		n.excused = []string{"broken"}
		n.run(10 * time.Second)
		n.addPod("late", true)
		if n.after(t, time.Hour, true, "PodMoved"); !slices.Equal(n.moved, []string{"web"}) {
			t.Errorf("it moved %v", n.moved)
		}
	})
	t.Run("leave a pod that has a container", func(t *testing.T) {
		n := stuck(t, "hooked", "web")
		n.started = []string{"hooked"}
		if n.after(t, time.Hour, true, "PodMoved"); !slices.Equal(n.moved, []string{"web"}) {
			t.Errorf("it moved %v", n.moved)
		}
	})
	t.Run("leave a pod that another pod has passed", func(t *testing.T) {
		n := stuck(t, "odd", "web")
		n.pods[1].Created, n.passed = noon().Add(-time.Hour), noon().Add(-time.Minute)
		if n.after(t, time.Hour, true, "PodMoved"); !slices.Equal(n.moved, []string{"web"}) {
			t.Errorf("it moved %v", n.moved)
		}
	})
	t.Run("go on past a pod that may not be deleted", func(t *testing.T) {
		n := stuck(t, "guarded", "web")
		n.unmoving = "guarded"
		n.after(t, time.Hour, true, "RequestFailed PodMoved")
	})
	t.Run("wait out a pause", func(t *testing.T) {
		n := stuck(t, "web")
		n.pause = "paused"
		n.after(t, time.Hour, true, "Paused")
		n.pause = ""
		n.after(t, time.Minute, true, "PodMoved")
	})
	t.Run("wait for a repair", func(t *testing.T) {
		n := stuck(t, "web")
		n.repair, n.finding.Repair = remedy.On, catalog.RestartKubelet
		n.newAgent()
		n.after(t, 170*time.Second, true, "")
		n.after(t, 20*time.Second, true, "PodMoved")
	})
	t.Run("are off unless asked for", func(t *testing.T) {
		n := stuck(t, "web")
		n.moves = remedy.Off
		n.newAgent()
		n.after(t, time.Hour, true, "")
	})
}

func TestCaps(t *testing.T) {
	for _, c := range []struct {
		most       quarantine.MaxNodes
		size, want int
	}{
		{"", 0, 0}, {"", 1, 0}, {"", 2, 1}, {"", 3, 1}, {"", 99, 1}, {"", 100, 2}, {"", 5000, 10},
		{"3", 0, 3}, {"3", 3, 2}, {"3", 5000, 3}, {"10%", 0, 0}, {"10%", 5, 1}, {"10%", 59, 5}, {"10%", 5000, 100}, {"100%", 4, 3},
	} {
		if got := c.most.Cap(c.size); got != c.want || c.most.Check() != nil {
			t.Errorf("%q of %d nodes is %d, want %d", c.most, c.size, got, c.want)
		}
	}
	for _, bad := range []quarantine.MaxNodes{"0", "0%", "-1", "101", "101%", "2.5%", "%", "5 %", "many"} {
		if bad.Check() == nil || bad.Cap(50) != 0 {
			t.Errorf("%q is accepted", bad)
		}
	}
}

func TestAStoredStateOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/v1/annotation.json")
	if err != nil {
		t.Fatal(err)
	}
	want := quarantine.State{
		Phase: quarantine.Tainted, Since: noon(), Reason: catalog.SandboxFailing, Verification: quarantine.ByPod, Strikes: 2, Claim: 3,
		Last: remedy.Event{Step: quarantine.StepHeld, Reason: catalog.SandboxFailing, Hold: remedy.Paused, Message: "Not moving pods", Time: noon().Add(time.Minute)},
	}
	if got := quarantine.Decode(string(stored)); got != want || want.Encode() != strings.TrimSpace(string(stored)) {
		t.Errorf("got %+v, and would store %s", got, want.Encode())
	}
}

func TestADamagedStateStillEndsInARelease(t *testing.T) {
	for _, annotation := range []string{"", "{", `{"claim":-4,"strikes":-1}`, `{"phase":"new","claim":9999999,"since":"2999-01-01T00:00:00Z"}`} {
		n := sickNode(t, evidence.OnMeasurement)
		n.after(t, 10*time.Second, true, "Quarantined")
		n.annotation, n.sick = annotation, false
		n.newAgent()
		if n.run(6 * time.Minute); n.taint != "" || len(n.slots) > 0 {
			t.Errorf("after %q it has the taint %q, and %d slots", annotation, n.taint, len(n.slots))
		}
	}
}
