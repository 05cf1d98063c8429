//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// stuckAfter is how long the loop may go without a tick and still be alive.
const stuckAfter = 2 * time.Minute

// maxClients is far more than the kubelet's probes and some Prometheuses need.
const maxClients = 32

// NewServer returns a server whose memory its clients cannot decide.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ConnState: (&clients{}).track, MaxHeaderBytes: 16 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
}

// clients makes room for a new connection by closing the one that has been quiet
// for longest. To make the new one wait would fail the kubelet's liveness probe.
type clients struct {
	mu sync.Mutex
	// open has the one whose state changed last at its end.
	open []net.Conn
}

func (c *clients) track(conn net.Conn, state http.ConnState) {
	if quietest := c.note(conn, state); quietest != nil {
		_ = quietest.Close()
	}
}

func (c *clients) note(conn net.Conn, state http.ConnState) (toClose net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.Index(c.open, conn)
	if at >= 0 {
		c.open = slices.Delete(c.open, at, at+1)
	}
	if state == http.StateNew || at >= 0 && state != http.StateClosed {
		c.open = append(c.open, conn)
	}
	if len(c.open) > maxClients {
		toClose, c.open = c.open[0], c.open[1:]
	}
	return toClose
}

// Handler serves /healthz, /readyz and /metrics. None gives text from a log.
func (a *Agent) Handler() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", a.metrics.Handler())
	mux.Handle("GET /healthz", answer(a.alive))
	mux.Handle("GET /readyz", answer(a.ready))
	return mux
}

func answer(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

// alive is about the loop alone: restarting the agent fixes no source.
func (a *Agent) alive() error {
	if last := time.Duration(a.lastTick.Load()); last != 0 && time.Since(a.began)-last > stuckAfter {
		return errors.New("the loop is stuck")
	}
	return nil
}

// ready stops a rollout whose agents cannot report.
func (a *Agent) ready() error {
	if !a.standby.Load() && (a.lastTick.Load() == 0 || a.reporter.Err() != nil) {
		return errors.New("the node does not show the agent's verdicts yet: see the agent's log")
	}
	return a.alive()
}
