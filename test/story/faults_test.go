package story

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

var (
	pluginIsGone = failsAt(evidence.StageSandbox, `failed (add): failed to find plugin "ptp" in path [/opt/cni/bin]`)
	foundingBug  = failsAt(evidence.StageCgroup, "Delegation not available for unit type")
)

// wantFinding waits for the reason, and checks that its first message says truly whether it was tested.
func (w *world) wantFinding(t *testing.T, limit time.Duration, reason catalog.Reason, basis evidence.Basis) {
	t.Helper()
	if !w.runUntil(limit, func() bool { return w.raised[reason].Reason != "" }) {
		t.Fatalf("there was no %s in %s", reason, limit)
	}
	if f := w.raised[reason]; f.Basis != basis || strings.Contains(f.Message, "Untested") == basis.Tested() {
		t.Errorf("its basis is %s, want %s: %s", f.Basis, basis, f.Message)
	}
}

func (w *world) wantTaint(t *testing.T, limit time.Duration, tainted bool) {
	t.Helper()
	if !w.runUntil(limit, func() bool { return w.tainted() == tainted }) {
		t.Fatalf("after %s, tainted is still %t", limit, !tainted)
	}
}

func TestWithNoTestThereIsAFindingAndNoAction(t *testing.T) {
	for _, c := range []struct {
		name     string
		canaryOn bool
		fault    outcome
		reason   catalog.Reason
	}{
		{"sandboxes, with no canary", false, pluginIsGone, catalog.SandboxFailing},
		{"admission, with no canary", false, func(*kubelet, *pod) time.Duration { return never }, catalog.KubeletStalled},
		{"pulls that hang", true, sparingCanary(hangsAt(evidence.StageImage)), catalog.ImagePullsStuck},
		{"pulls that fail", true, sparingCanary(registryIsUnreachable), catalog.ImagePullsStuck},
		{"lost layers", true, sparingCanary(failsAt(evidence.StageContainer, "layer not known")), catalog.ImageStoreDamaged},
	} {
		play(t, c.name, c.canaryOn, func(t *testing.T, w *world) {
			w.node.Config.Repair.AlsoRepair = []catalog.Reason{c.reason}
			w.tenants(3, runs)
			w.run(time.Minute)
			w.fault = c.fault
			w.tenants(3, nil)
			w.wantFinding(t, 5*time.Minute, c.reason, evidence.OnStuckPods)
			if w.run(15 * time.Minute); w.actions() > 0 {
				t.Errorf("there were %d actions", w.actions())
			}
		})
	}
}

// A hook excuses a pod only once the node shows a container for it to run in.
func TestAHookHidesNoHungPull(t *testing.T) {
	play(t, "", false, func(t *testing.T, w *world) {
		w.tenants(3, hangsAt(evidence.StageImage), withHook)
		w.wantFinding(t, 5*time.Minute, catalog.ImagePullsStuck, evidence.OnStuckPods)
	})
}

func TestAnExcuseThatNoSpecConfirmsIsNoAllClear(t *testing.T) {
	for name, c := range map[string]struct {
		stage  evidence.Stage
		err    string
		reason catalog.Reason
	}{
		"a memory limit":    {evidence.StageSandbox, "read init-p: connection reset by peer", catalog.SandboxFailing},
		"a sysctl":          {evidence.StageSandbox, "open /proc/sys/net/ipv4/ip_unprivileged_port_start: no such file", catalog.SandboxFailing},
		"a runtime handler": {evidence.StageSandbox, `no runtime for "runc" is configured`, catalog.SandboxFailing},
		"a mount":           {evidence.StageContainer, `error mounting "/var/lib/a/resolv.conf" to rootfs`, catalog.ContainerStartFailing},
		"the control plane": {evidence.StageVolumes, "failed to sync configmap cache: timed out", catalog.MountsStuck},
		"an image":          {evidence.StageImage, unknownWords, catalog.ImagePullsStuck},
	} {
		playWithAndWithoutCanary(t, name, func(t *testing.T, w *world) {
			w.fault = failsAt(c.stage, c.err)
			pods, basis := 60, evidence.OnStuckPods
			if !c.stage.In(evidence.StageSandbox | evidence.StageContainer) {
				w.fault = sparingCanary(w.fault)
			} else if w.node.Canary().On {
				pods, basis = 1, evidence.OnCanary
			}
			w.tenants(pods, nil, withMemory("512Mi"))
			w.wantFinding(t, 3*time.Minute, c.reason, basis)
		})
	}
}

func TestTheFoundingBugIsCuredWithNoCanary(t *testing.T) {
	play(t, "", false, func(t *testing.T, w *world) {
		w.fault, w.curedBy = foundingBug, evidence.PartKubelet
		w.tenants(1, nil, withMemory("512Mi"))
		w.wantFinding(t, tickEvery, catalog.DelegationMismatch, evidence.OnMeasurement)
		w.wantTaint(t, 10*time.Second, true)
		w.run(time.Minute)
		if verdict := w.condition(catalog.PodCgroupProblem); len(w.steps)+len(w.moved) == 0 && verdict.Status == engine.True {
			t.Errorf("nothing was done for %s", verdict.Reason)
		}
	})
	play(t, "for a pod that cannot be moved", false, func(t *testing.T, w *world) {
		w.fault, w.curedBy = foundingBug, evidence.PartKubelet
		stuck := w.bind("shop", "db", nil, nil)
		if w.run(2 * time.Minute); len(w.steps) != 1 || !stuck.container || w.tainted() {
			t.Errorf("after %d restarts the pod runs: %t, and the node is tainted: %t", len(w.steps), stuck.container, w.tainted())
		}
	})
}

