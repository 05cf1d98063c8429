package story

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

var (
	pluginFailsOddly  = failsAt(evidence.StageSandbox, `failed to setup network for sandbox "12ab": `+unknownWords)
	runtimeFailsOddly = failsAt(evidence.StageSandbox, unknownWords)
)

// systemPod binds the pod of a DaemonSet in kube-system, which needs no pod network.
func (w *world) systemPod(name string, o outcome, mounts ...string) *pod {
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name}
	return w.bind("kube-system", name+"-"+string(rune('a'+w.made%26)), &owner, o, func(p *corev1.Pod) {
		p.Spec.HostNetwork = true
		for _, path := range mounts {
			p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
		}
	})
}

// replace does what the kubelet and the DaemonSet's controller would.
func (w *world) replace(old evidence.Pod) {
	was := w.pods[slices.IndexFunc(w.pods, func(p *pod) bool { return string(p.UID) == old.UID })]
	name := strings.TrimPrefix(old.Controller, "DaemonSet/")
	w.remove(old.UID)
	w.systemPod(name, w.successor).Spec = was.Spec
	w.took(name, old.Plugin.Parts())
}

// took notes a step, and ends every fault if that step is the cure.
func (w *world) took(step string, part evidence.Part) {
	if w.steps = append(w.steps, step); part.In(w.curedBy) {
		w.cure()
	}
}

func (w *world) cure() {
	if w.stop = nil; w.network != nil {
		w.network.broken, w.network.proxyHangs = 0, false
	}
	w.mend()
}

// playLadder gives the node kube-proxy and a network plugin, both listed, and witnesses that pass.
func playLadder(t *testing.T, name string, scenario func(*testing.T, *world)) {
	playWith(t, name, network{}, 0, func(t *testing.T, w *world) {
		w.node.Config.Repair.SystemPods = append(w.node.Config.Repair.SystemPods, restart.DaemonSet{Namespace: "kube-system", Name: "mesh"})
		w.successor = runs
		w.systemPod("kube-proxy", runs)
		w.systemPod("mesh", runs, "/etc/cni/net.d")
		w.run(3 * time.Minute)
		scenario(t, w)
	})
}

func (w *world) hasSaid(words string) bool {
	return slices.ContainsFunc(w.said, func(line string) bool { return strings.Contains(line, words) })
}

func (w *world) wantSteps(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(w.steps, " "); got != want {
		t.Errorf("its steps were %q, want %q", got, want)
	}
}

func pods(fault outcome) func(*world) {
	return func(w *world) {
		w.fault = fault
		w.tenants(2, nil)
	}
}

func paths(broken evidence.Path) func(*world) {
	return func(w *world) { w.network.broken, w.network.proxyHangs = broken, broken == evidence.PathEndpoint }
}

func stops(words string) func(*world) {
	return func(w *world) {
		old := w.tenants(1, nil)
		w.run(10 * time.Second)
		w.stop = func(k *kubelet, p *pod) time.Duration {
			k.logFailure(evidence.StageStop, p.Namespace, p.Name, string(p.UID), words)
			return retry
		}
		w.delete(old[0])
	}
}

