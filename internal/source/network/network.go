//go:build linux

// Package network is the source for what the host shows of the pods' network:
// kube-proxy's health, an answer from cluster DNS, and the canary's report.
package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/source"
)

// API is the API server, as far as the test of paths needs it.
type API interface {
	// DNSQuery is the one that a canary of this node has had answered, or zero. It reads from the watch.
	DNSQuery() evidence.Query
	// Endpoint returns the address of the Service that lists the canary with that UID. It is empty until one does.
	Endpoint(ctx context.Context, uid string) (address string, _ error)
}

const (
	// A cluster of 5,000 nodes asks its DNS 330 times a second.
	proxyEvery, dnsEvery = 10 * time.Second, 15 * time.Second
	// The first quickChecks failures are each followed at once.
	quickChecks = 3
)

// A Source fills Evidence.Network. It reads Evidence.Pods.
type Source struct {
	hostRoot string
	api      API
	changed  func()
	// proxyURL fails only for a sync that is overdue, where /healthz also does on a node that is leaving.
	// Before Kubernetes 1.28 it is not found, and only a hang shows. Source: pkg/proxy/healthcheck/proxy_health.go.
	proxyURL string
	client   *http.Client
	// podLogs means that the kubelet's folder for them has been seen.
	podLogs bool
	guard   source.Guard[evidence.Trial]

	mu       sync.Mutex
	state    evidence.Network
	disabled []catalog.Reason
	endpoint endpointTrial
}

// New returns a Source that has yet to run. api is nil where no canary runs, and changed must not block.
func New(options source.Options, api API, changed func()) *Source {
	return &Source{
		hostRoot: cmp.Or(options.HostRoot, "/"), api: api, changed: changed,
		proxyURL: "http://127.0.0.1:10256/livez", client: &http.Client{Transport: &http.Transport{}, CheckRedirect: refuseRedirect},
	}
}

// Any pod on the host's network could listen at kube-proxy's port.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Configure stops the checks of the problems that are disabled.
func (s *Source) Configure(disabled []catalog.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disabled = disabled
}

// Ready is true from the start, since these checks only raise suspicion.
func (s *Source) Ready() bool { return true }

// Run checks kube-proxy and cluster DNS until ctx ends.
func (s *Source) Run(ctx context.Context) {
	var checks sync.WaitGroup
	checks.Go(func() { s.watch(ctx, catalog.ServicesUnreachable, &s.state.Proxy, proxyEvery, s.proxyCheck()) })
	if s.api != nil {
		checks.Go(func() { s.watch(ctx, catalog.ClusterDNSFailing, &s.state.DNS, dnsEvery, s.dnsCheck()) })
	}
	checks.Wait()
	s.client.CloseIdleConnections()
	s.followEndpoint("")
}

// A check says what is wrong, if anything is.
type check func(context.Context) (trouble string)

func (s *Source) watch(ctx context.Context, reason catalog.Reason, streak *evidence.Streak, every time.Duration, check check) {
	for ctx.Err() == nil {
		s.mu.Lock()
		off := slices.Contains(s.disabled, reason)
		s.mu.Unlock()
		trouble := ""
		if !off {
			one, cancel := context.WithTimeout(ctx, reach.Patience)
			trouble = check(one)
			cancel()
		}
		s.mu.Lock()
		streak.Extend(time.Now(), trouble)
		failures := streak.Ticks
		s.mu.Unlock()
		pause := every
		if failures > 0 && failures <= quickChecks {
			pause = time.Second
			s.changed()
		}
		source.Rest(ctx, nil, time.Second, pause)
	}
}

// proxyCheck finds nothing wrong on a node where nothing has ever listened at kube-proxy's port.
func (s *Source) proxyCheck() check {
	listened := false
	return func(ctx context.Context) string {
		status, _, err := s.get(ctx, s.proxyURL, false)
		refused := errors.Is(err, syscall.ECONNREFUSED)
		listened = listened || !refused
		s.mu.Lock()
		s.state.ProxyGone = refused && listened
		s.mu.Unlock()
		switch {
		case refused && listened:
			return "kube-proxy has stopped listening"
		case err != nil && !refused:
			return "kube-proxy does not answer its health check"
		case status == http.StatusServiceUnavailable:
			return "kube-proxy says that its sync is overdue"
		}
		return ""
	}
}

// dnsCheck finds nothing wrong until it has had an answer, since the host may have no way to cluster DNS by design.
func (s *Source) dnsCheck() check {
	var answered evidence.Query
	var err error
	return func(ctx context.Context) string {
		query := s.api.DNSQuery()
		if query.Server == "" {
			return ""
		}
		if err = reach.Any(ctx, err != nil && answered == query, func(ctx context.Context) error { return reach.Resolve(ctx, query) }); err == nil {
			answered = query
		} else if answered == query {
			return fmt.Sprint("cluster DNS at ", err)
		}
		return ""
	}
}

func (s *Source) get(ctx context.Context, url string, once bool) (status int, body string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	request.Close = once
	response, err := s.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, 1024))
	return response.StatusCode, string(content), err
}

// Fill sets e.Network.
func (s *Source) Fill(e *evidence.Evidence) {
	trial := s.trial(e.Pods.All)
	s.mu.Lock()
	defer s.mu.Unlock()
	e.Network, e.Network.Trial = s.state, trial
	e.Network.Testable = s.api != nil && s.hasPodLogs()
}
