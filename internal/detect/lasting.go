package detect

import (
	"fmt"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Measure is something that a source can show to be wrong with the node.
type Measure struct {
	Source evidence.Source
	// Shows says what, as a clause.
	Shows  string
	Streak func(*Node) evidence.Streak
	// Blocks holds the stages at which waiting pods are its victims.
	Blocks evidence.Stage
	// Terse keeps the streak's detail out of the message, where the title says it all.
	Terse bool
}

// Lasting finds a measurement that stays bad.
func Lasting(m Measure, delay Delay) Detector {
	return Detector{
		Needs: needs(m.Source),
		Proof: m.Shows + " for " + delay.name + ".",
		run: func(n *Node) Result {
			s := m.Streak(n)
			looks := enoughTries
			if delay.of(n.Thresholds) <= secondLook {
				looks = 2
			}
			switch {
			case s.Looks == 0:
				return Result{}
			case n.Previous != nil && n.Previous.Measured: // It has had its delay, perhaps under an earlier agent.
			case s.Looks < looks || n.ago(s.Since) < delay.of(n.Thresholds):
				return Result{Outcome: Suspected}
			}
			r := Result{Outcome: Present, Measured: true, Since: s.Since}
			r.Evidence = []string{fmt.Sprintf("%s, at %d looks in %s", s.Detail, s.Looks, text.Age(n.ago(s.Since)))}
			if !m.Terse {
				r.Detail = s.Detail
			}
			for _, pod := range n.waitingAt(m.Blocks) {
				if n.ago(pod.Since) >= secondLook && !pod.Running {
					r.Victims = append(r.Victims, VictimOf(pod.Pod))
				}
			}
			return r
		},
	}
}

// Crowded finds a systemd that holds more than the thresholds allow.
func Crowded() Detector {
	return Detector{
		Needs: needs(evidence.SystemdSource),
		Proof: "systemd counts more than maxUnits units or maxJobs jobs for systemdGrace.",
		run: func(n *Node) Result {
			switch {
			case n.Systemd.Units <= n.MaxUnits && n.Systemd.Jobs <= n.MaxJobs:
				return Result{}
			case n.ago(n.SuspectedSince) < n.SystemdGrace:
				return Result{Outcome: Suspected}
			}
			counts := fmt.Sprintf("%d units and %d jobs", n.Systemd.Units, n.Systemd.Jobs)
			return Result{Outcome: Present, Measured: true, Since: n.SuspectedSince, Detail: counts, Evidence: []string{"systemd: " + counts}}
		},
	}
}

// NotLogged reports whether the kubelet has not complained of the problem, and
// the problem does not stand already.
func NotLogged(n *Node) bool { return n.Previous == nil && len(n.lines()) == 0 }
