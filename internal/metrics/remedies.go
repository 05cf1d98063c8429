package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// Remedies holds the remedies' metrics. It is safe for concurrent use, with one caller for each remedy.
type Remedies struct {
	// steps holds the counter of each event's reason.
	steps map[remedy.Step]prometheus.Counter

	restarts, canaryRuns            *prometheus.CounterVec
	repairHeld, taintHeld, tainted  oneOf
	canaryLast                      *prometheus.GaugeVec
	cureTime, slotSince, taintSince prometheus.Gauge
	canaryStart                     prometheus.Histogram
}

func canaryResults() []evidence.CanaryResult {
	return []evidence.CanaryResult{evidence.CanaryPassed, evidence.CanaryFailed, evidence.CanaryUnknown}
}

// NewRemedies registers them. Those of the canary and of quarantine exist only if that remedy is not off.
func (m *Metrics) NewRemedies(canaryMode, quarantineMode remedy.Mode) *Remedies {
	r := &Remedies{steps: map[remedy.Step]prometheus.Counter{}}
	countSteps := func(name, help string, steps ...remedy.Step) {
		counters := m.counters(name, help, "step")
		for _, step := range steps {
			r.steps[step] = counters.WithLabelValues(string(step))
		}
	}
	outcomes := []remedy.Step{restart.StepStarted, restart.StepCured, restart.StepUnproven, restart.StepIneffective, restart.StepFailed}
	countSteps("nodeagent_repair_steps_total", "Steps of repairs, named as their events are.", append(outcomes, restart.StepHeld, restart.StepDryRun)...)
	r.restarts = m.counters("nodeagent_repair_restarts_total", "Restarts that were begun, and how they ended.", "action", "step")
	r.repairHeld.gauges = m.gauges("nodeagent_repair_held", "1 for the reason that a repair is held now.", "hold")
	r.cureTime = m.gauge("nodeagent_repair_cure_seconds", "How long after the last curing restart the pods started.")
	r.slotSince = m.gauge("nodeagent_repair_slot_timestamp_seconds", "When this node marked the repair slot that it holds, or 0.")
	for _, action := range restart.Actions() {
		for _, step := range outcomes {
			r.restarts.WithLabelValues(string(action), string(step))
		}
	}
	if quarantineMode != remedy.Off {
		countSteps("nodeagent_quarantine_steps_total", "Steps of quarantines, named as their events are.", quarantine.Steps()...)
		r.tainted.gauges = m.gauges("nodeagent_quarantined", "1 for the reason that the node has the agent's taint now.", "reason")
		r.taintHeld.gauges = m.gauges("nodeagent_quarantine_held", "1 for what stands in the way of a taint, a move or a release now.", "hold")
		r.taintSince = m.gauge("nodeagent_quarantine_timestamp_seconds", "When the node got the taint that it has, or 0.")
	}
	if canaryMode == remedy.On {
		r.canaryRuns = m.counters("nodeagent_canary_runs_total", "Runs of the canary that have ended, by why they began and how they ended.", "trigger", "result")
		r.canaryLast = m.gauges("nodeagent_canary_last_result", "1 for the canary's latest result.", "result")
		r.canaryStart = m.with.NewHistogram(prometheus.HistogramOpts{
			Name: "nodeagent_canary_start_seconds", Help: "From the request for a canary until its status showed it started.",
			Buckets: []float64{1, 2, 5, 10, 20, 45, 90},
		})
		for _, trigger := range canary.Triggers() {
			for _, result := range canaryResults() {
				r.canaryRuns.WithLabelValues(string(trigger), string(result))
			}
		}
	}
	return r
}

// Count records an event.
func (r *Remedies) Count(e remedy.Event) {
	if counter := r.steps[e.Step]; counter != nil {
		counter.Inc()
	}
	if e.Action != "" && e.Step != restart.StepHeld && e.Step != restart.StepDryRun {
		r.restarts.WithLabelValues(string(e.Action), string(e.Step)).Inc()
	}
	if e.Step == restart.StepCured {
		r.cureTime.Set(e.Took.Seconds())
	}
	if e.RunEnded {
		r.canaryRuns.WithLabelValues(e.Run.Trigger, string(e.Run.Result)).Inc()
	}
	if e.Run.Seconds > 0 {
		r.canaryStart.Observe(e.Run.Seconds)
	}
}

// Status records how a remedy stands.
func (r *Remedies) Status(s remedy.Status) {
	since := float64(max(0, s.Since.Unix()))
	switch s.Remedy {
	case restart.Name:
		r.repairHeld.set(string(s.Hold), s.Hold != "")
		r.slotSince.Set(since)
	case quarantine.Name:
		// A person can put any value in the taint, so the label is the catalogue's, or empty.
		problem, _ := catalog.Lookup(s.Reason)
		r.tainted.set(string(problem.Reason), !s.Since.IsZero())
		r.taintHeld.set(string(s.Hold), s.Hold != "")
		r.taintSince.Set(since)
	case canary.Name:
		for _, result := range canaryResults() {
			r.canaryLast.WithLabelValues(string(result)).Set(truth(result == s.Result))
		}
	}
}

// A oneOf is a gauge that is 1 for at most one label, and has no series for the others.
type oneOf struct {
	gauges *prometheus.GaugeVec
	label  string
}

// set adds the new series before it deletes the old, so that a scrape never misses both.
func (o *oneOf) set(label string, present bool) {
	if present {
		o.gauges.WithLabelValues(label).Set(1)
	}
	if !present || label != o.label {
		o.gauges.DeleteLabelValues(o.label)
	}
	o.label = label
}
