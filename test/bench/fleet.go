//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"k8s.io/klog/v2"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/report"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/test/lab"
)

// A meter counts the requests that reach the API server.
type meter struct {
	mu       sync.Mutex
	verbs    map[string]int
	bySecond map[int64]int
}

type meteredTransport struct {
	http.RoundTripper
	meter *meter
}

func (t meteredTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(r)
	if verb := r.Method; err == nil {
		if r.URL.Query().Has("watch") {
			verb = "WATCH"
		}
		t.meter.mu.Lock()
		defer t.meter.mu.Unlock()
		t.meter.verbs[verb]++
		t.meter.bySecond[time.Now().Unix()]++
	}
	return response, err
}

func (m *meter) report(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	peak := 0
	for _, count := range m.bySecond {
		peak = max(peak, count)
	}
	fmt.Printf("%s: %v, at most %d in a second\n", what, m.verbs, peak)
	clear(m.verbs)
	clear(m.bySecond)
}

// fleet runs 500 agents' watches and reporters, each on a connection of its own.
func (b *bench) fleet(ctx context.Context) error {
	const agents = 500
	klog.SetLogger(logr.Discard())
	running, stop := context.WithCancel(ctx)
	var fleet sync.WaitGroup
	defer fleet.Wait()
	defer stop()
	m := &meter{verbs: map[string]int{}, bySecond: map[int64]int{}}
	var well [agents]atomic.Bool
	for i := range agents {
		name := fmt.Sprint("n", i)
		if err := b.AddNode(ctx, name, ""); err != nil {
			return err
		}
		token, err := b.AgentToken(ctx, name)
		if err != nil {
			return err
		}
		config := b.RESTConfig(token)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return meteredTransport{next, m} })
		client, err := kube.NewClient(config, name)
		if err != nil {
			return err
		}
		view := watch.NewView(client, func() {})
		reporter := report.New(client, view, zap.NewNop())
		fleet.Go(func() { view.Run(running) })
		fleet.Go(func() { reporter.Run(running) })
		fleet.Go(func() {
			for ; running.Err() == nil; time.Sleep(time.Second) {
				reporter.Publish([]engine.Verdict{{Condition: catalog.PodCgroupProblem, Status: engine.False, Reason: "Fine"}}, nil, time.Now())
				var e evidence.Evidence
				view.Fill(&e)
				well[i].Store(e.Pods.Known && reporter.Err() == nil)
			}
		})
	}
	allWell := func() error {
		return lab.Await(ctx, 3*time.Minute, "every agent", func() error {
			for i := range well {
				if !well[i].Load() {
					return fmt.Errorf("n%d is not watching and reporting", i)
				}
			}
			return nil
		})
	}
	if err := allWell(); err != nil {
		return err
	}
	m.report("500 agents starting")
	time.Sleep(6 * time.Minute) // One heartbeat, with its jitter.
	m.report("500 agents idle for 6 minutes")
	b.StopAPIServer()
	time.Sleep(20 * time.Second)
	if err := b.StartAPIServer(ctx); err != nil {
		return err
	}
	back := time.Now()
	if err := allWell(); err != nil {
		return err
	}
	took := time.Since(back).Round(time.Second)
	time.Sleep(10 * time.Second) // For any list that follows a watch that had expired.
	m.report(fmt.Sprintf("500 agents back %s after a restart of the API server", took))
	return nil
}
