package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
)

// Canary holds the canary's metrics, which exist only while it is on.
type Canary struct {
	runs  *prometheus.CounterVec
	last  *prometheus.GaugeVec
	start prometheus.Histogram
}

func canaryResults() []evidence.CanaryResult {
	return []evidence.CanaryResult{evidence.CanaryPassed, evidence.CanaryFailed, evidence.CanaryUnknown}
}

// NewCanary registers them.
func (m *Metrics) NewCanary() *Canary {
	with := promauto.With(m.registry)
	c := &Canary{
		runs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodeagent_canary_runs_total", Help: "Runs of the canary that have ended, by why they began and how they ended.",
		}, []string{"trigger", "result"}),
		last: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nodeagent_canary_last_result", Help: "1 for the canary's latest result.",
		}, []string{"result"}),
		start: with.NewHistogram(prometheus.HistogramOpts{
			Name: "nodeagent_canary_start_seconds", Help: "From the request for a canary until its status showed it started.",
			Buckets: []float64{1, 2, 5, 10, 20, 45, 90},
		}),
	}
	for _, trigger := range canary.Triggers() {
		for _, result := range canaryResults() {
			c.runs.WithLabelValues(string(trigger), string(result))
		}
	}
	return c
}

// Last records the latest result, which may be an earlier agent's.
func (c *Canary) Last(latest evidence.CanaryResult) {
	for _, result := range canaryResults() {
		c.last.WithLabelValues(string(result)).Set(truth(result == latest))
	}
}

// Ended counts a run.
func (c *Canary) Ended(run evidence.CanaryRun) {
	c.runs.WithLabelValues(run.Trigger, string(run.Result)).Inc()
	if run.Seconds > 0 {
		c.start.Observe(run.Seconds)
	}
}
