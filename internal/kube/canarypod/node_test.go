package canarypod

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyDiskAndPIDPressureKeepTheCanaryOff(t *testing.T) {
	for pressure, want := range map[corev1.NodeConditionType]string{
		corev1.NodeMemoryPressure: "", corev1.NodeDiskPressure: "DiskPressure", corev1.NodePIDPressure: "PIDPressure",
	} {
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: pressure, Status: corev1.ConditionTrue}}}}
		if got := Node(node).Pressure; got != want {
			t.Errorf("%s gives %q, want %q", pressure, got, want)
		}
	}
}
