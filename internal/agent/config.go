//go:build linux

package agent

import (
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/kube"
)

// reload reads the config again. Reading is surer than watching, since a
// ConfigMap changes by a swap of links.
func (a *Agent) reload() {
	if a.ConfigPath == "" {
		return
	}
	next, err := a.Config.Reload(a.ConfigPath)
	a.metrics.Config(err == nil)
	if err != nil {
		a.refuseConfig(err)
		return
	}
	a.refusal = ""
	if next.Digest != a.Config.Digest {
		a.Config = next
		a.sources.configure(next.Diagnosis)
		a.Log.Info("the config is reloaded")
	}
}

// refuseConfig reports each mistake once.
func (a *Agent) refuseConfig(err error) {
	if err.Error() == a.refusal {
		return
	}
	a.refusal = err.Error()
	a.Log.Error("the config is refused, and the last good one stays", zap.Error(err))
	a.reporter.Emit(kube.Event{Warning: true, Reason: "ConfigRefused", Message: "The last good config stays: " + a.refusal, Time: time.Now()})
}
