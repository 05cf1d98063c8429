package story

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

var noAddress = failsAt(evidence.StageSandbox, "failed (add): no IP addresses available in range set: 192.0.2.1-192.0.2.254")

// playSmall is for a fleet so small that no run waits for its turn.
func playSmall(t *testing.T, name string, scenario func(*testing.T, *world)) {
	play(t, name, true, func(t *testing.T, w *world) {
		w.node.Size = 3
		w.restartAgent()
		w.run(time.Minute)
		w.canaries = nil
		scenario(t, w)
	})
}

// stream adds a workload every 14 s until done, and reports whether that came in time.
func (w *world) stream(limit time.Duration, done func() bool) bool {
	for end := w.now.Add(limit); w.now.Before(end) && !done(); w.runUntil(14*time.Second, done) {
		w.tenants(1, nil)
	}
	return done()
}

func (w *world) is(c catalog.Condition, status engine.Status) func() bool {
	return func() bool { return w.condition(c).Status == status }
}

// hitsPods fails the first pods of each so many, for as long as the fault lasts.
func hitsPods(hit, of int, o outcome) outcome {
	met := map[*pod]int{}
	return func(k *kubelet, p *pod) time.Duration {
		if _, known := met[p]; !known {
			met[p] = len(met)
		}
		if met[p]%of < hit {
			return o(k, p)
		}
		return runs(k, p)
	}
}

// hitsTries fails the first tries of each so many, whatever the pod.
func hitsTries(hit, of int, o outcome) outcome {
	tries := 0
	return func(k *kubelet, p *pod) time.Duration {
		if p.Status.StartTime == nil {
			return runs(k, p)
		}
		if tries++; tries%of < hit {
			return o(k, p)
		}
		return runs(k, p)
	}
}

func TestEachStageIsNamedAndClearedByItsTest(t *testing.T) {
	const syncing, volumes, s = catalog.KubeletSyncProblem, catalog.PodVolumeProblem, time.Second
	for name, c := range map[string]struct {
		fault     outcome
		condition catalog.Condition
		reason    catalog.Reason
		within    time.Duration
	}{
		"a sandbox that fails":    {pluginIsGone, syncing, catalog.SandboxFailing, 30 * s},
		"a sandbox that hangs":    {hangsAt(evidence.StageSandbox), syncing, catalog.SandboxFailing, 45 * s},
		"a container that fails":  {failsAt(evidence.StageContainer, unknownWords), syncing, catalog.ContainerStartFailing, 30 * s},
		"mounts that fail":        {failsAt(evidence.StageVolumes, "mount failed: exit status 32"), volumes, catalog.MountsStuck, 30 * s},
		"pulls that fail":         {onPulls(registryIsUnreachable), syncing, catalog.ImagePullsStuck, 30 * s},
		"pulls that hang":         {onPulls(hangsAt(evidence.StageImage)), syncing, catalog.ImagePullsStuck, 90 * s},
		"leaked addresses":        {noAddress, syncing, catalog.SandboxFailing, 30 * s},
		"a plugin in other words": {failsAt(evidence.StageSandbox, unknownWords), syncing, catalog.SandboxFailing, 30 * s},
	} {
		playSmall(t, name, func(t *testing.T, w *world) {
			w.fault = c.fault
			if !w.stream(c.within, w.is(c.condition, engine.True)) {
				t.Fatalf("nothing was named in %s", c.within)
			}
			w.wantFinding(t, 0, c.reason, evidence.OnCanary)
			w.wantTaint(t, 5*time.Second, true)
			if w.runUntil(10*time.Minute, w.is(c.condition, engine.False)) {
				t.Fatal("it cleared with the fault in place")
			}
			w.mend()
			if !w.runUntil(45*time.Second, w.is(c.condition, engine.False)) {
				t.Fatal("it outlasted its fault")
			}
			w.wantTaint(t, 15*time.Second, false)
			runs := len(w.canaries)
			if w.run(time.Hour); len(w.canaries) > runs || w.taints != 1 || len(w.raised) > 2 {
				t.Errorf("there were %d more runs, %d taints and %d reasons", len(w.canaries)-runs, w.taints, len(w.raised))
			}
		})
	}
}

