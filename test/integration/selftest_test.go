//go:build linux

package integration

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// TestASelfTestFailsForEachThingThatIsBroken has no kubelet, and so no canary. TestCore has one.
func TestASelfTestFailsForEachThingThatIsBroken(t *testing.T) {
	s := newSite(t, "QUARANTINE=on", "MOVE_PODS=on", "REPAIR=on")
	contains(t, s.run(1, "selftest"), "No node has an agent", "No agent could be asked")
	contains(t, s.run(2, "selftest", "nobody"), `there is no Linux node "nobody"`)
	s.check(s.BindAgent(t.Context()))
	s.addWorker("spare")
	s.configure("pools: [{name: all, repair: dry-run}]")
	s.start(program, "--quarantine=on", "--move-pods=on", "--repair=on", "--history=on")
	s.awaitHealthy()
	node := s.request("GET", "/api/v1/nodes/spare", "")
	contains(t, s.run(0, "selftest", "--alert=critical"), "An agent reports on 1 node. None is meant for spare",
		"It is in the pool all: quarantine on, movePods on, repair dry-run", "may not label its node Refused by the policy nodeagent-node",
		"may not cordon another node Refused by the policy nodeagent-quarantine", "may not write another node's history Refused by the policy nodeagent-history",
		"passed may taint its node", "skipped canary", "NodeAgentTestAlert", "The self-test has passed")
	s.awaitMetric(`nodeagent_test_alert_timestamp_seconds{severity="critical"}`, func(at float64) bool { return time.Since(time.Unix(int64(at), 0)) < time.Minute })

	s.kubectl("delete", "validatingadmissionpolicybinding", "nodeagent-quarantine")
	s.kubectl("delete", "rolebinding", "--namespace", lab.AgentNamespace, "nodeagent-history")
	s.configure("pools: 5")
	s.awaitMetric("nodeagent_config_ok", is(0))
	var printed string
	labtest.Await(t, soon, "the policy to have gone", func() error {
		if printed = s.run(1, "selftest", lab.NodeName); !strings.Contains(printed, "would allow it") {
			return errors.New(printed)
		}
		return nil
	})
	contains(t, printed, "failed may not cordon another node The API server would allow it Fix: Install again with confinement on",
		"failed may not evict by a taint", "failed may write its history", "failed config")
	if s.request("GET", "/api/v1/nodes/spare", "") != node || s.taintKeys(lab.NodeName) != "" {
		t.Error("a request that was allowed has changed a node")
	}

	s.sh("systemctl kill --signal STOP systemd-journald")
	s.configure("thresholds: {unknownGrace: 1s}")
	s.await(syncProblem, "Unknown", "")
	s.agent.Kill()
	contains(t, s.run(1, "selftest", "--timeout=2s"), "failed sources", "failed answer The agent on node1 has not answered")
	if strings.Contains(s.request("GET", nodePath, ""), `"nodeagent/run-selftest"`) {
		t.Error("the request is left on the node")
	}
}

// TestHelmTestHasItsRightsOnlyWhileItRuns plays the kubelet of a test that fails. TestTrust has one that passes, on real nodes.
func TestHelmTestHasItsRightsOnlyWhileItRuns(t *testing.T) {
	const podPath = "/api/v1/namespaces/nodeagent/pods/nodeagent-selftest"
	s := newBareCluster(t)
	_, err := s.Helm(t.Context(), "install")
	s.check(err)
	ended := make(chan error, 1)
	go func() {
		_, err := s.Run(t.Context(), lab.Helm, "test", "nodeagent", "--namespace", lab.AgentNamespace)
		ended <- err
	}()
	labtest.Await(t, soon, "the test's pod", func() error {
		_, err := s.Request(t.Context(), "GET", podPath, "")
		return err
	})
	token, err := s.Token(t.Context(), lab.AgentNamespace, "nodeagent-selftest")
	s.check(err)
	test := caller{s, token}
	const refusal = "may only ask for a self-test"
	test.awaitReply("PATCH", nodePath+"/status?dryRun=All", "{metadata: {labels: {a: b}}}", refusal)
	test.expect("PATCH", nodePath+"/status", `{status: {conditions: [{type: Ready, status: "False"}]}}`, refusal)
	test.expect("PATCH", nodePath+"/status", "{metadata: {annotations: {nodeagent/run-canary: now}}}", "200")
	s.request("PATCH", podPath+"/status", `{"status":{"phase":"Failed"}}`)
	if <-ended == nil {
		t.Error("helm test has passed")
	}
	if left := s.kubectl("get", "clusterroles,clusterrolebindings,validatingadmissionpolicies", "--output=name"); strings.Contains(left, "selftest") {
		t.Error("its rights are left:", left)
	}
}
