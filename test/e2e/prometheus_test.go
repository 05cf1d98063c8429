//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const prometheusAddress = "127.0.0.1:9090"

// A prometheus scrapes each node's agent, and evaluates the shipped alerts.
type prometheus struct{ lab *lab.Lab }

func (r *rig) startPrometheus(t *testing.T) prometheus {
	var targets []string
	for _, n := range r.nodes {
		// The lab has no route to the agent's port, so the page is fetched on the node.
		address, err := r.lab.Serve(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			page, err := n.Sh(request.Context(), "busybox wget -q -O - "+lab.AgentURL+"/metrics")
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
				return
			}
			_, _ = io.WriteString(w, page+"\n")
		}))
		labtest.Check(t, err)
		targets = append(targets, fmt.Sprintf("{targets: [%q], labels: {node: %s}}", strings.TrimPrefix(address, "http://"), n.Name))
	}
	config := `{global: {scrape_interval: 10s, evaluation_interval: 5s}, rule_files: [alerts.json],
		scrape_configs: [{job_name: nodeagent, static_configs: [` + strings.Join(targets, ", ") + `]}]}`

	var rule struct{ Spec json.RawMessage }
	shipped, readErr := os.ReadFile("../../deploy/components/monitoring/alerts.yaml")
	program, programErr := r.lab.Program(t.Context(), lab.Prometheus)
	labtest.Check(t, errors.Join(readErr, programErr, yaml.Unmarshal(shipped, &rule)))
	cmd := exec.CommandContext(t.Context(), program, "--web.listen-address="+prometheusAddress)
	cmd.Dir = t.TempDir()
	labtest.Check(t, errors.Join(
		os.WriteFile(filepath.Join(cmd.Dir, "alerts.json"), rule.Spec, 0o600),
		os.WriteFile(filepath.Join(cmd.Dir, "prometheus.yml"), []byte(config), 0o600)))
	process, err := r.lab.Start(cmd)
	labtest.Check(t, err)
	t.Cleanup(process.Kill)

	p := prometheus{r.lab}
	labtest.Await(t, lab.Patience, "Prometheus to scrape each node", func() error {
		if up, err := p.query(t, "up == 1", "node"); len(up) != len(r.nodes) {
			return errors.Join(err, fmt.Errorf("it has %q:\n%s", up, process.Log()))
		}
		return nil
	})
	return p
}

// query returns one label of each series, in order.
func (p prometheus) query(t *testing.T, expression, label string) (values []string, _ error) {
	reply, err := p.lab.Get(t.Context(), "http://"+prometheusAddress+"/api/v1/query?query="+url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.Unmarshal([]byte(reply), &parsed)
	for _, series := range parsed.Data.Result {
		values = append(values, series.Metric[label])
	}
	slices.Sort(values)
	return slices.Compact(values), err
}

// fired names each alert about the node that has fired at any time.
func (p prometheus) fired(t *testing.T, node string) []string {
	names, err := p.query(t, fmt.Sprintf(`max_over_time(ALERTS{alertstate="firing",node=%q}[1d])`, node), "alertname")
	labtest.Check(t, err)
	return names
}

func (p prometheus) await(t *testing.T, node string, want ...string) {
	t.Helper()
	labtest.Await(t, lab.Patience, fmt.Sprintf("%q to fire", want), func() error {
		fired := p.fired(t, node)
		if slices.ContainsFunc(want, func(name string) bool { return !slices.Contains(fired, name) }) {
			return fmt.Errorf("only %q have", fired)
		}
		t.Logf("%s has raised %q", node, fired)
		return nil
	})
}