func TestTheLadderStopsAtTheStepThatCures(t *testing.T) {
	for name, c := range map[string]struct {
		fault   func(*world)
		curedBy evidence.Part
		steps   string
	}{
		"a plugin in unknown words":  {pods(pluginFailsOddly), evidence.PartNetwork, "mesh"},
		"a runtime in unknown words": {pods(runtimeFailsOddly), evidence.PartRuntime, "containerd"},
		"a kubelet in unknown words": {pods(runtimeFailsOddly), evidence.PartKubelet, "containerd kubelet"},
		"a sandbox that hangs":       {pods(hangsAt(evidence.StageSandbox)), evidence.PartKubelet, "mesh containerd kubelet"},
		"containers":                 {pods(failsAt(evidence.StageContainer, unknownWords)), evidence.PartRuntime, "containerd"},
		"pulls that hang":            {pods(onPulls(hangsAt(evidence.StageImage))), evidence.PartRuntime, "containerd"},
		"pods that do not stop":      {stops(unknownWords), evidence.PartRuntime, "containerd"},
		"a frozen kube-proxy":        {paths(evidence.PathEndpoint), evidence.PartProxy, "kube-proxy"},
		"stale rules of a plugin's":  {paths(evidence.PathEndpoint), evidence.PartNetwork, "kube-proxy mesh"},
		"no way out":                 {paths(outward), evidence.PartNetwork, "mesh"},
	} {
		playLadder(t, name, func(t *testing.T, w *world) {
			w.curedBy = c.curedBy
			c.fault(w)
			if !w.runUntil(6*time.Minute, func() bool { return w.hasSaid("Cured ") }) {
				t.Fatal("nothing was cured")
			}
			w.run(time.Hour)
			if w.wantSteps(t, c.steps); w.tainted() || w.node.HoldsSlot || w.hasSaid("CuresExhausted") {
				t.Errorf("tainted: %t, holds a slot: %t, and says %+v", w.tainted(), w.node.HoldsSlot, w.node.HandOver)
			}
		})
	}
}

func TestAKnownCauseRulesStepsOutAndNoStepIsRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(*world)
		steps string
	}{
		"no addresses":     {pods(noAddress), "mesh"},
		"no pause image":   {pods(failsAt(evidence.StageSandbox, `failed to get sandbox image "pause": timeout`)), ""},
		"no registry":      {pods(onPulls(registryIsUnreachable)), ""},
		"a full disk":      {func(w *world) { w.diskFull = true; pods(runtimeFailsOddly)(w) }, ""},
		"a busy namespace": {stops("remove netns: unlinkat /run/netns/a: device or resource busy"), ""},
		"a full table":     {func(w *world) { w.network.tableFull = true; paths(outward)(w) }, ""},
		"unknown words":    {pods(runtimeFailsOddly), "containerd kubelet"},
	} {
		playLadder(t, name, func(t *testing.T, w *world) {
			c.fault(w)
			w.run(time.Hour)
			w.restartAgent()
			w.run(time.Hour)
			if w.wantSteps(t, c.steps); len(w.raised) == 0 {
				t.Error("nothing was found")
			}
		})
	}
}

func TestATenantsWordsChooseNoStep(t *testing.T) {
	playLadder(t, "", func(t *testing.T, w *world) {
		w.tenants(3, pluginFailsOddly)
		w.run(20 * time.Minute)
		w.wantSteps(t, "")
		w.curedBy = evidence.PartRuntime
		pods(runtimeFailsOddly)(w)
		w.run(15 * time.Minute)
		w.wantSteps(t, "containerd")
	})
}

func TestOnlyWhatTheConfigAllowsIsTried(t *testing.T) {
	playLadder(t, "the default actions", func(t *testing.T, w *world) {
		w.node.Config.Repair.Actions = restart.DefaultPolicy().Actions
		pods(hangsAt(evidence.StageSandbox))(w)
		w.run(20 * time.Minute)
		w.wantSteps(t, "kubelet")
	})
	playLadder(t, "a pod that is not listed", func(t *testing.T, w *world) {
		w.node.Config.Repair.SystemPods = restart.DefaultPolicy().SystemPods
		pods(pluginFailsOddly)(w)
		w.run(20 * time.Minute)
		const command = "'kubectl delete pod --namespace kube-system mesh-"
		f := w.raised[catalog.SandboxFailing]
		if w.wantSteps(t, ""); !strings.Contains(f.Advice, command) || !strings.Contains(f.Message, command) {
			t.Errorf("it says %q, and advises %q", f.Message, f.Advice)
		}
	})
}

