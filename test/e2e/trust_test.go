//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// trustValues turn every action on, and hold the pool "trial" to a dry run. Helm reads the bare off as false.
const trustValues = `{canary: "on", quarantine: "on", movePods: "on", repair: "on", config: {
	repair: {actions: [restart-runtime, restart-kubelet], settle: 5s, stepGrace: 20s}, handOver: {after: 20s}, pools: [
		{name: trial, selector: stage=trial, quarantine: dry-run, repair: dry-run}, {name: frozen, selector: stage=frozen, repair: off}]}}`

const password = "hunter2-in-the-environment"

// TestTrust does what a team would before it turns the actions on, and after.
func TestTrust(t *testing.T) {
	r := boot(t, lab.Options{Nodes: 2, Services: true})
	r.kubectlOK(t, "label", "node", r.Name, "stage=trial")
	labtest.Check(t, lab.DeployWithHelm(t.Context(), r.nodes, trustValues))
	r.step(t, "helm test", func(t *testing.T) {
		printed, err := r.Run(t.Context(), lab.Helm, "test", "nodeagent", "--namespace", lab.AgentNamespace, "--logs")
		t.Log(printed)
		labtest.Check(t, err)
		contains(t, printed, "An agent reports on 2 nodes", "Refused by the policy nodeagent-canary", "the canary passed on", "The self-test has passed")
		if left, _ := r.Kubectl(t.Context(), "get", "clusterroles,validatingadmissionpolicies", "--output", "name"); strings.Contains(left, "selftest") {
			t.Error("the test's rights are left:", left)
		}
	})
	r.bystander(t)
	r.step(t, "a dry run", r.dryRunOnlyTells)
	r.kubectlOK(t, "label", "node", r.Name, "stage-")
	r.step(t, "a real run", func(t *testing.T) {
		time.Sleep(time.Until(r.incidents(t)[0].Ended.Add(2 * time.Minute))) // A fault that is back sooner is the same incident.
		r.isCured(t, r.RefuseSandboxesUntilRestart, "SandboxFailing", "restarting the runtime", "")
		r.awaitIncident(t, 2, history.Cured, "restart-runtime taint")
	})
	r.untouched(t)
	r.step(t, "a node that is deleted", r.historyOutlivesTheNode)
}

// nodeagent runs the program as on a workstation.
func (r *rig) nodeagent(t *testing.T, wantCode int, args ...string) string {
	t.Helper()
	printed, code, err := r.RunAgent(t.Context(), args...)
	if labtest.Check(t, err); code != wantCode {
		t.Errorf("nodeagent %s exits %d, and should exit %d:\n%s", args, code, wantCode, printed)
	}
	return printed
}

func (r *rig) incidents(t *testing.T) []history.Record {
	var report struct{ Incidents []history.Record }
	labtest.Check(t, json.Unmarshal([]byte(r.nodeagent(t, 0, "history", r.Name, "--output=json")), &report))
	return report.Incidents
}

// awaitIncident waits for the node to have so many, of which the last has that outcome and those actions, by name.
func (r *rig) awaitIncident(t *testing.T, count int, outcome history.Outcome, actions string) (last history.Record) {
	t.Helper()
	labtest.Await(t, lab.Patience, fmt.Sprintf("an incident that is %s, with %q", outcome, actions), func() error {
		all := r.incidents(t)
		if len(all) != count {
			return fmt.Errorf("there are %d: %+v", len(all), all)
		}
		var got []string
		last = all[count-1]
		for _, a := range last.Actions() {
			got = append(got, map[bool]string{true: "would-"}[a.DryRun]+string(a.Remedy))
		}
		if slices.Sort(got); last.Outcome != outcome || strings.Join(got, " ") != actions {
			return fmt.Errorf("it is %s, with %q", last.Outcome, got)
		}
		return nil
	})
	return last
}

