// Package catalog declares every problem once, as data. The engine, the runbook,
// explain and the metrics' labels are all made from it.
package catalog

import (
	"slices"
	"strings"
	"sync"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// A Reason names a problem, or the want of one.
type Reason = evidence.Reason

// A Problem is declared once, with all that the agent knows of it.
type Problem struct {
	Reason Reason
	// Condition is empty for a problem that gives only an event.
	Condition Condition
	// Title says what is wrong, and Fix what to do, briefly enough for the
	// condition's message. Meaning and Advice say the same in the runbook.
	Title, Fix      string
	Meaning, Advice string
	// ByCause holds the advice for each cause that a finding can name. A finding has Advice only if it names none of them.
	ByCause []CauseAdvice

	// Patterns are its wordings in the logs. Frequent means that those which name
	// no pod come every few seconds while it lasts, so that a gap ends it.
	Patterns []logmatch.Pattern
	Frequent bool
	// Signs are the ways in which it shows. None counts while Unless holds.
	Signs  []Sign
	Unless Fact
	// Described stands in the runbook for signs that do not describe themselves.
	Described string
	// Needs lists the sources without which it cannot be ruled out. The default is the log.
	Needs []evidence.Source
	// CatchAll is the stage whose unknown errors count toward it.
	CatchAll evidence.Stage
	// Fallback means that it takes only what the other problems leave unexplained.
	Fallback bool
	Clear    Clear
	// HitsRunning means that pods start in spite of it, and then cannot work.
	HitsRunning bool
	// ExcusesPods means that the pods which it holds up say nothing of the rest of the node.
	ExcusesPods bool
	// MeasuredAt holds the stages at which one pod can cause its wording. Where the host is measured, only that decides there.
	MeasuredAt evidence.Stage
	// SparesCanary means that it can hit some pods and not the canary, so that a canary's pass excuses no pod.
	SparesCanary bool
	// MayBeShared means that its cause may lie outside the node, so that witnesses are asked before the canary blames it.
	MayBeShared bool
	// EachTime is for a problem with no condition. It gives an event each time that it is seen, and not only the first.
	EachTime bool
	// InTenants is for a problem that a workload can have.
	InTenants Reporting
	// Causes are the problems of which this one can be a symptom.
	Causes []Reason

	// Actionable means that once it is tested, the agent may act on it. Only one that keeps pods from starting or working brings a taint.
	Actionable bool
	Ladder     Ladder
	// Repair is the last step of the ladder, if that has been seen to cure the problem on a real node.
	Repair Repair
	// WordingNamesRepair means that a report names the Repair even for an untested finding, as from a saved log.
	WordingNamesRepair bool
}

// AllowsAction is the one place that decides whether a finding may lead to a taint, a move or a restart.
// The config can only choose among what it allows.
func (p *Problem) AllowsAction(basis evidence.Basis) bool { return p.Actionable && basis.Tested() }

// RepairOn returns the repair that a report names for a finding with that basis.
func (p *Problem) RepairOn(basis evidence.Basis) Repair {
	if p.Repair != "" && (p.AllowsAction(basis) || p.WordingNamesRepair) {
		return p.Repair
	}
	return NoRepair
}

// StopsNewPods reports whether it keeps any new pod from starting.
func (p *Problem) StopsNewPods() bool { return StopsNewPods(p.Condition) && !p.HitsRunning }

// StopsCanary reports whether a canary that starts shows the problem to be absent.
func (p *Problem) StopsCanary() bool { return !p.SparesCanary && p.StopsNewPods() }

// Paths returns those whose failure is this problem.
func (p *Problem) Paths() (paths evidence.Path) {
	for i := range p.Signs {
		paths |= p.Signs[i].Paths
	}
	return paths
}

// Sources returns those without which the problem cannot be ruled out.
func (p *Problem) Sources() []evidence.Source {
	if p.Needs == nil {
		return []evidence.Source{evidence.LogSource}
	}
	return p.Needs
}

func pointers(lists ...[]Problem) (all []*Problem) {
	for _, list := range lists {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// These lists are shared, and must not be changed.
var (
	// Problems returns those that an agent finds. Within a condition, causes come first.
	Problems = sync.OnceValue(func() []*Problem {
		return pointers(cgroupProblems(), systemdProblems(), hostProblems(), syncProblems(), startProblems(), canaryProblems(),
			runningProblems(), systemPodProblems(), volumeProblems(), stopProblems(), eventProblems())
	})
	// ClusterProblems returns those that only a view of the cluster's objects gives.
	ClusterProblems = sync.OnceValue(func() []*Problem { return pointers(clusterProblems()) })
	// UnknownReasons explains the reasons of a condition that is Unknown.
	UnknownReasons = sync.OnceValue(func() []*Problem { return pointers(unknownReasons()) })
	// Detectable returns the problems that the engine looks for on a node.
	Detectable = sync.OnceValue(func() []*Problem {
		return slices.DeleteFunc(slices.Concat(Problems(), ClusterProblems()), func(p *Problem) bool { return p.Signs[0].Kind == InObjects })
	})
	// Matcher knows every problem's patterns.
	Matcher = sync.OnceValue(func() *logmatch.Matcher { return logmatch.New(patternsOf(Problems())) })
)

func patternsOf(problems []*Problem) (patterns []logmatch.Pattern) {
	for _, problem := range problems {
		for _, pattern := range problem.Patterns {
			pattern.Reason, pattern.Frequent = problem.Reason, problem.Frequent
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// Lookup finds one of an agent's problems by its reason. For any other reason it gives an empty Problem.
func Lookup(reason Reason) (*Problem, bool) { return find(agentProblems(), reason) }

// Describe is Lookup for any reason that nodeagent gives.
func Describe(reason Reason) (*Problem, bool) { return find(allProblems(), reason) }

// Taken reports whether nodeagent gives that reason, in any case.
func Taken(reason Reason) bool {
	for own := range allProblems() {
		if strings.EqualFold(string(own), string(reason)) {
			return true
		}
	}
	return false
}

var (
	agentProblems = sync.OnceValue(func() map[Reason]*Problem { return byReason(Problems()) })
	allProblems   = sync.OnceValue(func() map[Reason]*Problem {
		return byReason(slices.Concat(Problems(), ClusterProblems(), SavedLogProblems(), UnknownReasons()))
	})
)

func byReason(problems []*Problem) map[Reason]*Problem {
	index := map[Reason]*Problem{}
	for _, p := range problems {
		index[p.Reason] = p
	}
	return index
}

func find(index map[Reason]*Problem, reason Reason) (*Problem, bool) {
	if p := index[reason]; p != nil {
		return p, true
	}
	return &Problem{}, false
}
