package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// kubeletDiesOfIt finds a problem that ends the kubelet. One death may be a race that the
// next start wins, so it takes two, or a kubelet that stays down.
func (s *search) kubeletDiesOfIt() result {
	last := s.fatalLine()
	switch {
	case last == nil || last.Reason != s.problem.Reason:
		return result{}
	case s.Kubelet.State != "failed" && s.recentStarts() < 3:
		return result{Outcome: suspected}
	}
	return result{Outcome: present, Detail: last.Cause, Evidence: []string{quote(*last)}, AtStart: true}
}

// fatalLine returns the line that ended the kubelet's latest run, or the run
// before one that has yet to settle.
func (n *node) fatalLine() *evidence.Match {
	last := n.Log.Fatal
	if last == nil {
		return nil
	}
	startedSince := n.Kubelet.Started.After(last.Time) || slices.ContainsFunc(n.Log.Starts, last.Time.Before)
	stillDown := !startedSince && (n.Kubelet.State == "failed" || n.Kubelet.State == "activating")
	// systemd's RestartSec is up to 25 s on the usual distributions.
	justNow := n.kubeletUnsettled() && n.ago(last.Time) < settled+25*time.Second
	if stillDown || justNow {
		return last
	}
	return nil
}

func (n *node) recentStarts() (count int) {
	for _, start := range n.Log.Starts {
		if n.ago(start) < crashWindow {
			count++
		}
	}
	return count
}

// kubeletCrashLoop finds a kubelet that systemd keeps starting again.
func (s *search) kubeletCrashLoop() result {
	switch {
	case !s.Usable(evidence.LogSource):
		return result{}
	case s.LogOnly():
		return s.savedCrashLoop()
	}
	return s.liveCrashLoop()
}

func (n *node) liveCrashLoop() result {
	crashes := n.recentStarts() - 1
	died := n.Log.Fatal != nil && n.ago(n.Log.Fatal.Time) < crashWindow
	// systemd's count starts again when a person restarts the unit. Before
	// version 235 there is no count, and the line that ended the kubelet stands in.
	if n.Kubelet.Restarts > 0 || !died {
		crashes = min(crashes, n.Kubelet.Restarts)
	}
	gaveUp := n.Kubelet.State == "failed" && crashes > 0
	switch {
	case !n.kubeletUnsettled() || n.Kubelet.State == "inactive":
		return result{}
	case crashes < n.KubeletCrashes && !gaveUp:
		return result{Outcome: undecided}
	}
	restarts := fmt.Sprintf("systemd: restarted %s %s in %s", n.Kubelet.Unit, text.Count(crashes, "time"), text.Age(crashWindow))
	r := result{Outcome: present, AtStart: true, Evidence: []string{restarts}}
	if died {
		r.Detail = n.Log.Fatal.Cause
		r.Evidence = append(r.Evidence, quote(*n.Log.Fatal))
	}
	return r
}

func (s *search) savedCrashLoop() (r result) {
	lines, tries := 0, 0
	for _, line := range s.lines[s.problem.Reason] {
		lines, tries = lines+line.Lines, max(tries, line.Tries)
		r.addLine(line)
	}
	// Lines with no time are all one try, and a death can take two of them.
	if tries < s.KubeletCrashes && lines < 2*s.KubeletCrashes {
		return result{}
	}
	r.AtStart = true
	return r
}
