//go:build linux

package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const configMapsPath = "/api/v1/namespaces/nodeagent/configmaps"

func historyOf(node string, age time.Duration, more string) string {
	day := time.Now().Add(-age).Unix() / (24 * 60 * 60)
	return fmt.Sprintf(`{metadata: {name: nodeagent-history.%s, labels: {nodeagent/history-day: "%d"}%s}, data: {a: b}}`, node, day, more)
}

func TestThePolicyHoldsEachAgentToItsOwnHistory(t *testing.T) {
	s := newBareCluster(t)
	s.check(s.Cluster.MakeDeploy(t.Context()))
	agent := s.agentOnItsNode()
	const onlyItsOwn = "may write only the history of the node"
	agent.awaitReply("POST", configMapsPath+"?dryRun=All", historyOf("other", 0, ""), onlyItsOwn)
	agent.expect("PATCH", configMapsPath+"/nodeagent", `{data: {config.yaml: "x"}}`, onlyItsOwn)
	agent.expect("DELETE", configMapsPath+"/nodeagent", "", onlyItsOwn)
	agent.expect("POST", configMapsPath, historyOf("node1", 0, ", finalizers: [a.b/c]"), "must outlive its node")
	agent.expect("POST", configMapsPath, historyOf("node1", 0, ", annotations: {a: b}"), "no other label")
	agent.expect("POST", configMapsPath, historyOf("node1", 0, ""), "201")
	agent.expect("PATCH", configMapsPath+"/nodeagent-history.node1", `{data: {c: `+strings.Repeat("é", history.MostBytes/2)+`}}`, "in 32 KiB")

	s.request("POST", configMapsPath, historyOf("recent", history.KeptFor, ""))
	s.request("POST", configMapsPath, historyOf("gone", history.KeptFor+25*time.Hour, ""))
	const mark, asExpiry = `{metadata: {labels: {nodeagent/expired: "true"}%s}%s}`, "?fieldManager=nodeagent-expiry"
	recent := configMapsPath + "/nodeagent-history.recent"
	agent.expect("DELETE", recent, "", onlyItsOwn)
	agent.expect("PATCH", recent+asExpiry, fmt.Sprintf(mark, "", ""), onlyItsOwn)
	agent.expect("PATCH", recent+asExpiry, `{metadata: {labels: {nodeagent/expired: "true", nodeagent/history-day: "1"}}}`, onlyItsOwn)
	agent.expect("PATCH", configMapsPath+"/nodeagent-history.gone"+asExpiry, fmt.Sprintf(mark, "", ", data: {a: c}"), onlyItsOwn)
	// A request may bring its own times, in up to more entries than the API server keeps.
	for _, entries := range []int{1, 12} {
		var forged []string
		for i := range entries {
			forged = append(forged, fmt.Sprintf(`{manager: nodeagent-expiry%s, operation: %s, apiVersion: v1, time: "2099-01-01T00:00:00Z", `+
				`fieldsType: FieldsV1, fieldsV1: {"f:data": {"f:a": {}}}}`, strings.Repeat("x", i), []string{"Apply", "Update"}[min(i, 1)]))
		}
		for _, query := range []string{"", asExpiry} {
			agent.expect("PATCH", recent+query, fmt.Sprintf(mark, ", managedFields: ["+strings.Join(forged, ",")+"]", ""), onlyItsOwn)
		}
	}

	s.check(records.Store{Client: s.clientFor(lab.NodeName, agent.token), Namespace: lab.AgentNamespace}.Sweep(t.Context()))
	left := s.kubectl("get", "configmaps", "--namespace", lab.AgentNamespace, "--selector", "nodeagent/history-day", "--output=jsonpath={.items[*].metadata.name}")
	if left != "nodeagent-history.node1 nodeagent-history.recent" {
		t.Errorf("after a sweep there are %s", left)
	}
}

func TestAHistoryThatCannotBeWrittenDelaysNoActionAndLosesNothing(t *testing.T) {
	s := newSite(t, "QUARANTINE=on", "HISTORY=off")
	contains(t, s.run(2, "history"), "no agent in the namespace nodeagent keeps a history")
	s.check(s.BindAgent(t.Context()))
	s.setFleetSize(3)
	s.addWorker("spare")
	s.start(program, "--quarantine=on", "--history=on")
	s.awaitMetric(`nodeagent_source_up{source="history"}`, is(0))
	s.awaitHealthy()
	s.breakKubelet("web")
	s.awaitQuarantine("ours", lab.NodeName)
	contains(t, s.agent.Log(), "install with HISTORY=on")

	s.check(s.MakeDeploy(t.Context(), "QUARANTINE=on"))
	labtest.Await(t, 2*soon, "the record", func() error {
		if printed := s.run(0, "history"); !strings.Contains(printed, "ongoing  taint") {
			return fmt.Errorf("history prints %s", printed)
		}
		return nil
	})
	contains(t, s.run(0, "history", lab.NodeName), "DelegationMismatch", "default/web", "Delegation not available", "Tainted the node")
	contains(t, s.run(2, "history", "nobody"), `there is no node "nobody", and no record of one`)
	s.collectsWithNoPodOfTheAgents()

	s.agent.Kill()
	s.request("DELETE", nodePath, "")
	contains(t, s.run(0, "history", "--since=1h"), "1 incident on 1 node", "deleted taint")
}

func (s *site) collectsWithNoPodOfTheAgents() {
	t, dir := s.t, s.t.TempDir()
	s.check(s.Say("container &Container{Name:c,Command:[],Env:[]EnvVar{EnvVar{Name:A,Value:hunter2,ValueFrom:nil,},},Resources:ResourceRequirements{Limits:}} start failed"))
	s.sh("journalctl --sync")
	contains(t, s.run(2, "collect", lab.NodeName, "--file", dir+"/part.tar.gz"), "It lacks the node's logs", "--host-logs")
	contains(t, s.run(2, "collect", lab.NodeName, "--file", dir+"/part.tar.gz"), "file exists")
	s.runCommand(0, s.Command(t.Context(), "sh", "-c", `"$0" host-logs --host-root "$1" >"$2"`, program, s.Host.Root, dir+"/host.tar"))
	whole := filepath.Join(dir, "whole.tar.gz")
	s.run(0, "collect", lab.NodeName, "--file", whole, "--host-logs", dir+"/host.tar")
	contains(t, s.run(1, "analyze", whole), "DelegationMismatch", "default/web", "nodes/node1/journal.log")
	content, err := exec.CommandContext(t.Context(), "tar", "--extract", "--to-stdout", "--file", whole).Output()
	if s.check(err); strings.Contains(string(content), "hunter2") {
		t.Error("the archive has a pod's environment")
	}
	contains(t, string(content), "start failed", `"step": "Quarantined"`)
}
