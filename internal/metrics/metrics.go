// Package metrics holds the agent's Prometheus metrics. Every label's values
// come from the catalogue or the config, and none from a log or a pod.
package metrics

import (
	"maps"
	"net/http"
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// Metrics are safe for concurrent use, but for Tick and Match, which have one caller each.
type Metrics struct {
	registry *prometheus.Registry
	with     promauto.Factory

	conditions, problems, detectorGauge        *prometheus.GaugeVec
	delegate, podCgroups, sources, systemdLoad *prometheus.GaugeVec
	modes, testAlert                           *prometheus.GaugeVec
	waiting, shared                            *prometheus.GaugeVec
	detectorCounter, probes, matches           *prometheus.CounterVec
	probeLatency                               *prometheus.HistogramVec
	active, lastTick, lag, configOK            prometheus.Gauge
	dropped                                    prometheus.Counter

	droppedBefore    int
	catalogue, shown map[problem]bool
	shownShared      map[problem]bool
	// matched spares each line of a flood the search by labels.
	matched map[matchKind]prometheus.Counter
}

type matchKind struct {
	reason evidence.Reason
	scope  evidence.Scope
}

type problem struct {
	condition catalog.Condition
	reason    catalog.Reason
}

// New registers every metric but the remedies'.
func New(version string, mode remedy.Mode) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), matched: map[matchKind]prometheus.Counter{}}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.with = promauto.With(m.registry)
	m.with.NewGaugeFunc(prometheus.GaugeOpts{Name: "go_goroutines", Help: "Number of goroutines that currently exist."},
		func() float64 { return float64(runtime.NumGoroutine()) })
	m.gauges("nodeagent_info", "The agent's version and its repair mode.", "version", "repair").WithLabelValues(version, string(mode)).Set(1)
	m.active = m.gauge("nodeagent_active", "1 for the agent that holds the node's lock, 0 for one that stands by.")
	m.lastTick = m.gauge("nodeagent_last_look_timestamp_seconds", "When the node was last judged.")
	m.configOK = m.gauge("nodeagent_config_ok", "0 while the config file is refused and the last good one is in use.")
	m.conditions = m.gauges("nodeagent_condition", "1 for the status that a condition has.", "type", "status")
	m.problems = m.gauges("nodeagent_problem", "1 while a problem is found. The type is empty for one that gives only an event.", "type", "reason")
	m.shared = m.gauges("nodeagent_problem_shared", "1 while a problem is found whose test fails on other nodes too.", "type", "reason")
	m.sources = m.gauges("nodeagent_source_up", "1 while a source of evidence can be read.", "source")
	m.modes = m.gauges("nodeagent_action_mode", "1 for the mode that an action has on this node, given the install and the node's pool.", "action", "mode", "pool")
	m.testAlert = m.gauges("nodeagent_test_alert_timestamp_seconds", "When 'nodeagent selftest --alert' last asked this agent for an alert.", "severity")
	m.probes = m.counters("nodeagent_probes_total", "Questions put to systemd, by their answer.", "question", "result")
	m.probeLatency = m.with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "nodeagent_probe_duration_seconds", Help: "How long systemd took to answer.", Buckets: []float64{.005, .025, .1, .5, 2.5},
	}, []string{"question"})
	m.delegate = m.gauges("nodeagent_delegate_supported", "1 if systemd takes Delegate= on a kind of unit. 0 for a slice is healthy.", "unit_type")
	m.systemdLoad = m.gauges("nodeagent_systemd_objects", "systemd's loaded units and its jobs.", "kind")
	m.podCgroups = m.gauges("nodeagent_pod_cgroups", "Pod cgroups that are expected, that are missing, and that have no pod.", "state")
	m.waiting = m.gauges("nodeagent_pods_waiting", "Pods that wait for the node at a stage, with nothing in their specs to explain it.", "stage")
	m.matches = m.counters("nodeagent_kubelet_errors_total", "Recognised lines of the kubelet's log.", "reason", "scope")
	m.lag = m.gauge("nodeagent_journal_lag_seconds", "How long the last line waited in the journal before it was read.")
	m.dropped = m.counters("nodeagent_journal_dropped_lines_total", "Lines of the kubelet's that journald's rate limit threw away.").WithLabelValues()
	m.detectorGauge = m.gauges("problem_gauge", "As node-problem-detector's: 1 while a condition is True for a reason.", "type", "reason")
	m.detectorCounter = m.counters("problem_counter", "As node-problem-detector's: how often a problem has begun.", "reason")
	m.catalogue = map[problem]bool{}
	for _, known := range catalog.Problems() {
		m.catalogue[problem{known.Condition, known.Reason}] = false
	}
	m.configOK.Set(1)
	return m
}

