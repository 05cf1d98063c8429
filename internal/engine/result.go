package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// An outcome says how far the evidence goes. A greater one outranks a lesser.
type outcome int

const (
	absent outcome = iota
	// undecided keeps an earlier finding, and makes no new one.
	undecided
	// suspected does the same, and asks for the next tick to come soon.
	suspected
	present
)

// A result is a detector's answer.
type result struct {
	Outcome outcome
	// Detail goes into the message, and Evidence below it.
	Detail   string
	Evidence []string
	// Series are the lines that it rests on.
	Series  []*evidence.Series
	Victims []Victim
	// Stage is where the victims are stuck, if they are.
	Stage evidence.Stage
	// Since is when the problem began, and Seen when it last showed. Zero is now.
	Since, Seen time.Time
	// AtStart means that the kubelet dies of the problem, so a restart cannot help.
	AtStart bool
	// Measured means that the node itself shows the problem, and will show it gone.
	Measured bool
	Basis    evidence.Basis
	// Brief means that the test has not yet lasted long enough to act on.
	Brief bool
	// Rate is the canary's, if it rests on that.
	Rate evidence.Rate
	// Paths are those that the canary fails at, if it rests on that. An earlier agent's finding has none.
	Paths evidence.Path
	// Shared means that the Witnesses fail the same test. Otherwise they pass it. Unanswered means that they have yet to say.
	Shared, Unanswered bool
	Witnesses          []string
	// RuledOut holds the parts of the problem's ladder that the cause rules out. HasCause means that a canary's error gave it.
	RuledOut evidence.Part
	HasCause bool
	// SystemPods serve the rest of the ladder, in its order.
	SystemPods []SystemPod
	// Weight is for a problem that only saved files give.
	Weight Weight

	sign catalog.Sign
	// pods holds the states of the victims, for this tick only.
	pods []*PodState
}

// addLine makes the result present, with those lines as its evidence.
func (r *result) addLine(s *evidence.Series) {
	r.Outcome, r.Detail = present, cmp.Or(r.Detail, s.Cause)
	if r.Since.IsZero() || s.First.Before(r.Since) {
		r.Since = s.First
	}
	if s.Time.After(r.Seen) {
		r.Seen = s.Time
	}
	r.Series = append(r.Series, s)
	r.addQuote(s.Match)
}

// addQuote stops where a finding would, since quoting each error of thousands of pods takes time.
func (r *result) addQuote(m evidence.Match) {
	if len(r.Evidence) < maxEvidence {
		if line := quote(m); !slices.Contains(r.Evidence, line) {
			r.Evidence = append(r.Evidence, line)
		}
	}
}

// addVictim takes the number of times that the kubelet has been seen to fail at the pod.
func (r *result) addVictim(pod *PodState, tries int) {
	victim := VictimOf(pod.Pod)
	victim.Tries = tries
	r.Victims, r.pods = append(r.Victims, victim), append(r.pods, pod)
}

func (r *result) absorb(other result) {
	r.Evidence = append(r.Evidence, other.Evidence...)
	r.Series = append(r.Series, other.Series...)
	r.Victims = append(r.Victims, other.Victims...)
	r.pods = append(r.pods, other.pods...)
	r.Basis = max(r.Basis, other.Basis)
}

// quote gives a match as a line of evidence.
func quote(m evidence.Match) string {
	switch {
	case m.FromEvent:
		return text.Quote(m.Text) // It starts with the event's reason.
	case m.Stage == evidence.StageKernel:
		return "kernel: " + text.Quote(m.Text)
	case m.Stage == evidence.StageRuntimeDeath:
		return "systemd: " + text.Quote(m.Text)
	case m.Stage == evidence.StageProxy:
		return "kube-proxy: " + text.Quote(m.Text)
	default:
		return "kubelet: " + text.Quote(m.Text)
	}
}
