// Package detect holds the ways in which a problem can show, from which the
// catalogue declares each one. It does no I/O and reads no clock.
package detect

import (
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Detector is one way in which a problem shows.
type Detector struct {
	// Needs lists the sources without which it cannot tell.
	Needs []evidence.Source
	// Proof says what it looks for, for the runbook.
	Proof string

	run func(*Node) Result
	// anySources means that it runs whatever can be read, and minds that itself.
	anySources bool
}

// Runs is false for a Detector that only describes what a command finds by itself.
func (d Detector) Runs() bool { return d.run != nil }

// Run looks for the problem that the node's Reason names.
func (d Detector) Run(n *Node) Result {
	for _, source := range d.Needs {
		if !n.Usable(source) && !d.anySources {
			return Result{}
		}
	}
	return d.run(n)
}

// Any finds what any of the detectors finds. The first is the one that can
// acquit the node, so its sources are the ones that the problem needs.
func Any(detectors ...Detector) Detector {
	proof := detectors[0].Proof
	for _, d := range detectors[1:] {
		proof += " Or " + strings.ToLower(d.Proof[:1]) + d.Proof[1:]
	}
	return Detector{Needs: detectors[0].Needs, Proof: proof, anySources: true, run: func(n *Node) (r Result) {
		for _, d := range detectors {
			r = r.or(d.Run(n))
		}
		return r
	}}
}

// Unless makes the detector find nothing while an excuse holds.
func (d Detector) Unless(excuse string, holds func(*Node) bool) Detector {
	guarded := d.run
	d.Proof += " That does not count " + excuse + "."
	d.run = func(n *Node) Result {
		if holds(n) {
			return Result{}
		}
		return guarded(n)
	}
	return d
}

// Noting adds a line to the evidence of what the detector finds, if note gives one.
func (d Detector) Noting(note func(*Node) string) Detector {
	noted := d.run
	d.run = func(n *Node) Result {
		r := noted(n)
		if r.Outcome == Present {
			if line := note(n); line != "" {
				r.Evidence = append(r.Evidence, line)
			}
		}
		return r
	}
	return d
}

// An Outcome says how far the evidence goes. A greater one outranks a lesser.
type Outcome int

// The outcomes.
const (
	Absent Outcome = iota
	// Undecided keeps an earlier finding, and makes no new one.
	Undecided
	// Suspected does the same, and asks for the next look to come soon.
	Suspected
	Present
)

// A Result is a detector's answer.
type Result struct {
	Outcome Outcome
	// Detail goes into the message, and Evidence below it.
	Detail   string
	Evidence []string
	// Series are the lines that it rests on.
	Series  []evidence.Series
	Victims []Victim
	// Stage is where the victims are stuck, if they are.
	Stage evidence.Stage
	// Since is when the problem began, and Seen when it last showed. Zero is now.
	Since, Seen time.Time
	// AtStart means that the kubelet dies of it, so a restart cannot help.
	AtStart bool
	// Measured means that the node itself shows it, and will show it gone.
	Measured bool
	// Unconfirmed means that the node could have borne the log out, and does not.
	Unconfirmed bool
	Basis       evidence.Basis
	// Brief means that the test has not yet lasted long enough to act on.
	Brief bool
}

// A Victim is a pod that a problem keeps from running or from stopping.
type Victim struct {
	// UID is the one in its cgroup's name.
	UID string
	// Name is NAMESPACE/NAME.
	Name string
	// Owner is the same for the replicas of one workload.
	Owner  string
	Static bool
	// Canary means that it is the agent's own pod, which is not to be counted or moved.
	Canary bool
	// Tries counts the times that the kubelet has been seen to fail at it.
	Tries int
}

// or returns the stronger result. Where both are present, it keeps the first
// one's story and adds the other's evidence.
func (r Result) or(other Result) Result {
	if r.Outcome != Present || other.Outcome != Present {
		if other.Outcome > r.Outcome {
			return other
		}
		return r
	}
	r.Evidence = slices.Concat(r.Evidence, other.Evidence)
	r.Series = slices.Concat(r.Series, other.Series)
	r.Victims = slices.Concat(r.Victims, other.Victims)
	r.Basis = max(r.Basis, other.Basis)
	return r
}

// cite adds a series of lines to the result.
func (r *Result) cite(s evidence.Series) {
	if r.Detail == "" {
		r.Detail = s.Cause
	}
	if r.Since.IsZero() || s.First.Before(r.Since) {
		r.Since = s.First
	}
	if s.Time.After(r.Seen) {
		r.Seen = s.Time
	}
	r.Series = append(r.Series, s)
	r.Evidence = append(r.Evidence, Quote(s.Match))
}

// Quote gives a match as a line of evidence.
func Quote(m evidence.Match) string {
	switch {
	case m.FromEvent:
		return text.Quote(m.Text) // It starts with the event's reason.
	case m.Stage == evidence.StageKernel:
		return "kernel: " + text.Quote(m.Text)
	default:
		return "kubelet: " + text.Quote(m.Text)
	}
}

func needs(sources ...evidence.Source) []evidence.Source { return sources }