func (m *Metrics) gauges(name, help string, labels ...string) *prometheus.GaugeVec {
	return m.with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func (m *Metrics) gauge(name, help string) prometheus.Gauge {
	return m.gauges(name, help).WithLabelValues()
}

func (m *Metrics) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return m.with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

// Handler serves the metrics. Compression would cost more memory than the agent's data.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4})
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Activate records that this agent has the node's lock.
func (m *Metrics) Activate() { m.active.Set(1) }

// Config records whether the config file was accepted.
func (m *Metrics) Config(ok bool) { m.configOK.Set(truth(ok)) }

// History records whether the history could be written.
func (m *Metrics) History(up bool) { m.sources.WithLabelValues("history").Set(truth(up)) }

// Modes records those of the actions.
func (m *Metrics) Modes(pool string, modes remedy.Modes) {
	m.modes.Reset()
	for action, mode := range map[string]remedy.Mode{
		"quarantine": modes.Quarantine, "movePods": modes.MovePods, "repair": modes.Repair, "handOver": modes.HandOver,
	} {
		m.modes.WithLabelValues(action, string(mode), pool).Set(1)
	}
}

// TestAlert records a request for the test alert.
func (m *Metrics) TestAlert(severity string) {
	m.testAlert.Reset()
	m.testAlert.WithLabelValues(severity).SetToCurrentTime()
}

// Tick records one judgement of the node.
func (m *Metrics) Tick(e evidence.Evidence, d engine.Diagnosis, s engine.Settings, reporting bool) {
	m.problemsNow(d, s)
	for _, verdict := range d.Verdicts {
		for _, status := range []engine.Status{engine.True, engine.False, engine.Unknown} {
			m.conditions.WithLabelValues(string(verdict.Condition), string(status)).Set(truth(verdict.Status == status))
		}
	}
	for source, up := range map[string]bool{
		"systemd": e.Systemd.Unreadable == nil && e.Systemd.Silent.Ticks == 0,
		"cgroups": e.Cgroups.Unreadable == nil, "log": e.Log.Unreadable == nil,
		"pods": e.Pods.Known, "host": e.Host.Unreadable == nil, "reporting": reporting,
	} {
		m.sources.WithLabelValues(source).Set(truth(up))
	}
	m.systemdLoad.WithLabelValues("units").Set(float64(e.Systemd.Units))
	m.systemdLoad.WithLabelValues("jobs").Set(float64(e.Systemd.Jobs))
	m.podCgroups.WithLabelValues("expected").Set(float64(e.Cgroups.Expected))
	m.podCgroups.WithLabelValues("missing").Set(float64(len(e.Cgroups.Missing)))
	m.podCgroups.WithLabelValues("orphaned").Set(float64(len(e.Cgroups.Orphans)))
	for _, stage := range evidence.WaitingStages() {
		count := 0
		for _, waiter := range d.Waiters {
			if waiter.Stage == stage {
				count++
			}
		}
		m.waiting.WithLabelValues(stage.String()).Set(float64(count))
	}
	m.dropped.Add(float64(max(0, e.Log.Dropped-m.droppedBefore)))
	m.droppedBefore = e.Log.Dropped
	m.lag.Set(e.Log.Lag.Seconds())
	m.lastTick.Set(float64(e.Now.UnixMilli()) / 1000)
}

func (m *Metrics) problemsNow(d engine.Diagnosis, s engine.Settings) {
	now := maps.Clone(m.catalogue)
	for _, rule := range s.Rules {
		now[problem{rule.Condition, rule.Reason}] = false
	}
	shared := map[problem]bool{}
	for _, finding := range d.Findings {
		p := problem{finding.Condition, finding.Reason}
		if now[p] = true; finding.Shared {
			shared[p] = true
		}
	}
	m.sharedNow(shared)
	for p, found := range now {
		if before, known := m.shown[p]; known && before == found {
			continue
		}
		m.problems.WithLabelValues(string(p.condition), string(p.reason)).Set(truth(found))
		m.detectorCounter.WithLabelValues(string(p.reason)).Add(truth(found))
		if p.condition != "" {
			m.detectorGauge.WithLabelValues(string(p.condition), string(p.reason)).Set(truth(found))
		}
	}
	for p := range m.shown {
		if _, kept := now[p]; kept {
			continue
		}
		m.problems.DeleteLabelValues(string(p.condition), string(p.reason))
		m.detectorGauge.DeleteLabelValues(string(p.condition), string(p.reason))
		if !slices.ContainsFunc(d.Verdicts, func(v engine.Verdict) bool { return v.Condition == p.condition }) {
			m.conditions.DeletePartialMatch(prometheus.Labels{"type": string(p.condition)})
		}
	}
	m.shown = now
}

// sharedNow keeps a series only for each problem that is shared.
func (m *Metrics) sharedNow(shared map[problem]bool) {
	for p := range m.shownShared {
		if !shared[p] {
			m.shared.DeleteLabelValues(string(p.condition), string(p.reason))
		}
	}
	for p := range shared {
		m.shared.WithLabelValues(string(p.condition), string(p.reason)).Set(1)
	}
	m.shownShared = shared
}

// Probe records systemd's answers.
func (m *Metrics) Probe(report systemd.Report) {
	answers := map[string]systemd.Answer{"slice": report.Slice, "slice_delegate": report.SliceDelegate, "scope_delegate": report.ScopeDelegate}
	for question, answer := range answers {
		m.probes.WithLabelValues(question, string(answer.Support)).Inc()
		m.probeLatency.WithLabelValues(question).Observe(answer.Latency.Seconds())
	}
	for kind, answer := range map[string]systemd.Answer{"slice": report.SliceDelegate, "scope": report.ScopeDelegate} {
		if answer.Support == systemd.Inconclusive {
			m.delegate.DeleteLabelValues(kind)
		} else {
			m.delegate.WithLabelValues(kind).Set(truth(answer.Support == systemd.Supported))
		}
	}
}

// Match counts a recognised line.
func (m *Metrics) Match(s evidence.Match) {
	kind := matchKind{s.Reason, s.Scope}
	counter := m.matched[kind]
	if counter == nil {
		counter = m.matches.WithLabelValues(string(s.Reason), string(s.Scope))
		m.matched[kind] = counter
	}
	counter.Inc()
}
