package cluster

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// storedValues reads annotations as a released agent's code encodes them, one on a line. Never edit these files.
func storedValues(t *testing.T, name string) []string {
	content, err := os.ReadFile("testdata/v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(content)), "\n")
}

func storedAt(minute int) time.Time { return time.Date(2026, 1, 2, 12, minute, 0, 0, time.UTC) }

func TestFindingsOfVersion1StillOpen(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
		"nodeagent/findings": storedValues(t, "findings.json")[0], "nodeagent/rule-conditions": "GPUProblem",
	}}}
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: "GPUProblem", Status: corev1.ConditionTrue, Reason: "GPUFellOff"},
		{Type: "KubeletSyncProblem", Status: corev1.ConditionTrue, Reason: "FilesystemFull"},
		{Type: "PodCgroupProblem", Status: corev1.ConditionTrue, Reason: "CgroupDriverMismatch"},
		{Type: "PodVolumeProblem", Status: corev1.ConditionTrue, Reason: "MountsStuck"},
	}
	const sync = "KubeletSyncProblem"
	want := []evidence.Record{
		{Reason: "GPUFellOff", Condition: "GPUProblem", FromRule: true, Since: storedAt(5), Seen: storedAt(15), Detail: "NVRM: Xid 79"},
		{Reason: "FilesystemFull", Condition: sync, Since: storedAt(3), Seen: storedAt(13), Detail: "/var/lib/kubelet has no inodes left", Measured: true, Basis: 3},
		{Reason: "PLEGUnhealthy", Condition: sync, Since: storedAt(0), Seen: storedAt(10)},
		{
			Reason: "SandboxFailing", Condition: sync, Since: storedAt(2), Seen: storedAt(12),
			Detail: `failed to find plugin "ptp" in path <none>`, Stage: "sandbox", Pods: []string{"uid-3"}, Basis: 2,
		},
		{Reason: "CgroupDriverMismatch", Condition: "PodCgroupProblem", Since: storedAt(4), Seen: storedAt(14), Stage: "kubelet start", AtStart: true, Basis: 3},
		{Reason: "MountsStuck", Condition: "PodVolumeProblem", Since: storedAt(1), Seen: storedAt(11), Stage: "volumes", Pods: []string{"uid-1", "uid-2"}, Basis: 1},
	}
	got := Records(node)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	// A new agent takes them into its state, and loses nothing on the way.
	if diff := cmp.Diff(want, engine.State{}.Restore(got, nil, storedAt(30)).Records()); diff != "" {
		t.Error(diff)
	}
	for number, basis := range []evidence.Basis{evidence.OnLog, evidence.OnStuckPods, evidence.OnCanary, evidence.OnMeasurement} {
		if int(basis) != number {
			t.Errorf("the stored basis %d now has the number %d", number, int(basis))
		}
	}
}

func TestCanaryRunsOfVersion1StillOpen(t *testing.T) {
	want := []evidence.CanaryRun{
		{Result: evidence.CanaryPassed, Trigger: "period", Message: "The canary started in 2s", Time: storedAt(1), Seconds: 2.4},
		{
			Result: evidence.CanaryFailed, Trigger: "suspicion", Stage: evidence.StageSandbox.String(),
			Message: "The canary is stuck at the sandbox stage: see SandboxFailing", Time: storedAt(2),
		},
		{Result: evidence.CanaryUnknown, Trigger: "request", Message: "The canary cannot tell: the node is under pressure", Time: storedAt(3)},
	}
	var got []evidence.CanaryRun
	for _, value := range storedValues(t, "last-canary.jsonl") {
		if run, ok := LastCanary(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"nodeagent/last-canary": value}}}); ok {
			got = append(got, run)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPathsOfVersion1StillOpen(t *testing.T) {
	got := Paths(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"nodeagent/paths": storedValues(t, "paths.json")[0]}}})
	const passed = evidence.PathExec | evidence.PathHTTP | evidence.PathNode | evidence.PathService
	want := evidence.PathRecord{
		Expected: passed | evidence.PathDNS, Passed: passed, Failed: evidence.PathPod | evidence.PathDNS, Time: storedAt(5),
		DNS: evidence.Query{Server: "10.96.0.10:53", Name: "kubernetes.default.svc.cluster.local."},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