func TestAHoldThatLastsPassesTheTurnToTheNextStep(t *testing.T) {
	mesh := func(w *world) *pod {
		return w.pods[slices.IndexFunc(w.pods, func(p *pod) bool { return strings.HasPrefix(p.Name, "mesh") })]
	}
	for hold, change := range map[string]func(*world){
		"(UpdatedOnDelete)":               func(w *world) { w.node.PodSurvey.OnDelete = true },
		"(RollingOut)":                    func(w *world) { w.node.PodSurvey.RollingOut = true },
		"not tolerate the agent's taint":  func(w *world) { w.node.PodSurvey.ToleratesQuarantine = false },
		"not tolerate the node's taint a": func(w *world) { w.node.PodSurvey.Untolerated = []string{"a"} },
		"resolves names by cluster DNS":   func(w *world) { w.node.PodSurvey.NeedsDNS = true },
		"needs the pod network":           func(w *world) { mesh(w).Spec.HostNetwork = false },
		"(StaticPod)": func(w *world) {
			p := mesh(w)
			p.OwnerReferences, p.Annotations = nil, map[string]string{corev1.MirrorPodAnnotationKey: string(p.UID)}
		},
	} {
		playLadder(t, hold, func(t *testing.T, w *world) {
			change(w)
			w.curedBy = evidence.PartRuntime
			pods(hangsAt(evidence.StageSandbox))(w)
			w.run(4 * time.Minute)
			if waited := w.steps == nil; waited != (hold == "(RollingOut)") {
				t.Errorf("after four minutes its steps were %q", w.steps)
			}
			w.run(10 * time.Minute)
			if w.wantSteps(t, "containerd"); !w.hasSaid(hold) {
				t.Error("it did not name the hold")
			}
		})
	}
}

func TestAStepIsTakenOnceItsHoldHasGone(t *testing.T) {
	playLadder(t, "", func(t *testing.T, w *world) {
		w.node.PodSurvey.OnDelete = true
		pods(hangsAt(evidence.StageSandbox))(w)
		w.run(time.Hour)
		w.node.PodSurvey.OnDelete, w.curedBy = false, evidence.PartNetwork
		w.run(5 * time.Minute)
		w.wantSteps(t, "containerd kubelet mesh")
	})
}

func TestAPodThatDoesNotComeBackKeepsTheSlotUnlessTheNextStepCures(t *testing.T) {
	for name, curedBy := range map[string]evidence.Part{"cured": evidence.PartRuntime, "not cured": 0} {
		playLadder(t, name, func(t *testing.T, w *world) {
			w.curedBy, w.successor = curedBy, nil
			pods(hangsAt(evidence.StageSandbox))(w)
			w.run(20 * time.Minute)
			if !w.hasSaid("does not start") || w.steps[1] != "containerd" || w.node.HoldsSlot != (curedBy == 0) {
				t.Errorf("its steps were %q, and it holds a slot: %t", w.steps, w.node.HoldsSlot)
			}
		})
	}
}

func TestASpentLadderKeepsItsSlotOnlyWhileNoWitnessPasses(t *testing.T) {
	for name, result := range map[string]evidence.CanaryResult{"they pass": evidence.CanaryPassed, "they are silent": ""} {
		playLadder(t, name, func(t *testing.T, w *world) {
			w.othersSay(result)
			pods(runtimeFailsOddly)(w)
			w.run(10 * time.Minute)
			if w.wantSteps(t, "containerd kubelet"); w.node.HoldsSlot != (result == "") {
				t.Errorf("it holds a slot: %t", w.node.HoldsSlot)
			}
			w.cure()
			if w.run(5 * time.Minute); w.node.HoldsSlot {
				t.Error("it kept its slot after the fault had ended")
			}
		})
	}
}