func TestOnlyPodsThatNeverHadAContainerAreMoved(t *testing.T) {
	play(t, "", true, func(t *testing.T, w *world) {
		// Its status says ContainerCreating, and its spec gives no hint.
		w.deploy("shop", "lagging", hangsAt(evidence.StageContainer)).Spec.Containers[0].ImagePullPolicy = "Never"
		w.diskFull, w.fault = true, failsAt(evidence.StageSandbox, unknownWords)
		stuck := w.deploy("shop", "stuck", nil)
		w.wantTaint(t, time.Minute, true)
		if w.run(5 * time.Minute); !slices.Equal(w.moved, []string{"shop/" + stuck.Name}) {
			t.Errorf("it moved %v", w.moved)
		}
	})
}

func TestASkewedClockChangesNothing(t *testing.T) {
	for _, skew := range []time.Duration{0, -3 * time.Minute, 3 * time.Minute} {
		play(t, fmt.Sprint("by ", skew), true, func(t *testing.T, w *world) {
			w.skew, w.fault = skew, pluginIsGone
			w.tenants(3, nil)
			w.wantFinding(t, 3*time.Minute, catalog.SandboxFailing, evidence.OnCanary)
			w.wantTaint(t, 10*time.Second, true)
			w.run(10 * time.Second)
			w.deploy("shop", "late", nil)
			if w.run(3 * time.Minute); len(w.moved) != 3 || slices.ContainsFunc(w.moved, func(name string) bool { return strings.Contains(name, "late") }) {
				t.Errorf("it moved %v, and not just the three that came before the taint", w.moved)
			}

			w.fault = nil
			w.wantTaint(t, 3*time.Minute, false)
			w.fault = pluginIsGone
			w.tenants(1, nil)
			w.wantTaint(t, 3*time.Minute, true)
		})
		play(t, fmt.Sprint("for a new agent, by ", skew), false, func(t *testing.T, w *world) {
			w.skew = skew
			w.tenants(3, func(k *kubelet, p *pod) time.Duration {
				if p.syncs == 0 {
					return retry
				}
				return runs(k, p)
			})
			w.restartAgent()
			w.run(time.Minute)
			w.wantNoBlame(t)
		})
	}
}

func TestAFaultThatReturnsInAProbationIsTaintedAgain(t *testing.T) {
	for _, skew := range []time.Duration{0, -3 * time.Minute, 3 * time.Minute} {
		play(t, fmt.Sprint("with a skew of ", skew), false, func(t *testing.T, w *world) {
			w.skew, w.fault, w.node.Options.Restart.Mode = skew, foundingBug, remedy.Off
			w.node.StartAgent()
			w.tenants(1, nil)
			w.wantTaint(t, 10*time.Second, true)
			w.wantTaint(t, 6*time.Minute, false)
			w.run(10 * time.Second)
			w.tenants(1, nil)
			w.wantTaint(t, 10*time.Second, true)
		})
	}
}

func TestANewAgentReleasesANodeThatMeasuresWell(t *testing.T) {
	playWithAndWithoutCanary(t, "", func(t *testing.T, w *world) {
		w.diskFull = true
		w.wantTaint(t, time.Minute, true)
		w.restartAgent()
		w.run(10 * time.Second)
		w.diskFull = false
		w.wantTaint(t, 20*time.Second, false)
	})
}

// The tenants' pods go on failing in the same words, and keep the finding going.
func TestAPassEndsWhatAFailedCanaryAllowed(t *testing.T) {
	play(t, "", true, func(t *testing.T, w *world) {
		lostLayer := failsAt(evidence.StageContainer, "layer not known")
		w.fault = lostLayer
		w.tenants(3, lostLayer)
		w.wantTaint(t, 4*time.Minute, true)
		w.fault = nil
		w.wantTaint(t, 3*time.Minute, false)
		w.run(15 * time.Minute)
		if verdict := w.condition(catalog.KubeletSyncProblem); w.taints != 1 || !strings.Contains(verdict.Message, "Untested") {
			t.Errorf("after %d taints it says: %s", w.taints, verdict.Message)
		}
	})
}

func TestAShortBackOffHidesNoCrashLoop(t *testing.T) {
	for _, backOffCap := range []time.Duration{2 * time.Second, 30 * time.Second, 5 * time.Minute} {
		for _, age := range []time.Duration{0, 30 * 24 * time.Hour} {
			play(t, fmt.Sprintf("a cap of %s, for a pod that is %s old", backOffCap, age), false, func(t *testing.T, w *world) {
				owner := metav1.OwnerReference{Kind: "DaemonSet", Name: "kube-proxy"}
				p := w.bind("kube-system", "kube-proxy-x7k2p", &owner, crashes(tickEvery, backOffCap))
				w.run(tickEvery)
				p.Status.StartTime.Time = w.now.Add(-age)
				w.wantFinding(t, 2*time.Minute, catalog.SystemPodCrashLooping, evidence.OnStuckPods)
				if w.runUntil(30*time.Minute, func() bool { return w.condition(catalog.SystemPodProblem).Status != engine.True }) {
					t.Error("it cleared while the pod kept crashing")
				}
			})
		}
	}
}

func TestOldRestartsAndOneCrashAreNoCrashLoop(t *testing.T) {
	play(t, "", false, func(t *testing.T, w *world) {
		p := w.bind("kube-system", "scheduler", nil, crashes(30*time.Minute, 10*time.Second))
		w.run(tickEvery)
		p.Status.StartTime.Time, p.Status.ContainerStatuses[0].RestartCount = w.now.Add(-200*24*time.Hour), 30
		w.run(3 * time.Hour)
		w.wantNoBlame(t)
	})
}
