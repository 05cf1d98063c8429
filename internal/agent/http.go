//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// stuckAfter is how long the loop may go without a look and still be alive.
const stuckAfter = 2 * time.Minute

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

// alive is about the loop alone: restarting the agent mends no source.
func (a *Agent) alive() error {
	if last := time.Duration(a.lastLook.Load()); last != 0 && time.Since(a.began)-last > stuckAfter {
		return errors.New("the loop is stuck")
	}
	return nil
}

// ready stops a rollout whose agents cannot report.
func (a *Agent) ready() error {
	if !a.standby.Load() && (a.lastLook.Load() == 0 || a.reporter.Err() != nil) {
		return errors.New("the node does not show the agent's verdicts yet: see the agent's log")
	}
	return a.alive()
}
