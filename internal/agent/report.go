//go:build linux

package agent

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// report shows a tick on the node, in the log and in the metrics.
func (a *Agent) report(e evidence.Evidence, d engine.Diagnosis) {
	if handOver := a.handOver.Load(); handOver != nil {
		d.Verdicts = append(slices.Clip(d.Verdicts), *handOver)
	}
	a.reporter.Publish(d.Verdicts, a.state.Records(), e.Now)
	for _, event := range a.notices.due(e.Now, d.Findings) {
		a.Log.Warn(event.Message, zap.String("reason", event.Reason))
		a.reporter.Emit(event)
	}
	if a.lastTick.Swap(max(1, int64(time.Since(a.began)))) == 0 {
		a.Log.Info("watching the node", zap.String("cgroups", e.Cgroups.Layout), zap.String("systemd", e.Systemd.Version),
			zap.String("delegateOnSlices", e.Systemd.SliceDelegate), zap.String("kubeletUnit", e.Kubelet.Unit))
	}
	for _, v := range d.Verdicts {
		unchanged := slices.ContainsFunc(a.verdicts, func(last engine.Verdict) bool {
			return last.Condition == v.Condition && last.Status == v.Status && last.Reason == v.Reason
		})
		if !unchanged {
			a.logVerdict(v, d.Findings)
		}
	}
	a.verdicts = d.Verdicts
	a.metrics.Tick(e, d, a.Config.Diagnosis, a.reporter.Err() == nil)
}

func (a *Agent) logVerdict(v engine.Verdict, findings []engine.Finding) {
	level := zap.WarnLevel
	fields := []zap.Field{
		zap.String("condition", string(v.Condition)), zap.String("status", string(v.Status)), zap.String("reason", string(v.Reason)),
	}
	switch v.Status {
	case engine.False:
		level = zap.InfoLevel
	case engine.True:
		if at := slices.IndexFunc(findings, func(f engine.Finding) bool { return f.Condition == v.Condition }); at >= 0 {
			fields = append(fields, zap.Strings("evidence", findings[at].Evidence))
		}
	}
	a.Log.Log(level, v.Message, fields...)
}
