package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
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
	// Shared means that the same test fails on other nodes, so that the fault is not this node's.
	Shared bool `json:"shared,omitempty"`
	// Cause is the finding of which this one is a symptom.
	Cause catalog.Reason `json:"cause,omitempty"`

	// Since is when this reason, and not its condition, began. Seen is when it last showed.
	Since time.Time `json:"-"`
	Seen  time.Time `json:"-"`
	// Standing means that it is not seen now, but that nothing shows a recovery.
	Standing bool `json:"-"`
	// Backlog means that a cause of its kind has only just cleared, so that it may be no more than what that left behind.
	Backlog bool `json:"-"`
	// FromRule means that it is a user's rule's.
	FromRule bool     `json:"-"`
	Victims  []Victim `json:"-"`
	// Stage is where the victims are stuck, if they are.
	Stage evidence.Stage `json:"-"`
	// SystemPods serve the parts of its ladder, in that order.
	SystemPods []SystemPod `json:"-"`
	// Reported means that a listed node's agent found it.
	Reported bool `json:"-"`
	// Nodes are those that an object's finding involves. Command, if set, fixes the problem of an object.
	Nodes   []string `json:"-"`
	Command string   `json:"-"`

	// summary is the message without its last sentence, which says what to do.
	summary string
	result  result
}

// AllowsAction reports whether the finding may lead to a taint, a move or a restart.
func (f Finding) AllowsAction() bool { return f.UpholdsAction() && !f.AwaitsWitnesses() }

// UpholdsAction reports whether an action that has been taken for the finding may stay.
func (f Finding) UpholdsAction() bool {
	problem, _ := catalog.Lookup(f.Reason)
	return problem.AllowsAction(f.Basis) && !f.Brief() && !f.Shared
}

// AwaitsWitnesses reports whether other nodes have yet to say if they share the fault.
func (f Finding) AwaitsWitnesses() bool { return f.result.Unanswered }

// HoldsUpStarts reports whether new pods cannot start for it. Volumes that the canary cannot mount are in nearly every pod.
func (f Finding) HoldsUpStarts() bool {
	return catalog.StopsNewPods(f.Condition) && !f.HitsRunning() || f.Condition == catalog.PodVolumeProblem && f.Basis == evidence.OnCanary
}

// HitsRunning reports whether pods start in spite of it, and then cannot work.
func (f Finding) HitsRunning() bool {
	problem, _ := catalog.Lookup(f.Reason)
	return problem.HitsRunning && !f.FromRule
}

// Brief reports whether the finding's test began only a moment ago.
func (f Finding) Brief() bool { return f.result.Brief }

// AtStart reports whether the kubelet dies of the problem at every start.
func (f Finding) AtStart() bool { return f.result.AtStart }

// StopsCanary reports whether the agent's own pod is among the victims.
func (f Finding) StopsCanary() bool { return hasCanary(f.Victims) }

func newFinding(p *catalog.Problem, r result) Finding {
	r.pods = nil
	f := Finding{
		Reason: p.Reason, Condition: p.Condition, Advice: p.AdviceFor(r.Detail) + r.replacement(), Repair: catalog.NoRepair,
		Evidence: []string{}, Pods: []string{}, SystemPods: r.SystemPods,
		Since: r.Since, Seen: r.Seen, Stage: r.Stage, Basis: r.Basis, Shared: r.Shared, Victims: distinct(r.Victims), result: r,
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
	f.summary = p.Title
	if r.Detail != "" {
		f.summary += ": " + clipDetail(r.Detail)
	}
	// The others name their pods in the detail.
	if len(f.Pods) > 0 && p.Condition != catalog.SystemPodProblem && p.Condition != "" {
		label := ". Stuck: "
		if p.HitsRunning {
			label = ". Affected: "
		}
		f.summary += label + text.Clip(text.List(f.Pods, podsInAMessage), maxDetail)
	}
	f.summary += describeTests(r, f.StopsCanary() && p.Reason != catalog.CanaryFailing)
	fix := p.Fix
	switch {
	case p.Repair == "":
	case r.AtStart:
		fix = "The kubelet dies of it at every start: upgrade it"
	default:
		f.Repair = p.RepairOn(r.Basis)
	}
	f.Message = f.summary + ". " + fix + "." + r.replacement() + f.Basis.Caveat()
	return f
}

func clipDetail(detail string) string {
	return text.Clip(text.Escape(strings.TrimSuffix(detail, ".")), maxDetail)
}

// describeTests gives the sentences about the canary and the witnesses, each after a full stop.
func describeTests(r result, stopsCanary bool) (said string) {
	verb := cmp.Or(map[evidence.Stage]string{evidence.StageImage: "pull its image", evidence.StageStop: "stop"}[r.Stage], "start")
	switch rate := r.Rate; {
	case rate.Of > 1 && rate.Failed > 0:
		said = fmt.Sprintf(". The canary failed to %s in %d of %d runs", verb, rate.Failed, rate.Of)
	case stopsCanary:
		said = ". The canary cannot " + verb
	}
	switch witnesses := text.Quote(text.List(r.Witnesses, 3)); {
	case r.Shared:
		said += ". The same test fails on " + cmp.Or(witnesses, "other nodes") + ", so the fault is shared"
	case len(r.Witnesses) > 0:
		said += ". The same test passes on " + witnesses
	}
	return said
}

// distinct sorts the victims, and keeps the most tries that were seen of each.
func distinct(victims []Victim) []Victim {
	sorted := slices.SortedFunc(slices.Values(victims), func(a, b Victim) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID), b.Tries-a.Tries)
	})
	return slices.CompactFunc(sorted, func(a, b Victim) bool { return a.Name == b.Name && a.UID == b.UID })
}