func TestACanarysDeletionTestsStopping(t *testing.T) {
	playSmall(t, "", func(t *testing.T, w *world) {
		old := w.tenants(2, nil)
		w.run(10 * time.Second)
		w.stop = func(k *kubelet, p *pod) time.Duration {
			k.logFailure(evidence.StageStop, p.Namespace, p.Name, string(p.UID), unknownWords)
			return max(retry, min(k.now.Sub(p.DeletionTimestamp.Time), 2*time.Minute)) // It backs off.
		}
		w.delete(old[0])
		w.wantFinding(t, 45*time.Second, catalog.PodsNotStopping, evidence.OnCanary)
		if w.runUntil(20*time.Minute, w.is(catalog.PodTerminationProblem, engine.False)) || len(w.orphans) > 4 {
			t.Fatalf("it cleared with the fault in place, or left %d canaries behind", len(w.orphans))
		}
		w.stop = nil
		if !w.runUntil(150*time.Second, w.is(catalog.PodTerminationProblem, engine.False)) || w.taints+len(w.moved) > 0 {
			t.Errorf("it outlasted the kubelet's next try, or led to %d taints and the moves %v", w.taints, w.moved)
		}
	})
}

func TestAFaultThatHitsSomePodsIsNamedWithItsRateAndDoesNotFlap(t *testing.T) {
	unknown := failsAt(evidence.StageSandbox, unknownWords)
	for name, c := range map[string]struct {
		fault func() outcome
		rate  string
	}{
		"four pods of five":  {func() outcome { return hitsPods(4, 5, unknown) }, "4 of 5"},
		"every other pod":    {func() outcome { return hitsPods(1, 2, unknown) }, "[23] of 5"},
		"four tries of five": {func() outcome { return hitsTries(4, 5, unknown) }, "[45] of 5"},
	} {
		playSmall(t, name, func(t *testing.T, w *world) {
			w.fault = c.fault()
			if !w.stream(time.Minute, w.tainted) {
				t.Fatal("the node was not tainted")
			}
			rated, rate := false, regexp.MustCompile(c.rate+" runs")
			if w.runUntil(time.Hour, func() bool {
				verdict := w.condition(catalog.KubeletSyncProblem)
				rated = rated || rate.MatchString(verdict.Message)
				return verdict.Status != engine.True || !w.tainted()
			}) || !rated {
				t.Fatalf("it cleared with the fault in place, or never said %s", rate)
			}
			if slices.ContainsFunc(w.said, func(s string) bool { return strings.Contains(s, "Look for the fault in") }) {
				t.Error("a lucky pass blamed a workload")
			}
			w.mend()
			w.wantTaint(t, 2*time.Minute, false)
			t.Logf("%d runs", len(w.canaries))
		})
	}
}

func TestFaultsThatPodsAloneUsedToHideAreNoticed(t *testing.T) {
	alwaysPulls := func(p *corev1.Pod) { p.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways }
	afterReboot := func(fault outcome) func(*world) {
		return func(w *world) {
			w.tenants(20, nil, alwaysPulls)
			w.run(time.Minute)
			w.fault = fault
			w.reboot()
			w.restartAgent()
		}
	}
	for name, c := range map[string]struct {
		happen func(*world)
		reason catalog.Reason
		within time.Duration
	}{
		"four pods of five": {func(w *world) {
			w.fault = hitsPods(4, 5, failsAt(evidence.StageSandbox, "failed (add): "+unknownWords))
			w.stream(4*time.Minute, w.is(catalog.KubeletSyncProblem, engine.True))
		}, catalog.SandboxFailing, 0},
		"sandboxes after a reboot": {afterReboot(hangsAt(evidence.StageSandbox)), catalog.SandboxFailing, 190 * time.Second},
		"pulls after a reboot":     {afterReboot(onPulls(hangsAt(evidence.StageImage))), catalog.ImagePullsStuck, 4 * time.Minute},
		"one mirror": {func(w *world) {
			w.fault = onPulls(hangsAt(evidence.StageImage))
			for i := range 5 {
				w.deploy(fmt.Sprint("shop-", i), "web", nil)
			}
		}, catalog.ImagePullsStuck, 4 * time.Minute},
		"a busy disk": {func(w *world) {
			w.fault, w.diskBusy = onPulls(hangsAt(evidence.StageImage)), true
			w.tenants(5, nil)
		}, catalog.ImagePullsStuck, 17 * time.Minute},
		"one Deployment": {func(w *world) {
			w.deploy("shop", "web", nil)
			w.run(time.Minute)
			w.fault = noAddress
			for range 20 {
				w.deploy("shop", "web", nil)
			}
		}, catalog.SandboxFailing, 2 * time.Minute},
	} {
		playWithAndWithoutCanary(t, name, func(t *testing.T, w *world) {
			c.happen(w)
			basis := evidence.OnStuckPods
			if w.node.Canary().On {
				basis = evidence.OnCanary
			}
			w.wantFinding(t, c.within, c.reason, basis)
		})
	}
}

