package status

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
)

func unreadyFor(minutes int) string {
	return fmt.Sprintf(`phase: Running, conditions: [{type: Ready, status: "False", lastTransitionTime: %q}],
		containerStatuses: [{name: c, state: {running: {startedAt: %q}}}]`, ago(minutes), ago(8))
}

// spread has workloads that are ready on so many other nodes, and whose pods on n0 have that status.
func spread(others int, status string, workloads ...string) (objects []object) {
	for i := range others + 1 {
		objects = append(objects, node(fmt.Sprint("n", i)))
	}
	for _, name := range workloads {
		objects = append(append(objects, deployment(name, "app")...), pod(name+"-0", "n0", status))
		for i := range others {
			objects = append(objects, pod(fmt.Sprint(name, "-", i+1), fmt.Sprint("n", i+1), running))
		}
	}
	return objects
}

func TestAWorkloadIsComparedAcrossNodes(t *testing.T) {
	noRoute := func(pod string) object {
		return event(pod, "n0", "Unhealthy", "Readiness probe failed: dial tcp 10.0.1.2:80: connect: no route to host", 40, 0)
	}
	tested := node("n0", func(n *corev1.Node) {
		n.ResourceVersion, n.Annotations = "2", map[string]string{cluster.PathsAnnotation: `{"expected":"http","passed":"http","time":"` + ago(2) + `"}`}
	})
	for name, c := range map[string]struct {
		objects []object
		// ofNode is in the node's first finding, and ofWorkload in the workloads'. Each is empty for none.
		ofNode, ofWorkload string
	}{
		"never ready":           {spread(9, unreadyFor(8), "web", "db"), "kube-system/db is ready on 9 nodes, and never on this one", "ready on 9 nodes, and never on n0"},
		"no longer ready":       {spread(2, unreadyFor(5), "web", "db"), "ready on 2 nodes, and not on this one", "and not on n0"},
		"one workload":          {spread(9, unreadyFor(8), "web"), "", "never on n0"},
		"for a moment":          {spread(9, unreadyFor(1), "web", "db"), "", ""},
		"one other node":        {spread(1, unreadyFor(8), "web", "db"), "", ""},
		"a twin is ready here":  {append(spread(9, unreadyFor(8), "web", "db"), pod("web-x", "n0", running), pod("db-x", "n0", running)), "", ""},
		"the canary has passed": {append(spread(9, unreadyFor(8), "web", "db"), tested, noRoute("web-0"), noRoute("db-0")), "", "never on n0"},
		"the events say why":    {append(spread(1, unreadyFor(8), "web", "db"), noRoute("web-0"), noRoute("db-0")), "the kubelet has no way to them", ""},
	} {
		report := Judge(snapshotOf(c.objects...), engine.DefaultSettings())
		for ofNode, want := range map[bool]string{true: c.ofNode, false: c.ofWorkload} {
			at := slices.IndexFunc(report.Findings, func(f Finding) bool { return (f.Object == "") == ofNode })
			if (at < 0) != (want == "") || at >= 0 && (!strings.Contains(report.Findings[at].Message, want) || report.Findings[at].Node != "n0") {
				t.Errorf("%s: want %q, got %+v", name, want, report.Findings)
			}
		}
	}
}

func TestANodeIsNotOKWhileKubernetesSaysOtherwise(t *testing.T) {
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable} {
		for status, want := range map[corev1.ConditionStatus]Health{corev1.ConditionTrue: Unknown, corev1.ConditionFalse: Healthy} {
			report := Judge(snapshotOf(node("n", func(n *corev1.Node) {
				n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: kind, Status: status})
			})), engine.DefaultSettings())
			if n := report.Nodes[0]; n.Health != want || report.Doubtful() != strings.Contains(strings.Join(n.Doubts, ""), string(kind)) {
				t.Errorf("%s is %s: got %+v", kind, status, n)
			}
		}
	}
}
