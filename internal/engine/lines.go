package engine

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// lineRecurs is the detector of a line about the whole node that keeps coming.
func (s *search) lineRecurs(sign catalog.Sign) (r result) {
	if sign.Errors == catalog.AnyError {
		return s.unexplainedErrors()
	}
	for _, line := range s.lines[s.problem.Reason] {
		// An unknown error that names no pod could be one pod's, at a stage where pods fail by their own fault.
		aboutNode := !line.Generic || line.Stage <= evidence.StageCgroup
		switch {
		case sign.SavedOnly && (line.Conclusive || aboutNode && s.recurs(line) && !s.echoesAPod(line)):
			r.AtStart = r.AtStart || line.Stage == evidence.StageKubeletStart
			r.addLine(line)
		case sign.SavedOnly:
		case s.recurs(line):
			r.addLine(line)
			return r
		case line.Pod == (kubeletlog.Pod{}) && line.Frequent && line.Ongoing(s.Now):
			r.Outcome = suspected
		}
	}
	return r
}

// recurs reports whether the kubelet has kept saying a thing about the whole node for logGrace.
func (n *node) recurs(s *evidence.Series) bool {
	// A few blips, minutes apart, are no fault. The kubelet's slowest loops take two minutes.
	const slowestPace = 150 * time.Second
	return s.Pod == kubeletlog.Pod{} && s.Ongoing(n.Now) && steadyFor(s, n.LogGrace, slowestPace)
}

// steadyFor reports whether the lines have come for the grace, and on average at least at that pace.
func steadyFor(s *evidence.Series, grace, slowestPace time.Duration) bool {
	lasted := s.Time.Sub(s.First)
	return s.Tries >= enoughTries && lasted >= grace && lasted/time.Duration(s.Tries-1) <= slowestPace
}

// unexplainedErrors finds the errors that go on after anything last accounted for them. A problem's last lines outlive it.
func (n *node) unexplainedErrors() (r result) {
	for _, line := range n.nodeErrors {
		if n.recurs(line) && line.Time.Sub(n.progress.explained[line.Reason]) >= n.LogGrace {
			named := *line
			named.Cause = "as in " + string(line.Reason)
			r.addLine(&named)
		}
	}
	return r
}

// echoesAPod reports whether lines that name no pod are the runtime's side of a pod's failure, and add nothing to it.
// A known error is worth telling where a pod with no excuse has it too, once that has had the time to make a finding.
func (n *node) echoesAPod(s *evidence.Series) (echoes bool) {
	if !slices.Contains(evidence.WaitingStages(), s.Stage) {
		return false
	}
	for i := range n.states {
		pod := &n.states[i]
		if pod.oldSandboxStays && s.Stage == evidence.StageStop {
			return true
		}
		for j := range pod.Errors {
			own := &pod.Errors[j]
			counts := pod.Excuse == NoExcuse && (!pod.Bound || n.ago(own.First) >= 2*n.SandboxGrace)
			if counts && !s.Generic && own.Reason == s.Reason && own.Stage == s.Stage {
				return false
			}
			echoes = echoes || own.Stage == s.Stage
		}
	}
	return echoes
}
