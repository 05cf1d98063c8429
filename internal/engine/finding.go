package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/detect"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	maxEvidence    = 5
	maxDetail      = 400
	podsInAMessage = 3
)

// A Finding is a conclusion. Its JSON form is a promise to scripts.
type Finding struct {
	Reason    catalog.Reason    `json:"reason"`
	Condition catalog.Condition `json:"condition"`
	Message   string            `json:"message"`
	Evidence  []string          `json:"evidence"`
	Pods      []string          `json:"pods"`
	Advice    string            `json:"advice"`
	Repair    catalog.Repair    `json:"repair"`
	Basis     evidence.Basis    `json:"basis"`
	// Cause is the finding of which this one is a symptom.
	Cause catalog.Reason `json:"cause,omitempty"`

	// Since is when this reason, and not its condition, began. Seen is when it last showed.
	Since time.Time `json:"-"`
	Seen  time.Time `json:"-"`
	// Standing means that it is not seen now, but that nothing shows a recovery.
	Standing bool `json:"-"`
	// FromRule means that it is a user's rule's.
	FromRule bool     `json:"-"`
	Victims  []Victim `json:"-"`
	// Stage is where the victims are stuck, if they are.
	Stage evidence.Stage `json:"-"`

	// story is the message without its last sentence, which says what to do.
	story  string
	result detect.Result
}

// A Victim is a pod that a problem keeps from running or from stopping.
type Victim = detect.Victim

// AllowsAction reports whether the finding may lead to a taint, a move or a restart.
func (f Finding) AllowsAction() bool {
	problem, _ := catalog.Lookup(f.Reason)
	return problem.AllowsAction(f.Basis) && !f.Brief()
}

// Brief reports whether the finding's test began only a moment ago.
func (f Finding) Brief() bool { return f.result.Brief }

// AtStart reports whether the kubelet dies of the problem at every start.
func (f Finding) AtStart() bool { return f.result.AtStart }

// StopsCanary reports whether the agent's own pod is among the victims.
func (f Finding) StopsCanary() bool {
	return slices.ContainsFunc(f.Victims, func(v Victim) bool { return v.Canary })
}

func newFinding(p *catalog.Problem, r detect.Result) Finding {
	f := Finding{
		Reason: p.Reason, Condition: p.Condition, Advice: p.Advice, Repair: catalog.NoRepair, Evidence: []string{}, Pods: []string{},
		Since: r.Since, Seen: r.Seen, Stage: r.Stage, Basis: r.Basis, Victims: distinct(r.Victims), result: r,
	}
	for _, line := range r.Evidence {
		if len(f.Evidence) < maxEvidence && !slices.Contains(f.Evidence, line) {
			f.Evidence = append(f.Evidence, line)
		}
	}
	for _, victim := range f.Victims {
		if !victim.Canary {
			f.Pods = append(f.Pods, victim.Name)
		}
	}
	f.Pods = slices.Compact(f.Pods)
	f.story = p.Title
	if r.Detail != "" {
		f.story += ": " + text.Clip(text.Escape(strings.TrimSuffix(r.Detail, ".")), maxDetail)
	}
	// The others name their pods in the detail.
	if len(f.Pods) > 0 && p.Condition != catalog.SystemPodProblem && p.Condition != "" {
		f.story += ". Stuck: " + text.Clip(text.List(f.Pods, podsInAMessage), maxDetail)
	}
	if f.StopsCanary() && p.Reason != catalog.CanaryFailing {
		f.story += ". The canary cannot start"
	}
	fix := p.Fix
	switch {
	case p.Repair == "":
	case r.AtStart:
		fix = "The kubelet dies of it at every start: upgrade it"
	case !r.Unconfirmed:
		f.Repair = p.RepairOn(r.Basis)
	}
	f.Message = f.story + ". " + fix + "." + f.Basis.Caveat()
	return f
}

// distinct sorts the victims, and keeps the most tries that were seen of each.
func distinct(victims []Victim) []Victim {
	sorted := slices.SortedFunc(slices.Values(victims), func(a, b Victim) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID), b.Tries-a.Tries)
	})
	return slices.CompactFunc(sorted, func(a, b Victim) bool { return a.Name == b.Name && a.UID == b.UID })
}

// standingFinding repeats a finding that nothing has refuted. It names only the
// pods that still wait, and is not fresh enough to act on.
func standingFinding(p *catalog.Problem, n *detect.Node) Finding {
	r := *n.Previous
	r.Victims = n.StillWaiting(cmp.Or(r.Stage, p.Clear.Stage))
	r.Evidence = []string{"seen at " + r.Seen.UTC().Format(time.RFC3339) + ", with no sign of recovery since"}
	f := newFinding(p, r)
	f.Standing = true
	return f
}

// explain makes a symptom name its cause, if that is among the others. It
// reports false for a symptom whose cause is under the same condition. An untested cause explains no tested symptom.
func explain(f Finding, others []Finding) (_ Finding, keep bool) {
	problem, _ := catalog.Describe(f.Reason)
	causes := slices.DeleteFunc(slices.Clone(others), func(other Finding) bool {
		return other.Reason == f.Reason || !slices.Contains(problem.Causes, other.Reason) || f.Basis.Tested() && !other.Basis.Tested()
	})
	if len(causes) == 0 {
		return f, true
	}
	cause := causes[0]
	f.Cause, f.Advice, f.Repair = cause.Reason, cause.Advice, catalog.NoRepair
	f.Message = f.story + ". The cause is " + string(cause.Reason) + ": see " + string(cmp.Or(cause.Condition, "its event")) + "." + f.Basis.Caveat()
	return f, !slices.ContainsFunc(causes, func(cause Finding) bool { return cause.Condition == f.Condition })
}
