package canary

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

func (w *world) wantResults(t *testing.T, want ...string) {
	t.Helper()
	if got := w.results(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if pod := w.canary(); pod != nil {
		t.Errorf("left %+v", pod)
	}
}

func TestAQuietNodeRunsOneAtStartAndNoMore(t *testing.T) {
	w := newWorld()
	w.pass(24 * time.Hour)
	w.wantResults(t, "start passed")
	if run := w.events[0]; run.Run.Seconds != startTime.Seconds() || !run.LogOnly {
		t.Errorf("got %+v", run)
	}
}

func TestTriggers(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*world)
		want   string
	}{
		"the kubelet restarts": {func(w *world) { w.Evidence.Kubelet.Started = w.Evidence.Now }, "restart"},
		"the runtime restarts": {func(w *world) { w.Evidence.Runtime.Started = w.Evidence.Now }, "restart"},
		"the bus restarts":     {func(w *world) { w.Evidence.Systemd.BusRestarted = w.Evidence.Now }, "restart"},
		"the agent restarts":   {(*world).killAgent, "start"},
		"a workload is stuck":  {func(w *world) { w.podSticks("shop/web") }, "suspicion"},
		"a person asks":        {func(w *world) { w.Node.Asked = true }, "request"},
		"a problem stands": {func(w *world) {
			w.Findings = []engine.Finding{{Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem, Since: w.Evidence.Now}}
		}, "recheck"},
	} {
		t.Run(name, func(t *testing.T) {
			w := settled()
			c.happen(w)
			w.pass(time.Hour)
			if w.wantResults(t, c.want+" passed"); w.made[0] > 12*time.Second {
				t.Errorf("it ran after %s", w.made[0])
			}
		})
		t.Run(name+", and then a user's pod starts", func(t *testing.T) {
			w := settled()
			c.happen(w)
			w.Evidence.Now = w.Evidence.Now.Add(time.Second)
			w.podRuns()
			w.pass(time.Hour)
			// A fault may spare some pods, so one that starts ends no suspicion.
			if needed := c.want == "request" || c.want == "suspicion"; needed != (len(w.made) > 0) {
				t.Errorf("got %q", w.results())
			}
		})
	}
}

func TestWhatACanaryCannotAnswerStartsNone(t *testing.T) {
	w := settled()
	w.Findings = []engine.Finding{
		{Reason: catalog.MountsStuck, Condition: catalog.PodVolumeProblem},
		{Reason: "Mine", Condition: "MyProblem", FromRule: true},
	}
	w.pass(time.Hour)
	w.wantResults(t)
}

func TestPeriodicRuns(t *testing.T) {
	w := settled()
	w.Policy.Period = 10 * time.Minute
	w.pass(time.Hour)
	if idle := len(w.made); idle != 6 {
		t.Errorf("an idle node ran %d: %v", idle, w.made)
	}
	w.made = nil
	for range 12 {
		w.podRuns()
		w.pass(5 * time.Minute)
	}
	if len(w.made) > 0 {
		t.Errorf("a busy node ran one at %v", w.made)
	}
}

func TestAWorkloadIsBlamedOnce(t *testing.T) {
	w := settled()
	for range 25 {
		w.Canary.Suspects = nil
		w.podSticks("shop/web")
		w.pass(time.Minute)
	}
	w.podSticks("bank/db")
	w.pass(time.Minute)
	told := slices.DeleteFunc(w.events, func(e remedy.Event) bool { return e.LogOnly })
	if len(told) != 2 || !strings.HasSuffix(told[0].Message, "ask for: shop/web-1 (at sandbox)") || !strings.HasSuffix(told[1].Message, "ask for: bank/db-1 (at sandbox)") {
		t.Errorf("got %+v", told)
	}
}

func TestAFixIsSeenSoonHoweverOldTheFault(t *testing.T) {
	for age := time.Minute; age < 3*time.Hour; age += 7*time.Minute + 14*time.Second {
		w := settled()
		w.broken, w.Evidence.Runtime.Started = true, w.Evidence.Now
		w.pass(age)
		if last := w.Evidence.Canary.Last; last.Result != evidence.CanaryFailed || last.Stage != "sandbox" {
			t.Fatalf("after %s: %+v", age, last)
		}
		runs := len(w.made)
		w.broken = false
		w.pass(70 * time.Second)
		notable := len(slices.DeleteFunc(slices.Clone(w.events), func(e remedy.Event) bool { return e.LogOnly }))
		if last := w.Evidence.Canary.Last; last.Result != evidence.CanaryPassed || notable != 2 || runs > int(age/(170*time.Second))+4 {
			t.Errorf("after %s and %d runs, with %d events: %+v", age, runs, notable, last)
		}
	}
}