func TestAClimbCountsAsOneAttempt(t *testing.T) {
	playLadder(t, "", func(t *testing.T, w *world) {
		w.curedBy = evidence.PartKubelet
		for range 4 {
			pods(runtimeFailsOddly)(w)
			w.run(90 * time.Minute)
		}
		if w.wantSteps(t, strings.TrimSpace(strings.Repeat("containerd kubelet ", 3))); !strings.Contains(w.node.HandOver.Message, "TooManyAttempts") {
			t.Errorf("it says %+v", w.node.HandOver)
		}
	})
}

func TestAStorageDriversPodIsReplacedOnlyWithNoLiveMounts(t *testing.T) {
	const driver = "disk.example.com"
	withClaim := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	}
	playLadder(t, "", func(t *testing.T, w *world) {
		w.node.Config.Repair.SystemPods = []restart.DaemonSet{{Namespace: "kube-system", Name: "disk"}, {Namespace: "kube-system", Name: "files"}}
		w.systemPod("files", runs, "/var/lib/kubelet/plugins_registry", "/var/lib/kubelet/plugins/files.example.com")
		w.systemPod("disk", runs, "/var/lib/kubelet/plugins_registry", "/var/lib/kubelet/plugins/"+driver)
		mounted := w.deploy("shop", "old", runs, withClaim)
		w.run(3 * time.Minute)
		w.deploy("shop", "new", failsAt(evidence.StageVolumes, "driver name "+driver+" not found in the list of registered CSI drivers"), withClaim)
		if w.run(10 * time.Minute); !w.hasSaid("(LiveMounts)") || w.steps != nil {
			t.Fatalf("its steps were %q", w.steps)
		}
		w.remove(string(mounted.UID))
		w.run(3 * time.Minute)
		if w.wantSteps(t, "disk"); w.taints > 0 || w.condition(catalog.PodVolumeProblem).Status != engine.True {
			t.Errorf("it had %d taints, and says %+v", w.taints, w.condition(catalog.PodVolumeProblem))
		}
	})
}

func TestADevicePluginsPodIsReplacedOnlyIfItIsKnownWhich(t *testing.T) {
	for steps, plugins := range map[string][]string{"gpu": {"gpu"}, "": {"gpu", "nic"}} {
		playLadder(t, steps, func(t *testing.T, w *world) {
			w.node.Config.Repair.SystemPods = []restart.DaemonSet{{Namespace: "kube-system", Name: "gpu"}, {Namespace: "kube-system", Name: "nic"}}
			for _, name := range plugins {
				w.systemPod(name, runs, "/var/lib/kubelet/device-plugins")
			}
			w.run(3 * time.Minute)
			w.plugins.NoDevices = []string{"example.com/gpu"}
			w.wantFinding(t, 5*time.Minute, catalog.DevicesFailing, evidence.OnMeasurement)
			w.run(10 * time.Minute)
			w.wantSteps(t, steps)
		})
	}
}

// A symptom outlasts its cause by the kubelet's next try, at any phase of the canary's runs.
func TestNoStepIsTakenForWhatACauseLeftBehind(t *testing.T) {
	for lasts := 2 * time.Minute; lasts < 3*time.Minute; lasts += 4 * time.Second {
		playLadder(t, lasts.String(), func(t *testing.T, w *world) {
			w.diskFull = true
			pods(failsAt(evidence.StageVolumes, "mount failed: exit status 32"))(w)
			w.run(lasts)
			w.diskFull = false
			w.cure()
			w.run(10 * time.Minute)
			w.wantSteps(t, "")
		})
	}
}

func TestAKubeletIsNotRestartedWhileItsRuntimeHangs(t *testing.T) {
	playLadder(t, "", func(t *testing.T, w *world) {
		w.node.RuntimeHangs = true
		pods(func(*kubelet, *pod) time.Duration { return never })(w)
		if w.run(5 * time.Minute); !w.hasSaid("(RuntimeNotAnswering)") || w.steps != nil {
			t.Fatalf("its steps were %q", w.steps)
		}
		w.node.RuntimeHangs = false
		w.run(3 * time.Minute)
		w.wantSteps(t, "kubelet")
	})
}
