//go:build linux

package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func owner(kind, name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: uid, Controller: new(true)}}
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }

func (s *site) findings(flags ...string) (lines []string, report status.Report) {
	s.t.Helper()
	s.check(json.Unmarshal([]byte(s.run(1, append([]string{"status", "-o", "json"}, flags...)...)), &report))
	for _, f := range report.Findings {
		lines = append(lines, fmt.Sprint(cmp.Or(f.Object, f.Node), " ", f.Reason))
	}
	slices.Sort(lines)
	return lines, report
}

func deployment(namespace, name string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %s, name: %s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {nodeName: node1, terminationGracePeriodSeconds: 0, containers: [{name: main, image: "example/app:v1"}]}`, namespace, name)
}

// podOf waits for the real controllers to make a workload's pod.
func (s *site) podOf(namespace, app string) (pod corev1.Pod) {
	s.t.Helper()
	labtest.Await(s.t, soon, "a pod of "+app, func() error {
		pods, err := lab.Get[corev1.PodList](s.t.Context(), s.Cluster, "/api/v1/namespaces/"+namespace+"/pods?fieldSelector=status.phase=Pending&labelSelector=app="+app)
		if len(pods.Items) == 0 {
			return cmp.Or(err, os.ErrNotExist)
		}
		pod = pods.Items[0]
		return nil
	})
	return pod
}

func (s *site) setStatus(pod corev1.Pod, status string) {
	s.request("PATCH", "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/status", `{"status":`+status+`}`)
}

const ready = `{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`

func customResource(group, plural, kind, scope string) string {
	return fmt.Sprintf(`
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.%[1]s}
spec:
  group: %[1]s
  scope: %[4]s
  names: {plural: %[2]s, kind: %[3]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`, group, plural, kind, scope)
}

func TestStatusOfWorkloads(t *testing.T) {
	s := newSite(t)
	s.kubectl("delete", "daemonset", "--namespace", "nodeagent", "nodeagent")
	s.apply(customResource("config.openshift.io", "clusteroperators", "ClusterOperator", "Cluster"))
	s.check(s.AddNamespace(t.Context(), "openshift-x"))
	s.check(s.StartControllers(t.Context(), "deployment", "replicaset", "daemonset"))
	s.apply(deployment("openshift-x", "killed") + deployment("openshift-x", "crashing") + deployment("openshift-x", "refused") +
		deployment("openshift-x", "scaled") + deployment("openshift-x", "short") + deployment("default", "rewritten") + deployment("default", "ordinary") + `
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: x}
status:
  conditions: [{type: Available, status: "True"}, {type: Degraded, status: "False"}]
  versions: [{name: operator, version: 4.1.0}]
  relatedObjects: [{resource: namespaces, name: openshift-x}]
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: "y"}
status: {conditions: [{type: Available, status: "True"}], versions: [{name: operator, version: 4.2.0}]}`)

	for round := range 4 { // A, beside a workload that only scales and rolls out.
		pod := s.podOf("openshift-x", "killed")
		s.request("PATCH", "/apis/apps/v1/namespaces/openshift-x/deployments/scaled", fmt.Sprintf(`{"spec":{"replicas":%d}}`, 3-2*(round%2)))
		time.Sleep(1100 * time.Millisecond)
		s.request("DELETE", "/api/v1/namespaces/openshift-x/pods/"+pod.Name, "")
	}
	const crashing = `{"phase":"Running","containerStatuses":[{"name":"main","restartCount":9,"state":{"waiting":{"reason":"CrashLoopBackOff"}},"lastState":{"terminated":{"exitCode":255}}}]}`
	s.setStatus(s.podOf("openshift-x", "crashing"), crashing) // B
	s.setStatus(s.podOf("default", "ordinary"), crashing)
	refused := s.podOf("openshift-x", "refused") // C
	s.setStatus(refused, `{"phase":"Failed","reason":"UnexpectedAdmissionError","message":"no set of running pods found to reclaim resources: [(res: memory, q: 11534336), ]"}`)
	s.setStatus(s.podOf("openshift-x", "refused"), ready)
	s.setStatus(s.podOf("openshift-x", "short"), `{"phase":"Running","conditions":[{"type":"Ready","status":"False","lastTransitionTime":"`+ago(6*time.Minute)+`"}]}`)
	// D: with the controller gone, the Deployment stays as an old one froze it.
	set := s.podOf("default", "rewritten").OwnerReferences[0].Name
	s.StopControllers()
	s.request("PATCH", "/apis/apps/v1/namespaces/default/replicasets/"+set, `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"example/app@sha256:12"}]}}}}`)
	s.request("PATCH", "/apis/apps/v1/namespaces/default/deployments/rewritten/status", `{"status":{"replicas":1,"readyReplicas":1,"availableReplicas":1}}`)

	want := []string{"ClusterOperator x OperatorStatusMisleads", "Deployment default/rewritten ReplicaSetRewritten", "Deployment openshift-x/crashing SystemPodCrashLooping",
		"Deployment openshift-x/killed SystemPodChurning", "Deployment openshift-x/refused PodAdmissionFailed", "Deployment openshift-x/short WorkloadShort"}
	if got, _ := s.findings(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	printed := s.run(1, "status")
	t.Log(printed)
	contains(t, printed, "exit code 255, 9 restarts, on node1", "short by 11.0Mi of memory", "kubectl delete pod --namespace openshift-x "+refused.Name,
		`spec.template.spec.containers[0].image is "example/app@sha256:12" and not "example/app:v1"`, "reports no trouble and is still at 4.1.0, where the cluster wants 4.2.0")
	if got, _ := s.findings("-n", "default"); !slices.Equal(got, []string{"Deployment default/ordinary SystemPodCrashLooping", want[1]}) {
		t.Errorf("in one namespace, got %q", got)
	}
}

func TestStatusOfNodes(t *testing.T) {
	s := newSite(t)
	s.start(program)
	s.awaitHealthy()
	contains(t, s.run(0, "status"), "node1 ok reporting", "No problem found.")
	// A pod waits from when it was made, which the API server lets no one date back.
	config := filepath.Join(t.TempDir(), "config.yaml")
	s.check(os.WriteFile(config, []byte("thresholds: {startGrace: 1s}"), 0o600))
	watch, err := s.Start(exec.CommandContext(t.Context(), program,
		"status", "--kubeconfig", s.Kubeconfig, "--config", config, "--watch", "--interval=100ms", "-o", "json"))
	s.check(err)

	for _, name := range []string{"bare", "frozen", "silent", "unwatched"} {
		s.check(s.AddNode(t.Context(), name, "pool: "+name))
	}
	s.request("PATCH", "/api/v1/nodes/silent/status", `{"status":{"conditions":[{"type":"PodCgroupProblem","status":"False","lastHeartbeatTime":"`+ago(time.Hour)+`"}]}}`)
	contains(t, s.run(2, "status"), "bare unknown missing", "silent unknown silent 0 - its agent has been silent for 60m")
	on := func(node, name string, age time.Duration, owners ...metav1.OwnerReference) corev1.Pod {
		pod, err := s.AddPod(t.Context(), lab.Pod(name, func(pod *corev1.Pod) { pod.Spec.NodeName, pod.OwnerReferences = node, owners }), `{"startTime":"`+ago(age)+`"}`)
		s.check(err)
		return pod
	}
	event := func(pod corev1.Pod, reason, message string) {
		s.request("POST", "/api/v1/namespaces/default/events", fmt.Sprintf(`{metadata: {name: %s}, type: Warning, reason: %s, message: %q,
			count: 4, firstTimestamp: %q, lastTimestamp: %q, involvedObject: {kind: Pod, namespace: default, name: %[1]s, uid: %[6]s}}`,
			pod.Name, reason, message, ago(time.Minute), ago(0), pod.UID))
	}
	const refusal = "unable to ensure pod container exists: failed to create container for [kubepods pod1] : Delegation not available for unit type"
	s.request("POST", "/apis/apps/v1/namespaces/default/statefulsets", `{metadata: {name: db}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`)
	event(on("unwatched", "db-0", time.Minute, owner("StatefulSet", "db", "1")...), "FailedCreatePodContainer", refusal)
	event(on("bare", "quoting", time.Hour), "Failed", `Error: failed to create containerd task: exec: "`+refusal)
	event(on("bare", "no-secret", time.Hour), "FailedMount", `MountVolume.SetUp failed for volume "a" : secret "b" not found`)
	on("frozen", "web", 10*time.Minute)
	on("frozen", "cache", 10*time.Minute)
	s.breakKubelet("stuck")
	s.await(cgroupProblem, corev1.ConditionTrue, "")
	want := []string{"StatefulSet default/db RolloutOnSickNode", "frozen PodsNotStarting", "node1 DelegationMismatch", "unwatched DelegationMismatch"}
	labtest.Await(t, soon, "the findings", func() error {
		got, report := s.findings("--config", config)
		if !slices.Equal(got, want) || !slices.Equal(report.Nodes[2].StuckPods, []string{"default/stuck"}) {
			return fmt.Errorf("got %q, and %+v", got, report.Nodes[2])
		}
		return nil
	})
	labtest.Await(t, soon, "the agent's event in its node's details", func() error {
		_, report := s.findings("node1")
		details := report.Nodes[0].Details
		if !slices.ContainsFunc(details.Events, func(e status.Event) bool { return e.Reason == "DelegationMismatch" }) {
			return fmt.Errorf("got %+v", details)
		}
		return nil
	})
	if got, _ := s.findings("--config", config, "--selector", "pool=frozen"); !slices.Equal(got, want[1:2]) {
		t.Errorf("with a selector, got %q", got)
	}
	labtest.Await(t, soon, "the watch to show it", func() error {
		if lines := strings.Split(strings.TrimSpace(watch.Log()), "\n"); len(lines) < 2 || !strings.Contains(lines[len(lines)-1], "PodsNotStarting") {
			return os.ErrNotExist
		}
		return nil
	})

	// The agent's own account may list nodes and pods, and nothing else.
	contains(t, s.run(1, "status", "--kubeconfig", s.AgentKubeconfig), "node1 problem", "Not read: events: you may not list them", "Not read: deployments")
	plugins := t.TempDir()
	s.check(os.Symlink(program, filepath.Join(plugins, "kubectl-nodeagent")))
	for _, client := range []lab.Program{lab.Kubectl, lab.OC} {
		path, err := s.Program(t.Context(), client)
		s.check(err)
		printed := s.runCommand(1, exec.CommandContext(t.Context(), "env", "PATH="+plugins, path, "nodeagent", "status", "-o", "wide"))
		contains(t, printed, "cannot start on unwatched (DelegationMismatch)", "KUBELET")
	}
}
