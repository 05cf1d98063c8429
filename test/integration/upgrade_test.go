//go:build linux

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	releasedManifests = "testdata/manifests-0.3.0.yaml"
	liftJobPath       = "/apis/batch/v1/namespaces/nodeagent/jobs/nodeagent-lift-taints"
)

// newBareCluster has two nodes and the agent's namespace, and no host.
func newBareCluster(t *testing.T) *site {
	t.Parallel()
	opened := labtest.Open(t)
	cluster, err := opened.StartCluster(t.Context())
	labtest.Check(t, err)
	s := &site{Site: &lab.Site{Lab: opened, Cluster: cluster}, t: t}
	s.check(errors.Join(s.AddNode(t.Context(), lab.NodeName, ""), s.AddNode(t.Context(), "other", "")))
	s.kubectl("apply", "--filename", deployDir+"base/namespace.yaml")
	return s
}

// script runs one of deploy's scripts.
func (s *site) script(wantCode int, name string, args ...string) string {
	s.t.Helper()
	args = append([]string{"KUBECTL=" + fetched(s.t, lab.Kubectl), deployDir + name}, args...)
	return s.runCommand(wantCode, exec.CommandContext(s.t.Context(), "env", args...))
}

// useEveryRight leaves the lab's node in quarantine, with a canary on it.
func (s *site) useEveryRight() caller {
	agent := s.agentOnItsNode()
	s.request("PATCH", nodePath, `{"spec":{"taints":[{"key":"gpu","effect":"NoSchedule"}]}}`)
	agent.awaitReply("PATCH", nodePath+"?dryRun=All", "spec: {unschedulable: true}", "denied request")
	agent.expect("PATCH", nodePath, "spec: {taints: [{key: gpu, effect: NoSchedule}, "+agentsTaint+"]}", "200 OK")
	agent.expect("POST", agentLeases, quarantineSlot("quarantine-0", lab.NodeName, lab.NodeName), "201 Created")
	agent.awaitReply("PATCH", nodePath+"/status", "metadata: {annotations: {nodeagent/quarantine: x}}", "200 OK")
	_, err := agent.createCanary()
	s.check(err)
	return agent
}

// awaitNoActions waits until nothing of the canary, quarantine or moving of pods is left.
func (s *site) awaitNoActions(agent caller) {
	s.t.Helper()
	agent.awaitReply("PATCH", nodePath, "spec: {taints: null}", `cannot patch resource`)
	if taints := s.kubectl("get", "nodes", "--output=jsonpath={.items[*].spec.taints[*].key}"); strings.Contains(taints, agentsTaintKey) ||
		!strings.Contains(taints, "gpu") {
		s.t.Errorf("the nodes' taints are %q", taints)
	}
	const kinds = "namespaces,priorityclasses,leases,jobs,serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	labtest.Await(s.t, soon, "the actions' objects to go", func() error {
		for name := range strings.FieldsSeq(s.kubectl("get", kinds, "--all-namespaces", "--output=name")) {
			for _, word := range []string{"canary", "quarantine", "move-pods", "lift-taints", "witness"} {
				if strings.Contains(name, word) {
					return errors.New(name)
				}
			}
		}
		return nil
	})
}

// policiesSpanRights replays the API server's history from now on. Its result checks that no right to write
// stood without its policy. etcd has one revision for all objects, so their versions give the order.
func (s *site) policiesSpanRights() func() {
	now, err := lab.Get[metav1.PartialObjectMetadataList](s.t.Context(), s.Cluster, "/api/v1/namespaces")
	s.check(err)
	history := func(group, resource string) map[string]int {
		versions := map[string]int{}
		path := fmt.Sprintf("/apis/%s.k8s.io/v1/%s?watch=true&timeoutSeconds=1&resourceVersion=%s", group, resource, now.ResourceVersion)
		for line := range strings.Lines(s.request("GET", path, "")) {
			var change struct {
				Type   string
				Object metav1.PartialObjectMetadata
			}
			s.check(json.Unmarshal([]byte(line), &change))
			versions[change.Type+" "+change.Object.Name], _ = strconv.Atoi(change.Object.ResourceVersion)
		}
		return versions
	}
	return func() {
		s.t.Helper()
		const rbac = "rbac.authorization"
		policies := history("admissionregistration", "validatingadmissionpolicybindings")
		roles := map[string][2]map[string]int{
			"cluster":   {history(rbac, "clusterroles"), history(rbac, "clusterrolebindings")},
			"namespace": {history(rbac, "roles"), history(rbac, "rolebindings")},
		}
		for _, c := range []struct{ policy, scope, role string }{
			{"nodeagent-canary", "namespace", "nodeagent-canary"},
			{"nodeagent-canary-node", "namespace", "nodeagent-canary"},
			{"nodeagent-canary-namespace", "namespace", "nodeagent-canary"},
			{"nodeagent-witness", "namespace", "nodeagent-witness"},
			{"nodeagent-quarantine", "cluster", "nodeagent-quarantine"},
			{"nodeagent-quarantine-places", "namespace", "nodeagent-quarantine"},
			{"nodeagent-move-pods", "cluster", "nodeagent-move-pods"},
		} {
			role, binding := roles[c.scope][0], roles[c.scope][1]
			granted, revoked := max(role["ADDED "+c.role], binding["ADDED "+c.role]), min(role["DELETED "+c.role], binding["DELETED "+c.role])
			from, until := policies["ADDED "+c.policy], policies["DELETED "+c.policy]
			if from == 0 || from > granted || granted > revoked || revoked > until {
				s.t.Errorf("the policy %s stood from %d until %d, and its right from %d until %d", c.policy, from, until, granted, revoked)
			}
		}
	}
}

