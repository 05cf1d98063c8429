package fleet

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// The file holds annotations as a released agent's code encodes them, one on a line. Never edit it.
func TestRepairStepsOfVersion1StillOpen(t *testing.T) {
	content, err := os.ReadFile("testdata/v1/last-repair.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	const kubelet, runtime = catalog.RestartKubelet, catalog.RestartRuntime
	at := func(minute int) time.Time { return time.Date(2026, 1, 2, 12, minute, 0, 0, time.UTC) }
	want := []remedy.Event{
		{Step: restart.StepHeld, Action: kubelet, Reason: "DelegationMismatch", Hold: remedy.Paused, Message: "Not restarting the kubelet", Time: at(0)},
		{Step: restart.StepDryRun, Action: kubelet, Reason: "KubeletStalled", Message: "Would restart kubelet.service", Time: at(1)},
		{Step: restart.StepStarted, Action: runtime, Reason: "RuntimeUnavailable", Message: "Restarting containerd.service", Time: at(2)},
		{Step: restart.StepCured, Action: runtime, Reason: "RuntimeUnavailable", Message: "A pod has started", Time: at(3)},
		{Step: restart.StepUnproven, Action: kubelet, Reason: "KubeletStalled", Message: "No pod has come", Time: at(4)},
		{Step: restart.StepFailed, Action: kubelet, Reason: "DelegationMismatch", Message: "Did not cure DelegationMismatch", Time: at(5)},
	}
	var got []remedy.Event
	for value := range strings.Lines(string(content)) {
		if event, ok := LastRepair(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"nodeagent/last-repair": value}}}); ok {
			got = append(got, event)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
