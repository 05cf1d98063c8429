package story

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const unknownWords = "words that no pattern knows"

// play runs a scenario on a healthy node, and shows what the agent said if it fails.
func play(t *testing.T, name string, canaryOn bool, scenario func(*testing.T, *world)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		w := newWorld(t.TempDir(), canaryOn)
		t.Cleanup(func() {
			if t.Failed() {
				t.Log("\n" + strings.Join(w.said, "\n"))
			}
		})
		scenario(t, w)
	})
}

func playWithAndWithoutCanary(t *testing.T, name string, scenario func(*testing.T, *world)) {
	play(t, name+", with no canary", false, scenario)
	play(t, name+", with a canary", true, scenario)
}

// wantNoBlame allows the one notice that says whose fault it may be and leaves that open.
func (w *world) wantNoBlame(t *testing.T) {
	t.Helper()
	delete(w.raised, catalog.RegistryUnreachable)
	if len(w.raised) > 0 || w.actions() > 0 {
		t.Errorf("a healthy node had the findings %v, and %d actions", slices.Sorted(maps.Keys(w.raised)), w.actions())
	}
}

func withHook(p *corev1.Pod) {
	p.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3600}}}
}

func withMemory(limit string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}
		p.Status.QOSClass = corev1.PodQOSBurstable
	}
}

func withProfile(p *corev1.Pod) {
	p.Spec.SecurityContext = &corev1.PodSecurityContext{AppArmorProfile: &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost}}
}

func withSysctl(p *corev1.Pod) {
	p.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.core.somaxconn", Value: "x"}}}
}

func withRuntimeClass(p *corev1.Pod) { p.Spec.RuntimeClassName = new("gvisor") }

func withNetwork(p *corev1.Pod) {
	p.Annotations = map[string]string{"k8s.v1.cni.cncf.io/networks": "storage"}
}

func withClaim(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }

func withImageVolume(p *corev1.Pod) {
	p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{}}}}
}

func withCertificate(p *corev1.Pod) {
	sources := []corev1.VolumeProjection{{PodCertificate: &corev1.PodCertificateProjection{}}}
	p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}}}
}

func ordinary(*corev1.Pod) {}

func TestNoTenantsMistakeBlamesTheNode(t *testing.T) {
	const sandbox, image, container, volumes = evidence.StageSandbox, evidence.StageImage, evidence.StageContainer, evidence.StageVolumes
	for name, mistake := range map[string]struct {
		outcome outcome
		spec    func(*corev1.Pod)
	}{
		"a slow postStart hook":             {hangsAt(container), withHook},
		"a profile that cannot be enforced": {blocked, withProfile},
		"a profile that is not loaded":      {failsAt(container, unknownWords), withProfile},
		"a tiny memory limit":               {failsAt(sandbox, unknownWords), withMemory("64Ki")},
		"a tight memory limit":              {failsAt(sandbox, "read init-p: connection reset by peer"), withMemory("8Mi")},
		"a bad sysctl":                      {failsAt(sandbox, "write /proc/sys/net/core/somaxconn: invalid argument"), withSysctl},
		"a runtime class that fails":        {failsAt(sandbox, unknownWords), withRuntimeClass},
		"a slip in an extra network":        {failsAt(sandbox, `failed (add): failed to find plugin "brigde" in path`), withNetwork},
		"a claim that is still in use":      {failsAt(sandbox, "old ResourceClaim with same name gpu and different UID 1 still exists"), withClaim},
		"a wrong subPath of an image":       {failsAt(container, `failed to ensure image subpath "modles" in "/run/a": no such file`), withImageVolume},
		"a certificate that is not issued":  {failsAt(volumes, "credential bundle is not issued yet"), withCertificate},
		"binary data in the environment":    {failsAt(container, "grpc: error while marshaling: string field contains invalid UTF-8"), ordinary},
		"a wrong command":                   {failsAt(container, `runc create failed: exec: "nope": executable file not found`), ordinary},
		"a missing Secret":                  {failsAt(volumes, `secret "none" not found`), ordinary},
		"a wrong tag":                       {failsAt(image, "a.example/web:1: not found"), ordinary},
		"public images with no way out":     {registryIsUnreachable, ordinary},
		"an image too large for the disk":   {failsAt(image, "write /var/lib/containerd/tmpmounts/a: no space left on device"), ordinary},
	} {
		playWithAndWithoutCanary(t, name, func(t *testing.T, w *world) {
			w.tenants(8, mistake.outcome, mistake.spec)
			w.run(8 * time.Minute)
			w.wantNoBlame(t)
		})
	}
}

func TestPodsThatAreDeletedInTheirHooksBlameNothing(t *testing.T) {
	playWithAndWithoutCanary(t, "", func(t *testing.T, w *world) {
		pods := w.tenants(3, hangsAt(evidence.StageContainer), withHook)
		w.run(time.Minute)
		for _, p := range pods {
			p.DeletionTimestamp, p.DeletionGracePeriodSeconds = &metav1.Time{Time: w.now.Add(time.Second)}, new(int64(1))
		}
		w.run(10 * time.Minute)
		w.wantNoBlame(t)
	})
}

func TestRunsOfOneTemplateAreOneWorkload(t *testing.T) {
	playWithAndWithoutCanary(t, "", func(t *testing.T, w *world) {
		for range 5 {
			run := metav1.OwnerReference{APIVersion: "argoproj.io/v1alpha1", Kind: "Workflow", Name: fmt.Sprint("report-", w.now.Unix())}
			w.bind("etl", run.Name, &run, failsAt(evidence.StageContainer, unknownWords))
			w.run(2 * time.Minute)
		}
		w.wantNoBlame(t)
	})
}

// Other pods keep starting, which by itself would make a canary needless.
func TestTheCanaryAnswersBeforePodsMakeAFinding(t *testing.T) {
	for name, mistake := range map[string]outcome{
		"in unknown words":  failsAt(evidence.StageContainer, unknownWords),
		"in a node's words": failsAt(evidence.StageSandbox, `failed (add): failed to find plugin "extra" in path`),
		"in silence":        hangsAt(evidence.StageSandbox),
	} {
		play(t, name, true, func(t *testing.T, w *world) {
			for range 4 {
				w.tenants(3, mistake)
				w.run(6 * time.Second)
				w.tenants(1, runs)
				w.run(4 * time.Minute)
			}
			w.restartAgent()
			w.run(5 * time.Minute)
			w.wantNoBlame(t)
		})
	}
}
