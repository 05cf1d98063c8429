package kube

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/plan"
)

// The file holds annotations as a released agent's code encodes them, one on a line. Never edit it.
func TestRepairStepsOfVersion1StillOpen(t *testing.T) {
	content, err := os.ReadFile("testdata/v1/last-repair.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	const kubelet, runtime = catalog.RestartKubelet, catalog.RestartRuntime
	at := func(minute int) time.Time { return time.Date(2026, 1, 2, 12, minute, 0, 0, time.UTC) }
	want := []plan.News{
		{Step: plan.StepHeld, Action: kubelet, Reason: "DelegationMismatch", Hold: plan.Paused, Message: "Not restarting the kubelet", Time: at(0)},
		{Step: plan.StepDryRun, Action: kubelet, Reason: "KubeletStalled", Message: "Would restart kubelet.service", Time: at(1)},
		{Step: plan.StepStarted, Action: runtime, Reason: "RuntimeUnavailable", Message: "Restarting containerd.service", Time: at(2)},
		{Step: plan.StepCured, Action: runtime, Reason: "RuntimeUnavailable", Message: "A pod has started", Time: at(3)},
		{Step: plan.StepUnproven, Action: kubelet, Reason: "KubeletStalled", Message: "No pod has come", Time: at(4)},
		{Step: plan.StepFailed, Action: kubelet, Reason: "DelegationMismatch", Message: "Did not cure DelegationMismatch", Time: at(5)},
	}
	var got []plan.News
	for value := range strings.Lines(string(content)) {
		if news, ok := LastRepair(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"nodeagent/last-repair": value}}}); ok {
			got = append(got, news)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
