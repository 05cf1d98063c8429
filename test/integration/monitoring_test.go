//go:build linux

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	labtest.Check(t, err)
	return content
}

func TestMonitoring(t *testing.T) {
	s, dir := newSite(t, "REPAIR=dry-run", "CANARY=on", "QUARANTINE=on"), t.TempDir()
	var alerts struct{ Spec json.RawMessage }
	s.check(yaml.Unmarshal(read(t, deployDir+"components/monitoring/alerts.yaml"), &alerts))
	s.check(errors.Join(
		os.WriteFile(filepath.Join(dir, "alerts.json"), alerts.Spec, 0o600),
		os.WriteFile(filepath.Join(dir, "test.yaml"), read(t, "testdata/alerts_test.yaml"), 0o600),
		os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(`{global: {scrape_interval: 500ms},
			scrape_configs: [{job_name: nodeagent, static_configs: [{targets: ["127.0.0.1:20258"], labels: {node: node1}}]}]}`), 0o600)))
	command := func(p lab.Program, args ...string) *exec.Cmd {
		path, err := s.Program(t.Context(), p)
		s.check(err)
		cmd := exec.CommandContext(t.Context(), path, args...)
		cmd.Dir = dir
		return cmd
	}
	s.runCommand(0, command(lab.Promtool, "test", "rules", "test.yaml"))

	_, err := s.Start(command(lab.Prometheus, "--web.listen-address=127.0.0.1:9090"))
	s.check(err)
	s.check(s.BindAgent(t.Context()))
	s.configure("quarantine: {maxNodes: 1}")
	s.start(program, "--repair=dry-run", "--canary=on", "--quarantine=on")
	s.breakKubelet("web")
	s.await(cgroupProblem, corev1.ConditionTrue, "")
	// One of quarantine's series exists only while a taint is held back, and another only while there is one.
	s.awaitMetric(`nodeagent_quarantine_held{hold="OnlyNode"}`, is(1))
	whileHeld, err := s.Get(t.Context(), lab.AgentURL+"/metrics")
	s.check(err)
	s.addWorker("spare")
	s.awaitMetric(`nodeagent_quarantined{reason="DelegationMismatch"}`, is(1))

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	s.check(json.Unmarshal(read(t, deployDir+"components/monitoring/dashboard.json"), &dashboard))
	for _, panel := range dashboard.Panels {
		labtest.Await(t, soon, "data for "+panel.Title, func() error {
			s.check(s.Say("PLEG is not healthy"))
			reply, err := s.Get(t.Context(), "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(strings.ReplaceAll(panel.Targets[0].Expr, "$node", "node1")))
			if err == nil && !strings.Contains(reply, `"value"`) {
				err = errors.New(reply)
			}
			return err
		})
	}

	served, err := s.Get(t.Context(), lab.AgentURL+"/metrics")
	s.check(err)
	lint := command(lab.Promtool, "check", "metrics")
	// These two keep node-problem-detector's names, which break the rules.
	lint.Stdin = strings.NewReader(regexp.MustCompile(`(?m)^(# \w+ )?problem_.*\n`).ReplaceAllString(served, ""))
	s.runCommand(0, lint)
	// TestSharedFindingsHaveASeries covers the series that only a shared fault has, and the self-test's test the one that it asks for.
	served += whileHeld + "\nnodeagent_problem_shared\nnodeagent_test_alert_timestamp_seconds"
	ours, manual := regexp.MustCompile(`\b(nodeagent|problem)_[a-z_]+`), string(read(t, "../../docs/metrics.md"))
	for _, name := range ours.FindAllString(fmt.Sprintf("%s %v %s", alerts.Spec, dashboard, manual), -1) {
		if !strings.Contains(served, "\n"+name) {
			t.Errorf("%s is used, and not served", name)
		}
	}
	for _, m := range regexp.MustCompile(`TYPE (`+ours.String()+`)`).FindAllStringSubmatch(served, -1) {
		contains(t, manual, "`"+m[1]+"`")
	}
	if strings.Contains(served, "default/web") || strings.Contains(served, "Delegation not available") {
		t.Error("the port gives away a pod's name or a log's text")
	}
}