func TestMakeUpgradesAndSwitchesActions(t *testing.T) {
	s := newBareCluster(t)
	s.check(s.StartControllers(t.Context(), "namespace"))
	s.apply(strings.Replace(string(read(t, releasedManifests)), "config.yaml: |\n    {}", "config.yaml: 'clearAfter: 7m'", 1))
	check := s.policiesSpanRights()
	s.check(s.Cluster.MakeDeploy(t.Context(), "CANARY=", "REPAIR=on", "QUARANTINE=on", "MOVE_PODS=on"))
	s.configIs(map[string]string{"config.yaml": "clearAfter: 7m"})
	agent := s.useEveryRight()

	s.check(s.Cluster.MakeDeploy(t.Context(), "CANARY=", "CONFINEMENT=off", "CONFIG="+writeConfig(t), "NODEAGENT="+released))
	s.configIs(configFiles)
	s.awaitNoActions(agent)
	check()
	agent.expect("GET", nodePath, "", "403")
	if args := s.kubectl("get", "daemonset", "--namespace=nodeagent", "nodeagent", "--output=jsonpath={.spec}"); strings.Contains(args, "--canary") ||
		strings.Contains(args, "--quarantine") || strings.Contains(args, "--move-pods") {
		t.Errorf("the actions are still on: %s", args)
	}

	// A second time, with another image, the policy must admit that image.
	s.check(s.Cluster.MakeDeploy(t.Context(), append([]string{"IMAGE=registry.example/next:v2"}, everyAction...)...))
	s.useEveryRight()
	contains(t, s.request("GET", ownCanaryPath, ""), "registry.example/next:v2")
	s.configIs(configFiles)
}

func TestMakeLiftsTaintsWithAJobWhereItHasNoProgram(t *testing.T) {
	s := newBareCluster(t)
	s.check(s.StartControllers(t.Context(), "namespace"))
	check := s.policiesSpanRights()
	s.check(s.Cluster.MakeDeploy(t.Context(), everyAction...))
	agent := s.useEveryRight()
	switchOff := func() error { return s.Cluster.MakeDeploy(t.Context(), "NODEAGENT=/bin/false") }

	// A Job that fails keeps no right, and the next run tries again.
	contains(t, fmt.Sprint(s.duringLiftJob(switchOff, func(batchv1.Job) bool { return false })), "did not lift the taints")
	if left := s.kubectl("get", "clusterroles,clusterrolebindings", "--output=name"); strings.Contains(left, "lift-taints") {
		t.Errorf("a failed Job leaves:\n%s", left)
	}
	s.check(s.duringLiftJob(switchOff, s.runLiftJob))
	s.awaitNoActions(agent)
	check()
}

func TestUndeployLiftsTaintsOnKubectlsCluster(t *testing.T) {
	s := newBareCluster(t)
	s.check(s.StartControllers(t.Context(), "namespace"))
	check := s.policiesSpanRights()
	s.check(s.Cluster.MakeDeploy(t.Context(), everyAction...))
	s.useEveryRight()

	// Only kubectl's flag names the cluster.
	s.runCommand(0, exec.CommandContext(t.Context(), "make", "-C", "../..", "undeploy", "NODEAGENT="+released,
		"KUBECONFIG="+os.DevNull, "KUBECTL="+fetched(t, lab.Kubectl)+" --kubeconfig="+s.Kubeconfig))
	if node := s.request("GET", nodePath, ""); strings.Contains(node, agentsTaintKey) || strings.Contains(node, "nodeagent/quarantine") {
		t.Errorf("the node is left as %s", node)
	}
	check()
}

func (s *site) configIs(want map[string]string) {
	s.t.Helper()
	got, err := lab.Get[corev1.ConfigMap](s.t.Context(), s.Cluster, "/api/v1/namespaces/nodeagent/configmaps/nodeagent")
	if s.check(err); !maps.Equal(got.Data, want) {
		s.t.Errorf("the config is %q, not %q", got.Data, want)
	}
}