func TestAnImageThatIsArrivingOrOutOfReachByDesignBlamesNothing(t *testing.T) {
	playSmall(t, "arriving", func(t *testing.T, w *world) {
		w.fault, w.downloading = onPulls(hangsAt(evidence.StageImage)), true
		w.tenants(6, nil)
		w.run(time.Hour)
		if w.wantNoBlame(t); len(w.canaries) > 0 {
			t.Errorf("it ran %v", w.canaries)
		}
	})
	t.Run("loaded from files", func(t *testing.T) {
		w := newWorld(t.TempDir(), true, func(k *kubelet) { k.loaded = true })
		w.fault = onPulls(registryIsUnreachable)
		w.tenants(8, nil)
		w.run(time.Hour)
		if w.wantNoBlame(t); len(w.canaries) > 3 || !w.node.Canary().CanTell() {
			t.Errorf("it ran %v, and says %+v", w.canaries, w.node.LastRun)
		}
	})
}

func TestTheFirstPullInLineIsNotMoved(t *testing.T) {
	playSmall(t, "", func(t *testing.T, w *world) {
		w.fault = onPulls(hangsAt(evidence.StageImage))
		w.tenants(1, nil)
		w.run(4 * time.Second)
		second := w.tenants(1, nil)[0]
		if w.run(5 * time.Minute); !slices.Equal(w.moved, []string{second.Namespace + "/" + second.Name}) {
			t.Errorf("it moved %v", w.moved)
		}
	})
}

func TestATenantWhoKeepsCausingSuspicionCostsLittleAndHidesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		namespace func(int) string
		perHour   int
		within    time.Duration
	}{
		"in one namespace":     {func(int) string { return "noisy" }, 13, 30 * time.Second},
		"in ever new ones too": {func(i int) string { return fmt.Sprint("noisy-", i) }, 65, 90 * time.Second},
	} {
		playSmall(t, name, func(t *testing.T, w *world) {
			for i := range 360 {
				if i == 180 {
					w.canaries = nil
				}
				p := w.deploy(c.namespace(i), fmt.Sprint("job", 'a'+i%26, "x"), failsAt(evidence.StageSandbox, unknownWords))
				w.run(20 * time.Second)
				w.remove(string(p.UID))
			}
			if w.wantNoBlame(t); len(w.canaries) > c.perHour {
				t.Errorf("its second hour took %d runs", len(w.canaries))
			}
			w.fault = pluginIsGone
			w.deploy("shop", "web", nil)
			w.wantFinding(t, c.within, catalog.SandboxFailing, evidence.OnCanary)
		})
	}
}

func TestAnOverloadedNodeDelaysAFaultByWhatItHasNeeded(t *testing.T) {
	playSmall(t, "", func(t *testing.T, w *world) {
		w.host.Overloaded = true
		w.fault = func(k *kubelet, p *pod) time.Duration {
			if p.syncs == 0 {
				hangsAt(evidence.StageSandbox)(k, p)
				return 50 * time.Second
			}
			return runs(k, p)
		}
		w.stream(10*time.Minute, func() bool { return false })
		w.run(time.Minute)
		w.wantNoBlame(t)
		w.fault = hangsAt(evidence.StageSandbox)
		w.tenants(1, nil)
		w.wantFinding(t, 4*time.Minute, catalog.SandboxFailing, evidence.OnCanary)
	})
}
