package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// Quarantine holds the metrics that only an agent with quarantine has.
type Quarantine struct {
	tainted, held *prometheus.GaugeVec
	since         prometheus.Gauge
	steps         *prometheus.CounterVec
	// These are the labels now shown.
	reason catalog.Reason
	hold   remedy.HoldCode
}

// NewQuarantine registers them.
func (m *Metrics) NewQuarantine() *Quarantine {
	with := promauto.With(m.registry)
	q := &Quarantine{
		tainted: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nodeagent_quarantined", Help: "1 for the reason that the node has the agent's taint now.",
		}, []string{"reason"}),
		held: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nodeagent_quarantine_held", Help: "1 for what stands in the way of a taint, a move or a release now.",
		}, []string{"hold"}),
		since: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodeagent_quarantine_timestamp_seconds", Help: "When the node got the taint that it has, or 0.",
		}),
		steps: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodeagent_quarantine_steps_total", Help: "Steps in the stories of quarantines, named as their events are.",
		}, []string{"step"}),
	}
	for _, step := range quarantine.Steps() {
		q.steps.WithLabelValues(string(step))
	}
	return q
}

// Record shows a plan. It has one caller.
func (q *Quarantine) Record(p quarantine.Plan) {
	for _, news := range p.News {
		q.steps.WithLabelValues(string(news.Step)).Inc()
	}
	var reason catalog.Reason
	var since int64
	if p.State.Phase == quarantine.Tainted {
		// A person can put any value in the taint, so the label is the catalogue's, or empty.
		problem, _ := catalog.Lookup(p.State.Reason)
		reason, since = problem.Reason, p.State.Since.Unix()
		q.tainted.WithLabelValues(string(reason)).Set(1)
	}
	if since == 0 || reason != q.reason {
		q.tainted.DeleteLabelValues(string(q.reason))
	}
	if p.Hold != "" {
		q.held.WithLabelValues(string(p.Hold)).Set(1)
	}
	if p.Hold != q.hold {
		q.held.DeleteLabelValues(string(q.hold))
	}
	q.since.Set(float64(since))
	q.reason, q.hold = reason, p.Hold
}
