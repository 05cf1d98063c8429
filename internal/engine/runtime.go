package engine

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// runtimeCrashes is how many deaths in a row make a loop.
const runtimeCrashes = 3

// runtimeDeaths returns systemd's lines about the deaths of the kubelet's runtime, newest first, with a series for each cause.
func (n *node) runtimeDeaths() (deaths []*evidence.Series) {
	for _, line := range n.lines[catalog.RuntimeDied] {
		// Docker runs a containerd.service too. Only systemd can tell which one the kubelet uses.
		if unit, _, _ := strings.Cut(line.Text, ":"); unit == n.Runtime.Unit || !n.Systemd.Answered {
			deaths = append(deaths, line)
		}
	}
	return deaths
}

func (n *node) runtimeDied() (r result) {
	for _, line := range n.runtimeDeaths() {
		if n.ago(line.Time) < recent {
			r.addLine(line)
		}
	}
	return r
}

// runtimeCrashLoop finds a runtime that keeps dying, of one cause or of several.
func (s *search) runtimeCrashLoop() (r result) {
	var all evidence.Series
	for i, line := range s.runtimeDeaths() {
		switch {
		case i == 0:
			all = *line
		case all.First.Sub(line.Time) <= line.RetryGap():
			tries := all.Tries + line.Tries
			all.Merge(*line)
			all.Tries = tries // Merge takes lines that lie among each other for the same tries.
		default:
			continue
		}
		r.addLine(line)
	}
	// A new agent may have read only the last of the deaths.
	if r.Outcome != present || !all.Ongoing(s.Now) || all.Tries < runtimeCrashes && s.previous == nil {
		return result{}
	}
	r.Detail = "the last time, " + all.Cause
	return r
}
