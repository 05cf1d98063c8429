//go:build linux

package agent

import (
	"context"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/metrics"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/internal/source/cgroups"
	"github.com/nodeagent/nodeagent/internal/source/host"
	"github.com/nodeagent/nodeagent/internal/source/log"
	"github.com/nodeagent/nodeagent/internal/source/network"
	"github.com/nodeagent/nodeagent/internal/source/systemd"
)

// sources gathers the evidence of one node.
type sources struct {
	// all is in the order of reading. Cgroups come after the pods and the log, so
	// that a cgroup is seen to be absent after the line that says so.
	all     []source.Source
	systemd *systemd.Source
	log     *log.Source
	network *network.Source
}

// newSources takes a nil view where there is no API server, and a nil api where no canary runs.
func newSources(options source.Options, settings engine.Settings, view *watch.View, api network.API, m *metrics.Metrics, changed func()) *sources {
	options = options.Resolved()
	s := &sources{systemd: systemd.New(options, changed, m.Probe)}
	s.log = log.New(options, settings.Rules, log.Hooks{Changed: changed, Matched: m.Match, NewRun: s.systemd.Wake})
	s.network = network.New(options, api, changed)
	s.network.Configure(settings.Disabled)
	if view != nil {
		s.all = append(s.all, view)
	}
	s.all = append(s.all, s.systemd, s.log, cgroups.New(options, changed), host.New(options), s.network)
	return s
}

func (s *sources) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, one := range s.all {
		running.Go(func() { one.Run(ctx) })
	}
	running.Wait()
}

// ready reports whether each source has had its first answer, good or bad.
func (s *sources) ready() bool {
	for _, one := range s.all {
		if !one.Ready() {
			return false
		}
	}
	return true
}

func (s *sources) configure(settings engine.Settings) {
	s.log.Configure(settings.Rules)
	s.network.Configure(settings.Disabled)
}

func (s *sources) read() evidence.Evidence {
	var e evidence.Evidence
	for _, one := range s.all {
		one.Fill(&e)
	}
	e.Now = time.Now()
	for _, missing := range e.Cgroups.Missing {
		// A pod that has lacked its cgroup for a few seconds is a reason to probe systemd early.
		if missing.Ticks > 1 && e.Now.Sub(missing.Since) > 2*time.Second {
			s.systemd.Suspect()
		}
	}
	return e
}