func TestItCannotTell(t *testing.T) {
	for cause, c := range map[string]struct {
		arrange func(*world)
		tries   bool
	}{
		"nearly full":     {arrange: func(w *world) { w.Node.MostPods = 2 }},
		"DiskPressure":    {arrange: func(w *world) { w.Node.Pressure = "DiskPressure" }},
		"a quota":         {func(w *world) { w.refusal = "a quota" }, true},
		"no such image":   {func(w *world) { w.broken, w.Canary.Excused, w.Canary.Error = true, true, "no such image" }, true},
		"a webhook \\x1b": {func(w *world) { w.refusal = "a webhook \x1b" }, true},
	} {
		t.Run(cause, func(t *testing.T) {
			w := settled()
			c.arrange(w)
			w.podSticks("shop/web")
			w.pass(3 * time.Hour)
			events := len(slices.DeleteFunc(slices.Clone(w.events), func(e remedy.Event) bool { return e.LogOnly }))
			last := w.Evidence.Canary.Last
			if last.Result != evidence.CanaryUnknown || !strings.Contains(last.Message, cause) || events != 1 {
				t.Errorf("%d events, and at last %+v", events, last)
			}
			if c.tries != (len(w.made) > 0) || len(w.made) > 15 {
				t.Errorf("it tried %d times", len(w.made))
			}
			w.Node, w.refusal, w.broken, w.Canary.Excused = Node{MostPods: 110}, "", false, false
			if w.pass(time.Hour); w.Evidence.Canary.Last.Result != evidence.CanaryPassed {
				t.Errorf("once it could: %+v", w.Evidence.Canary.Last)
			}
		})
	}
}

func TestItBlocksNoDrain(t *testing.T) {
	w := settled()
	w.broken, w.stopsHang, w.Evidence.Runtime.Started = true, true, w.Evidence.Now
	w.pass(time.Minute)
	w.Node.Closed = "the node is cordoned"
	if w.pass(20 * time.Second); w.canary() != nil {
		t.Error("a stuck canary stays")
	}
	if w.pass(time.Hour); len(w.made) != 1 || w.Evidence.Canary.Last.Result != evidence.CanaryUnknown {
		t.Errorf("it ran at %v, and says %+v", w.made, w.Evidence.Canary.Last)
	}
	w.broken, w.Node.Asked = false, true
	if w.pass(time.Minute); w.Evidence.Canary.Last.Result != evidence.CanaryPassed {
		t.Errorf("on request it says %+v", w.Evidence.Canary.Last)
	}
}

func TestAFleetThatRestartsMakesNoStorm(t *testing.T) {
	const nodes = 5000
	for name, happen := range map[string]func(*world){
		"agents": (*world).killAgent, "kubelets": func(w *world) { w.Evidence.Kubelet.Started = w.Evidence.Now },
	} {
		// One node in fifty stands for the fleet.
		perMinute := map[time.Duration]int{}
		for i := 0; i < nodes; i += 50 {
			w := newWorld()
			w.size, w.chance = nodes, float64(i)/nodes
			w.settle()

			happen(w)
			if w.pass(10 * time.Minute); len(w.made) != 1 {
				t.Fatalf("%s: node %d ran at %v", name, i, w.made)
			}
			perMinute[w.made[0].Truncate(time.Minute)] += 50
		}
		for minute, runs := range perMinute {
			if runs > 60*DefaultPolicy().FleetRate+50 {
				t.Errorf("%s: %d runs in the minute after %s", name, runs, minute)
			}
		}
	}
}

// Whatever happens, and whenever the agent dies, a fixed node ends with a pass and no pod, and then stays quiet.
func TestNothingIsLeftBehind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		w.chance = rapid.Float64Range(0, 1).Draw(t, "turn")
		flip := func(flag *bool) func(*rapid.T) { return func(*rapid.T) { *flag = !*flag } }
		toggle := func(text *string) func(*rapid.T) {
			return func(*rapid.T) { *text = map[string]string{"": "set"}[*text] }
		}
		t.Repeat(map[string]func(*rapid.T){
			"time": func(t *rapid.T) {
				made := len(w.made)
				barred := w.Node.Pressure != "" || !w.Evidence.Pods.Known || w.Node.Closed != "" && !w.Node.Asked
				w.pass(tickEvery * time.Duration(rapid.IntRange(1, 100).Draw(t, "ticks")))
				if barred && len(w.made) > made {
					t.Fatalf("it ran on %+v", w.Node)
				}
			},
			"kill": func(*rapid.T) { w.killAgent() }, "evict": func(*rapid.T) { w.dropCanary() },
			"ask": func(*rapid.T) { w.Node.Asked = true }, "restart": func(*rapid.T) { w.Evidence.Kubelet.Started = w.Evidence.Now },
			"stick": func(*rapid.T) { w.podSticks(fmt.Sprint("shop/app", len(w.Canary.Suspects))) },
			"break": flip(&w.broken), "hang": flip(&w.stopsHang), "api": flip(&w.Evidence.Pods.Known),
			"refuse": toggle(&w.refusal), "cordon": toggle(&w.Node.Closed), "pressure": toggle(&w.Node.Pressure),
		})
		w.broken, w.stopsHang, w.refusal, w.Evidence.Pods.Known = false, false, "", true
		w.Node.Closed, w.Node.Pressure = "", ""
		w.pass(time.Hour)
		made := len(w.made)
		w.pass(time.Hour)
		if last := w.Evidence.Canary.Last; w.canary() != nil || w.Node.Asked || last.Result != evidence.CanaryPassed || len(w.made) > made {
			t.Fatalf("pod %+v, asked %v, last %+v, runs at %v", w.canary(), w.Node.Asked, last, w.made)
		}
	})
}