func (r *rig) dryRunOnlyTells(t *testing.T) {
	r.awaitNoCanary(t)
	kubelet, fault := r.kubeletRun(t), r.inject(t, r.RefuseSandboxes)
	stuck := r.scheduleHere(t, "shop", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: password}}
	})
	const would = "would-hand-over would-move would-restart-kubelet would-restart-runtime would-taint"
	t.Log(r.event(t, "HandOverDryRun", "Would have tried: restarting the runtime, then restarting the kubelet").Message)
	r.awaitQuarantine(t, time.Second, "")
	if node, err := r.GetNode(t.Context()); err != nil || cluster.Remediation(&node).Status == corev1.ConditionTrue {
		t.Error("the dry run has handed the node over", err)
	}
	if left := r.replicas(t, "shop"); r.kubeletRun(t) != kubelet || !slices.Contains(stuck, left[0].Name) || !slices.Contains(stuck, left[1].Name) {
		t.Error("the dry run has restarted the kubelet, or moved a pod")
	}
	r.collectGivesTheVerdict(t)

	labtest.Check(t, fault.fix())
	got := r.awaitIncident(t, 1, history.Recovered, would)
	if got.Reason != "SandboxFailing" || !got.Basis.Tested() || got.Pool != "trial" || got.PodsHit != len(stuck) || len(got.Evidence) == 0 {
		t.Errorf("the record is %+v", got)
	}
	r.event(t, "QuarantineDryRun", "Would remove the taint")
	t.Log("\n" + r.nodeagent(t, 0, "history", r.Name))
	r.removeDeployment(t, "shop")
}

func (r *rig) collectGivesTheVerdict(t *testing.T) {
	archive := filepath.Join(t.TempDir(), "node.tar.gz")
	t.Log(r.nodeagent(t, 0, "collect", r.Name, "--file", archive))
	content, err := exec.CommandContext(t.Context(), "tar", "--extract", "--to-stdout", "--file", archive).Output()
	labtest.Check(t, err)
	if strings.Contains(string(content), password) || !strings.Contains(string(content), "CreatePodSandbox") {
		t.Error("the archive has a pod's environment, or lacks the kubelet's log")
	}
	verdict := func(args ...string) (verdicts []string) {
		var report struct {
			Findings []struct{ Node, Reason, Condition, Basis string }
		}
		labtest.Check(t, json.Unmarshal([]byte(r.nodeagent(t, 1, append(args, "--output=json")...)), &report))
		for _, f := range report.Findings {
			if f.Condition != "" { // The archive is of a node, and has no workloads.
				verdicts = append(verdicts, f.Node+" "+f.Reason+" "+f.Basis)
			}
		}
		return slices.Compact(verdicts)
	}
	if live, saved := verdict("status", r.Name), verdict("analyze", archive); !slices.Equal(live, saved) || len(live) != 1 {
		t.Errorf("status says %q, and analyze %q", live, saved)
	}
	t.Log("\n" + r.nodeagent(t, 1, "analyze", archive))
}

func (r *rig) historyOutlivesTheNode(t *testing.T) {
	r.inject(t, r.FillRun)
	labtest.Await(t, lab.Patience, "a third incident", func() error {
		if all := r.incidents(t); len(all) < 3 {
			return errors.New("there is none")
		}
		return nil
	})
	labtest.Sh(t, r, "systemctl stop kubelet; pkill -KILL "+lab.AgentProcess)
	_, err := r.Request(t.Context(), http.MethodDelete, r.NodePath(), "")
	labtest.Check(t, err)
	_, err = r.Request(t.Context(), http.MethodDelete, "/api/v1/namespaces/default/events", "")
	labtest.Check(t, err)
	labtest.Await(t, lab.Patience, "the garbage collector to remove what the node owned", func() error {
		leases, err := r.Kubectl(t.Context(), "get", "leases", "--all-namespaces", "--output", "name")
		if strings.Contains(leases, "/"+r.Name) {
			return errors.New(leases)
		}
		return err
	})
	printed := r.nodeagent(t, 0, "history")
	t.Log("\n" + printed)
	contains(t, printed, "3 incidents on 1 node", "FilesystemFull", "deleted", "A dry run would have acted in 1 incident on 1 node: 1 recovered")
	contains(t, r.nodeagent(t, 2, "collect", r.Name, "--file", filepath.Join(t.TempDir(), "gone.tar.gz")), "the node has been deleted")
}

// isOnRecordAndPassesItsSelfTest follows taintedUntilFixed.
func (r *rig) isOnRecordAndPassesItsSelfTest(t *testing.T) {
	if all := r.incidents(t); len(all) != 1 || all[0].Outcome != history.Recovered || all[0].PodsHit < 2 || len(all[0].Actions()) < 2 {
		t.Errorf("the history has %+v", all)
	}
	contains(t, r.nodeagent(t, 0, "selftest", r.Name), "Refused by the policy nodeagent-quarantine", "the canary passed on node2", "The self-test has passed")
}
