//go:build linux

package lab

import (
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// A Proxy stands before the API server, and counts what passes. It can throttle
// one client, which the server's own flow control will not do to a lone request.
type Proxy struct {
	Kubeconfig string
	Throttle   atomic.Bool

	mu       sync.Mutex
	requests map[string]int
}

// StartProxy starts a Proxy whose clients act with a token.
func (c *Cluster) StartProxy(ctx context.Context, token string) (*Proxy, error) {
	transport, err := rest.TransportFor(c.RESTConfig(token))
	if err != nil {
		return nil, err
	}
	target, _ := url.Parse(APIServerURL)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, forward.FlushInterval, forward.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	p := &Proxy{Kubeconfig: filepath.Join(c.dir, "proxy.conf"), requests: map[string]int{}}
	address, err := c.lab.Serve(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verb := r.Method
		if r.URL.Query().Has("watch") {
			verb = "WATCH"
		}
		p.mu.Lock()
		p.requests[verb]++
		p.mu.Unlock()
		if p.Throttle.Load() {
			http.Error(w, "Too many requests", http.StatusTooManyRequests)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	if err != nil {
		return nil, err
	}
	return p, os.WriteFile(p.Kubeconfig, []byte(c.kubeconfig(address, "")), 0o600)
}

// Requests returns the counts by verb since the last call.
func (p *Proxy) Requests() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer clear(p.requests)
	return maps.Clone(p.requests)
}
