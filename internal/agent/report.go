//go:build linux

package agent

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/diagnose"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// report shows a look on the node, in the log and in the metrics.
func (a *Agent) report(e evidence.Evidence, d diagnose.Diagnosis) {
	a.reporter.Publish(d.Verdicts, a.state.Records(), e.Now)
	for _, event := range a.notices.due(e.Now, d.Findings) {
		a.Log.Warn(event.Message, zap.String("reason", event.Reason))
		a.reporter.Emit(event)
	}
	if a.lastLook.Swap(max(1, int64(time.Since(a.began)))) == 0 {
		a.Log.Info("watching the node", zap.String("cgroups", e.Cgroups.Layout), zap.String("systemd", e.Systemd.Version),
			zap.String("delegateOnSlices", e.Systemd.SliceDelegate), zap.String("kubeletUnit", e.Kubelet.Unit))
	}
	for _, v := range d.Verdicts {
		unchanged := slices.ContainsFunc(a.verdicts, func(last diagnose.Verdict) bool {
			return last.Condition == v.Condition && last.Status == v.Status && last.Reason == v.Reason
		})
		if !unchanged {
			a.logVerdict(v, d.Findings)
		}
	}
	a.verdicts = d.Verdicts
	a.metrics.Look(e, d, a.Config.Diagnosis, a.reporter.Err() == nil)
}

func (a *Agent) logVerdict(v diagnose.Verdict, findings []diagnose.Finding) {
	level := zap.WarnLevel
	fields := []zap.Field{
		zap.String("condition", string(v.Condition)), zap.String("status", string(v.Status)), zap.String("reason", string(v.Reason)),
	}
	switch v.Status {
	case diagnose.False:
		level = zap.InfoLevel
	case diagnose.True:
		at := slices.IndexFunc(findings, func(f diagnose.Finding) bool { return f.Condition == v.Condition })
		fields = append(fields, zap.Strings("evidence", findings[at].Evidence))
	}
	a.Log.Log(level, v.Message, fields...)
}
