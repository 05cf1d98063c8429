package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

func scrape(t *testing.T, m *Metrics) string {
	reply := httptest.NewRecorder()
	m.Handler().ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func serves(t *testing.T, m *Metrics, lines ...string) {
	t.Helper()
	page := scrape(t, m)
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("%s is not in:\n%s", line, page)
		}
	}
}

func TestEveryProblemHasASeriesBeforeItIsFound(t *testing.T) {
	m := New("v1", remedy.Off)
	m.Tick(evidence.Evidence{}, engine.Diagnosis{}, engine.Settings{}, true)
	for _, p := range catalog.Problems() {
		serves(t, m, `nodeagent_problem{reason="`+string(p.Reason)+`",type="`+string(p.Condition)+`"} 0`)
	}
}

func TestAProblemIsCountedEachTimeThatItBegins(t *testing.T) {
	m := New("v1", remedy.Off)
	sick := engine.Diagnosis{
		Findings: []engine.Finding{{Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem}},
		Verdicts: []engine.Verdict{{Condition: catalog.KubeletSyncProblem, Status: engine.True}},
		Waiters:  []engine.Waiter{{Stage: evidence.StageSandbox}, {Stage: evidence.StageSandbox}},
	}
	e := evidence.Evidence{Log: evidence.Log{Dropped: 7, Unreadable: &evidence.Unreadable{}}}
	for _, d := range []engine.Diagnosis{sick, sick, {}, sick} {
		m.Tick(e, d, engine.Settings{}, true)
	}
	serves(t, m, `problem_counter{reason="SandboxFailing"} 2`, `problem_gauge{reason="SandboxFailing",type="KubeletSyncProblem"} 1`,
		`nodeagent_condition{status="True",type="KubeletSyncProblem"} 1`, `nodeagent_condition{status="False",type="KubeletSyncProblem"} 0`,
		`nodeagent_pods_waiting{stage="sandbox"} 2`, `nodeagent_pods_waiting{stage="image"} 0`,
		`nodeagent_source_up{source="log"} 0`, `nodeagent_journal_dropped_lines_total 7`)
}

func TestARulesSeriesGoWithIt(t *testing.T) {
	m := New("v1", remedy.Off)
	settings := engine.Settings{Rules: []logmatch.Rule{{Reason: "DiskStalled", Condition: "DiskProblem"}}}
	m.Tick(evidence.Evidence{}, engine.Diagnosis{Verdicts: []engine.Verdict{{Condition: "DiskProblem", Status: engine.False}}}, settings, true)
	serves(t, m, `nodeagent_problem{reason="DiskStalled",type="DiskProblem"} 0`)
	if m.Tick(evidence.Evidence{}, engine.Diagnosis{}, engine.Settings{}, true); strings.Contains(scrape(t, m), "DiskProblem") {
		t.Error("its series stay")
	}
}

func TestTheManualNamesEveryMetric(t *testing.T) {
	m := New("v1", remedy.On)
	m.Tick(evidence.Evidence{}, engine.Diagnosis{Verdicts: []engine.Verdict{{}}}, engine.Settings{}, true)
	m.Probe(systemd.Report{SliceDelegate: systemd.Answer{Support: systemd.Supported}})
	m.Match(evidence.Match{})
	remedies := m.NewRemedies(remedy.On, remedy.On)
	for _, name := range []string{canary.Name, quarantine.Name, restart.Name} {
		remedies.Status(remedy.Status{Remedy: name, Hold: remedy.Paused, Since: time.Now()})
	}
	manual, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`# TYPE ((?:nodeagent|problem)_\w+)`).FindAllStringSubmatch(scrape(t, m), -1) {
		if !strings.Contains(string(manual), "`"+name[1]) {
			t.Errorf("docs/metrics.md lacks %s", name[1])
		}
	}
}

func TestOnlyThePresentHoldAndTaintHaveASeries(t *testing.T) {
	m := New("v1", remedy.On)
	remedies := m.NewRemedies(remedy.Off, remedy.On)
	remedies.Status(remedy.Status{Remedy: quarantine.Name, Hold: quarantine.CapReached})
	remedies.Count(remedy.Event{Step: quarantine.StepTainted})
	remedies.Status(remedy.Status{Remedy: quarantine.Name, Hold: remedy.Paused, Reason: catalog.SandboxFailing, Since: time.Unix(7, 0)})
	serves(t, m, `nodeagent_quarantine_held{hold="Paused"} 1`, `nodeagent_quarantined{reason="SandboxFailing"} 1`,
		`nodeagent_quarantine_timestamp_seconds 7`, `nodeagent_quarantine_steps_total{step="Quarantined"} 1`)
	remedies.Status(remedy.Status{Remedy: quarantine.Name})
	if left := regexp.MustCompile(`nodeagent_(quarantine_held|quarantined|canary).*`).FindAllString(scrape(t, m), -1); len(left) > 0 {
		t.Errorf("it still serves %q", left)
	}
}

func TestSharedFindingsHaveASeries(t *testing.T) {
	m := New("v1", remedy.Off)
	for _, shared := range []bool{false, true, false} {
		finding := engine.Finding{Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem, Shared: shared}
		m.Tick(evidence.Evidence{}, engine.Diagnosis{Findings: []engine.Finding{finding}}, engine.Settings{}, true)
		if page := scrape(t, m); strings.Contains(page, `nodeagent_problem_shared{reason="SandboxFailing",type="KubeletSyncProblem"} 1`) != shared {
			t.Errorf("with shared=%v it serves:\n%s", shared, page)
		}
	}
}
