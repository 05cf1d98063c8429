//go:build linux

package network

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/source"
)

func TestKubeProxyIsSuspectOnlyWhereItHasListened(t *testing.T) {
	var status atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status.Load() == 0 {
			<-r.Context().Done()
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(status.Load()))
	}))
	s := New(source.Options{}, nil, func() {})
	s.proxyURL = server.URL
	check := s.proxyCheck()
	for code, want := range map[int32]string{200: "", 404: "", 302: "", 503: "overdue", 0: "does not answer"} {
		status.Store(code)
		ctx, cancel := context.WithTimeout(t.Context(), reach.Patience)
		if got := check(ctx); !strings.Contains(got, want) || want == "" && got != "" || s.state.ProxyGone {
			t.Errorf("for %d it says %q", code, got)
		}
		cancel()
	}
	server.Close()
	s.client.CloseIdleConnections()
	if got := check(t.Context()); got == "" || !s.state.ProxyGone {
		t.Errorf("one that has gone gives %q", got)
	}
	if got := s.proxyCheck()(t.Context()); got != "" {
		t.Errorf("a node that never had one gives %q", got)
	}
}

// listsAt is an API server whose Service has that address, and lists every canary.
type listsAt string

func (listsAt) DNSQuery() evidence.Query                           { return evidence.Query{} }
func (l listsAt) Endpoint(context.Context, string) (string, error) { return string(l), nil }

func TestTheTrialIsTheCanarysLastWholeReportAndTheAgentsCalls(t *testing.T) {
	var answer atomic.Value
	answer.Store("another pod, which has an old endpoint's address")
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer.Load().(string)) }))
	defer service.Close()
	root := t.TempDir()
	s := New(source.Options{HostRoot: root}, listsAt(service.Listener.Addr().String()), func() {})
	defer s.followEndpoint("")
	pod := evidence.Pod{Namespace: evidence.CanaryNamespace, Name: "n", UID: "u", Phase: "Running", Running: true, Paths: evidence.AllPaths}
	read := func() evidence.Network {
		e := evidence.Evidence{Pods: evidence.Pods{All: []evidence.Pod{pod}}}
		s.Fill(&e)
		return e.Network
	}
	if got := read(); got.Testable || got.Trial.UID != "" {
		t.Errorf("with no logs it has %+v", got)
	}

	const stamp = "2030-01-01T00:00:00Z stdout "
	log := stamp + "F the canary has started\n" + strings.Repeat(stamp+`F {"tries":{"dns":{"failures":1}}}`+"\n", 500) +
		stamp + `F {"tries":{"dns":{"failures":2},"http":{"passed":true}}}` + "\n" + stamp + `F {"tries":{"dns":{"fai`
	folder := filepath.Join(source.PodLogs(root, pod), "canary")
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(folder, "0.log"), []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := read(); !got.Testable || got.Trial.UID != "u" || got.Trial.Tries[evidence.PathDNS].Failures != 2 || !got.Trial.Tries[evidence.PathHTTP].Passed {
		t.Errorf("got %+v", got)
	}
	await := func(want string, holds func(evidence.Try) bool) {
		for deadline := time.Now().Add(time.Minute); !holds(read().Trial.Tries[evidence.PathEndpoint]); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the endpoint never %s: %+v", want, read().Trial)
			}
		}
	}
	await("failed", func(try evidence.Try) bool { return strings.Contains(try.Error, "something else answers") })
	answer.Store(reach.Greeting)
	await("passed", func(try evidence.Try) bool { return try.Passed })
}