func TestHelmUpgradesAndSwitchesActions(t *testing.T) {
	s, old := newBareCluster(t), t.TempDir()
	s.check(errors.Join(s.StartControllers(t.Context(), "namespace"), os.Mkdir(old+"/templates", 0o700)))
	for name, content := range map[string][]byte{
		"Chart.yaml":         []byte("{apiVersion: v2, name: nodeagent, version: 0.3.0}"),
		"values.yaml":        read(t, "testdata/values-0.3.0.yaml"),
		"templates/all.yaml": read(t, releasedManifests),
	} {
		s.check(os.WriteFile(filepath.Join(old, name), content, 0o600))
	}
	_, err := s.Run(t.Context(), lab.Helm, "install", "nodeagent", old, "--namespace", lab.AgentNamespace, "--set", "repair=on")
	s.check(err)

	// --reuse-values carries over the old chart's defaults, so the canary stays off.
	_, err = s.Helm(t.Context(), "upgrade", "--reuse-values")
	s.check(err)
	upgraded, err := s.Run(t.Context(), lab.Helm, "get", "manifest", "nodeagent", "--namespace", lab.AgentNamespace)
	fresh, freshErr := chartWith(t, `{repair: "on", canary: "off"}`)
	s.check(errors.Join(err, freshErr))
	want, wantSet := objects(t, fresh)
	got, gotSet := objects(t, upgraded)
	if diff := cmp.Diff(want, got) + cmp.Diff(wantSet, gotSet); diff != "" {
		t.Errorf("the upgrade differs from a fresh install: %s", diff)
	}
	preview, err := s.Helm(t.Context(), "upgrade", "--reset-then-reuse-values", "--dry-run=server")
	s.check(err)
	contains(t, preview, "--canary=on", "with repair on, the canary on")

	switchTo := func(mode string) func() error {
		return func() error {
			_, err := s.Helm(t.Context(), "upgrade", "--reuse-values", "--set", "canary="+mode+",quarantine="+mode+",movePods="+mode)
			return err
		}
	}
	// No kubelet ends the canary, which would keep its namespace.
	endCanary := func() { s.request("DELETE", ownCanaryPath+"?gracePeriodSeconds=0", "") }

	check := s.policiesSpanRights()
	s.check(switchTo("on")())
	agent := s.useEveryRight()
	endCanary()

	// A Job that no node can run fails the upgrade and keeps no right, and the next upgrade tries again.
	err = s.duringLiftJob(switchTo("off"), func(batchv1.Job) bool { return false })
	contains(t, fmt.Sprint(err), "nodeagent-lift-taints")
	if left := s.kubectl("get", "clusterroles,clusterrolebindings", "--output=name"); strings.Contains(left, "lift-taints") {
		t.Errorf("a failed Job leaves:\n%s", left)
	}
	s.check(s.duringLiftJob(switchTo("off"), s.runLiftJob))
	s.awaitNoActions(agent)
	check()

	check = s.policiesSpanRights()
	s.check(switchTo("on")())
	s.useEveryRight()
	endCanary()
	s.check(s.duringLiftJob(func() error {
		_, err := s.Helm(t.Context(), "uninstall")
		return err
	}, s.runLiftJob))
	s.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nodeagent, namespace: nodeagent}}")
	s.awaitNoActions(caller{s, s.agentToken()})
	check()
}

// duringLiftJob stands in for the Job controller while Helm or make runs.
func (s *site) duringLiftJob(install func() error, succeeds func(batchv1.Job) bool) error {
	done := make(chan error, 1)
	go func() { done <- install() }()
	var job batchv1.Job
	labtest.Await(s.t, 2*soon, "the hook's Job", func() (err error) {
		if len(done) > 0 {
			s.t.Fatalf("the installer ran no Job, and gave %v", <-done)
		}
		job, err = lab.Get[batchv1.Job](s.t.Context(), s.Cluster, liftJobPath)
		return err
	})
	if deadline := job.Spec.ActiveDeadlineSeconds; deadline == nil || *deadline >= 300 {
		s.t.Errorf("the Job may outlast Helm's patience: %+v", job.Spec)
	}
	status := `conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", reason: DeadlineExceeded}]`
	if succeeds(job) {
		status = `succeeded: 1, completionTime: "2020-01-01T00:00:01Z",
  conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]`
	}
	s.request("PATCH", liftJobPath+"/status", string(s.toJSON(`status: {startTime: "2020-01-01T00:00:00Z", `+status+`}`)))
	return <-done
}

// runLiftJob stands in for a kubelet: it runs the Job's command with the Job's account.
func (s *site) runLiftJob(job batchv1.Job) bool {
	pod := job.Spec.Template.Spec
	token, err := s.Token(s.t.Context(), job.Namespace, pod.ServiceAccountName)
	s.check(err)
	account := caller{s, token}
	account.awaitReply("PATCH", "/api/v1/nodes/other?dryRun=All", "spec: {taints: ["+agentsTaint+"]}", "may only lift")
	account.expect("PATCH", nodePath, "spec: {taints: null}", "only its own taint")
	account.expect("DELETE", agentLeases+"/repair-0", "", "403")
	kubeconfig, err := s.WriteKubeconfig(token)
	s.check(err)
	contains(s.t, s.run(0, append(pod.Containers[0].Args, "--kubeconfig="+kubeconfig)...), "Removed")
	return true
}
