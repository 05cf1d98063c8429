package collect

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

func TestAPodLosesItsPasswordsAndKeepsItsVerdict(t *testing.T) {
	const container = `{name: c, image: i, command: [hunter2], args: [run, hunter2], env: [{name: hunter2, value: hunter2}], envFrom: [{prefix: hunter2}],
    livenessProbe: {exec: {command: [hunter2]}}, readinessProbe: {httpGet: {path: "/?hunter2", port: 1, httpHeaders: [{name: a, value: hunter2}]}},
    lifecycle: {postStart: {exec: {command: [hunter2]}}}}`
	var pod corev1.Pod
	err := yaml.UnmarshalStrict([]byte(`
metadata:
  name: web
  managedFields: [{manager: hunter2}]
  annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2, k8s.v1.cni.cncf.io/networks: hunter2, kubernetes.io/config.mirror: abc}
spec:
  containers: [`+container+`]
  initContainers: [`+container+`]
  ephemeralContainers: [`+container+`]
  volumes: [{name: v, csi: {driver: d, volumeAttributes: {key: hunter2}}}, {name: w, flexVolume: {driver: d, options: {key: hunter2}}}]
status:
  containerStatuses:
    - {name: c, state: {waiting: {reason: RunContainerError, message: no such file}}, lastState: {terminated: {reason: Error, exitCode: 1, message: hunter2}}}
`), &pod)
	if err != nil {
		t.Fatal(err)
	}
	cleaned := cleanPod(pod.DeepCopy())
	if got := remedy.Encode(cleaned); strings.Contains(got, "hunter2") || !strings.Contains(got, "no such file") {
		t.Error(got)
	}
	if diff := cmp.Diff(remedy.Encode(cluster.Summarise(&pod)), remedy.Encode(cluster.Summarise(cleaned))); diff != "" {
		t.Error(diff)
	}
}
