//go:build linux

package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodeagent/nodeagent/internal/remedy/handover"
	"github.com/nodeagent/nodeagent/test/lab"
)

const remediationNeeded = "RemediationNeeded"

func (s *site) setCondition(node, condition, status string, age time.Duration) {
	s.request("PATCH", "/api/v1/nodes/"+node+"/status", fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":%q,"lastTransitionTime":%q}]}}`,
		condition, status, time.Now().Add(-age).Format(time.RFC3339)))
}

func TestKarpenterExampleReplacesOneNodeOrNone(t *testing.T) {
	s := newBareCluster(t)
	for _, node := range []string{"a", "b", "c"} {
		s.check(s.AddNode(t.Context(), node, "karpenter.sh/nodepool: default"))
	}
	run := func(wantCode int, wantLeft string) {
		t.Helper()
		s.script(wantCode, "examples/karpenter.sh")
		if left := s.kubectl("get", "nodes", "--output=jsonpath={.items[*].metadata.name}"); left != wantLeft {
			t.Errorf("it leaves %q, not %q", left, wantLeft)
		}
	}
	s.setCondition("other", remediationNeeded, "True", 2*time.Hour)
	s.setCondition("b", syncProblem, "True", 2*time.Hour)
	s.setCondition("c", remediationNeeded, "Unknown", 2*time.Hour)
	s.setCondition("a", remediationNeeded, "True", 0)
	run(0, "a b c node1 other")
	s.setCondition("a", remediationNeeded, "True", 2*time.Minute)
	s.setCondition("b", remediationNeeded, "True", 0)
	run(1, "a b c node1 other")
	s.setCondition("b", remediationNeeded, "False", 0)
	run(0, "b c node1 other")
	contains(t, s.script(2, "examples/karpenter.sh", "1h"), "give a number of minutes")
}

func TestKuredExampleAsksForOneRebootOfAHandedOverNode(t *testing.T) {
	s := newBareCluster(t)
	s.apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kured, namespace: kube-system}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: kured, image: a, env: [{name: KURED_NODE_ID, value: node1}]}]}}}}`)
	s.kubectl("patch", "--namespace", "kube-system", "daemonset", "kured", "--patch-file", deployDir+"examples/kured.yaml")
	set, err := lab.Get[appsv1.DaemonSet](t.Context(), s.Cluster, "/apis/apps/v1/namespaces/kube-system/daemonsets/kured")
	s.check(err)
	env := environment(set.Spec.Template.Spec)
	// This machine's own sentinel file must not decide.
	command := strings.Replace(env["KURED_REBOOT_SENTINEL_COMMAND"], "/var/run/", t.TempDir()+"/", 1)
	thisBoot := strings.TrimSpace(string(read(t, "/proc/sys/kernel/random/boot_id")))
	for _, c := range []struct {
		status, boot string
		exit         int
	}{{"", "", 1}, {"True", thisBoot, 0}, {"True", "an-earlier-boot", 1}, {"False", thisBoot, 1}} {
		if c.status != "" {
			s.setCondition(lab.NodeName, remediationNeeded, c.status, time.Hour)
			s.kubectl("annotate", "--overwrite", "node", lab.NodeName, handover.Annotation+"="+handover.State{Boot: c.boot}.Encode())
		}
		s.runCommand(c.exit, exec.CommandContext(t.Context(), "env", "PATH="+filepath.Dir(fetched(t, lab.Kubectl))+":/usr/bin:/bin",
			"KUBELET_KUBECONFIG="+s.Kubeconfig, "KURED_NODE_ID="+env["KURED_NODE_ID"], "sh", "-c", command))
	}
}
