package detect

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// InLog finds a problem by its patterns, in each of the ways that a line can be
// borne out. InLogProof spells those out.
func InLog() Detector {
	d := Any(Stuck(PodCgroupGrace), canaryFailsOnIt(), Widespread(SandboxGrace), Fatal(), inSavedLog())
	d.Needs = needs(evidence.LogSource)
	d.Proof = "The kubelet logs it, and a stuck pod, the canary, several failing workloads or the kubelet's death bears that out."
	return d
}

// InLogProof says when a line is borne out, for the runbook.
func InLogProof() []string {
	return []string{Stuck(PodCgroupGrace).Proof, canaryFailsOnIt().Proof, Widespread(SandboxGrace).Proof, Fatal().Proof, inSavedLog().Proof}
}

// repeated reports whether the kubelet keeps saying a thing about the whole node.
func (n *Node) repeated(s *evidence.Series) bool {
	// A few blips, minutes apart, are no fault. The kubelet's slowest loops take two minutes.
	const slowestPace = 150 * time.Second
	lasted := s.Time.Sub(s.First)
	steady := s.Tries >= enoughTries && lasted/time.Duration(s.Tries-1) <= slowestPace
	return s.Pod == kubeletlog.Pod{} && s.Ongoing(n.Now) && steady && lasted >= n.LogGrace
}

func inSavedLog() Detector {
	return Detector{
		Proof: "In a saved log, where there is no node to ask, one line names the fault outright, or the error recurs for logGrace.",
		run: func(n *Node) (r Result) {
			if !n.LogOnly() {
				return r
			}
			for _, s := range n.lines() {
				// An error that names no pod could be one pod's, at a stage where pods fail by their own fault.
				aboutNode := !s.Generic || s.Stage <= evidence.StageCgroup
				if s.Conclusive || aboutNode && n.repeated(&s) && !n.echoesAPod(&s) {
					r.Outcome = Present
					r.AtStart = r.AtStart || s.Stage == evidence.StageKubeletStart
					r.cite(s)
				}
			}
			return r
		},
	}
}

// Recurring finds a fault that the kubelet logs every few seconds while it lasts.
func Recurring() Detector {
	return Detector{
		Needs: needs(evidence.LogSource),
		Proof: "The kubelet logs it for logGrace without a break.",
		run: func(n *Node) (r Result) {
			for _, s := range n.lines() {
				if n.repeated(&s) {
					r.Outcome = Present
					r.cite(s)
					break
				}
				if s.Pod == (kubeletlog.Pod{}) && s.Frequent && s.Ongoing(n.Now) {
					r.Outcome = Suspected
				}
			}
			return r
		},
	}
}

// Mentioned finds a thing that is worth telling once it is logged at so many tries.
func Mentioned(tries int) Detector {
	const recent = 10 * time.Minute
	return Detector{
		Needs: needs(evidence.LogSource),
		Proof: "It has been logged " + text.Count(tries, "time") + " or more, last within ten minutes.",
		run: func(n *Node) (r Result) {
			for _, s := range n.lines() {
				if s.Tries >= tries && n.ago(s.Time) < recent {
					r.Outcome = Present
					r.cite(s)
				}
			}
			return r
		},
	}
}

// Unexplained finds the errors that no other problem has accounted for. It must
// be the last to run.
func Unexplained() Detector {
	return Detector{
		Needs: needs(evidence.LogSource),
		Proof: "An error that names no pod recurs for logGrace. No measurement confirms it, and it is not the runtime's side of a workload's own failure.",
		run: func(n *Node) (r Result) {
			for _, s := range n.Log.Series {
				if s.Scope != evidence.NodeScope || s.Pod != (kubeletlog.Pod{}) {
					continue
				}
				if n.Found[s.Reason] || n.echoesAPod(&s) || n.overloaded() && mayBeLoad(&s) {
					n.Progress.explained[s.Reason] = n.Now
				}
				// Its last lines outlive a problem that has cleared.
				goesOn := s.Time.Sub(n.Progress.explained[s.Reason]) >= n.LogGrace
				if goesOn && n.current(&s) && n.repeated(&s) {
					s.Cause = "as in " + string(s.Reason)
					r.Outcome = Present
					r.cite(s)
				}
			}
			return r
		},
	}
}

// LinesDropped finds journald's rate limit at work on the kubelet.
func LinesDropped() Detector {
	return Detector{
		Needs: needs(evidence.LogSource),
		Proof: "journald has said so in the last ten minutes.",
		run: func(n *Node) Result {
			if n.Log.Dropped == 0 || n.ago(n.Log.LastDropped) > 10*time.Minute {
				return Result{}
			}
			return Result{Outcome: Present, Evidence: []string{"journald: dropped " + text.Count(n.Log.Dropped, "line")}}
		},
	}
}
