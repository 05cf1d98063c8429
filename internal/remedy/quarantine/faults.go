package quarantine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const (
	// failingWait and silentWait are how long a pod must have waited, with an error
	// and with none, to count as stuck on a node that is known to be sick.
	failingWait = 20 * time.Second
	silentWait  = time.Minute

	canaryStages = evidence.StageAdmission | evidence.StageCgroup | evidence.StageSandbox | evidence.StageContainer
)

// faultsOf returns the findings that stop new pods, causes before symptoms.
func faultsOf(findings []engine.Finding) []engine.Finding {
	var causes, symptoms []engine.Finding
	for _, f := range findings {
		switch {
		case !catalog.StopsNewPods(f.Condition) || f.Brief():
		case f.Cause == "":
			causes = append(causes, f)
		default:
			symptoms = append(symptoms, f)
		}
	}
	return append(causes, symptoms...)
}

// stageOf is zero for a fault that is at no one stage.
func stageOf(f engine.Finding) evidence.Stage {
	problem, _ := catalog.Lookup(f.Reason)
	return cmp.Or(f.Stage, problem.Clear.Stage)
}

func (p *planner) canaryDecides(f engine.Finding) bool {
	problem, _ := catalog.Lookup(f.Reason)
	return p.Evidence.Canary.CanTell() && problem.StopsCanary() && stageOf(f).In(canaryStages)
}

func (p *planner) canaryFailedSince(then time.Time) bool {
	canary := p.Evidence.Canary
	return canary.On && canary.Last.Result == evidence.CanaryFailed && canary.Last.Time.After(then)
}

func measuredNow(f engine.Finding) bool { return f.Basis == evidence.OnMeasurement && !f.Standing }

// candidate returns the fault to taint an open node for, or else the first that
// falls short, with why. It reports false if there is neither.
func (p *planner) candidate() (fault engine.Finding, doubt *hold, found bool) {
	for _, f := range p.faults {
		if p.State.Phase == OnProbation && !f.Since.After(p.State.Since) {
			// What was known when the probation began cannot fail it.
			if f.AllowsAction() && (measuredNow(f) || p.canaryFailedSince(p.State.Since)) {
				return f, nil, true
			}
		} else if why := p.doubt(f); why == nil {
			return f, nil, true
		} else if !found {
			fault, doubt, found = f, why, true
		}
	}
	return fault, doubt, found
}

// doubt says why a finding is not enough for a taint, if it is not.
func (p *planner) doubt(f engine.Finding) *hold {
	switch {
	case !f.AllowsAction() && p.canaryDecides(f):
		return &hold{AwaitingCanary, "the canary has yet to show that the fault is the node's"}
	case !f.AllowsAction():
		return &hold{LogOnly, "only pods or the log show it, and a taint needs a failed canary or a measurement"}
	case f.Standing && !p.canaryFailedSince(later(f.Since, p.State.Since)):
		return &hold{NotSeenNow, "nothing shows the fault at this moment"}
	}
	return nil
}

// stuckBy returns the workloads' pods that a fault holds up. A pod that its own
// spec holds up is no waiter, and so is not among them.
func (p *planner) stuckBy(f engine.Finding) (pods []evidence.Pod) {
	stages := cmp.Or(stageOf(f), canaryStages)
	for _, w := range p.Waiters {
		victim := slices.ContainsFunc(f.Victims, func(v engine.Victim) bool { return v.UID == w.UID })
		waited := p.now.Sub(w.Since)
		overdue := waited >= silentWait || w.Failing && waited >= failingWait
		// If another pod got past it while it waited, it was stuck before the node was.
		overtaken := p.Passed[w.Stage].After(w.Since)
		stuck := victim || overdue && !overtaken && w.Stage.In(stages)
		at := slices.IndexFunc(p.Evidence.Pods.All, func(pod evidence.Pod) bool { return pod.UID == w.UID })
		if stuck && at >= 0 && !w.Canary && w.Stage != evidence.StageStop {
			pods = append(pods, p.Evidence.Pods.All[at])
		}
	}
	return pods
}

// upholding returns the faults that keep the quarantine going, and notes when
// they were last seen and what would prove their end.
func (p *planner) upholding() (faults []engine.Finding) {
	byStrength := []Proof{ByMeasurement, ByContainer, ByPod}
	strongest := 0
	for _, f := range p.faults {
		// A finding that was taken over with no record of its basis still has the taint's reason.
		if f.AllowsAction() || f.Standing && f.Reason == p.State.Reason {
			faults = append(faults, f)
			strongest = max(strongest, slices.Index(byStrength, proofOf(f)))
			p.State.Proof, p.Memory.seen = byStrength[strongest], later(p.Memory.seen, f.Seen)
		}
	}
	return faults
}

func proofOf(f engine.Finding) Proof {
	switch {
	// A pod's absent cgroup is a measurement too, but it goes with the pod, and then only another pod can show the end.
	case f.Basis == evidence.OnMeasurement && f.Stage == 0:
		return ByMeasurement
	case stageOf(f) == evidence.StageContainer:
		return ByContainer
	}
	return ByPod
}

// recovery says what proves that the fault has ended, given that no finding
// upholds it. It is empty if nothing does.
func (p *planner) recovery() string {
	problem, _ := catalog.Lookup(p.State.Reason)
	// A canary that has failed will run again, and has the last word.
	if slices.Contains(p.Unknown, problem.Condition) || p.canaryFailedSince(time.Time{}) {
		return ""
	}
	seen := cmp.Or(p.Memory.seen, p.State.Since)
	canary := p.Evidence.Canary.Last
	switch proof := p.State.Proof; {
	case proof == ByMeasurement:
		return "the node measures well again"
	case canary.Result == evidence.CanaryPassed && canary.Time.After(seen):
		return "the canary has run"
	case p.PodRanSince(seen), proof == ByContainer && p.Passed[evidence.StageContainer].After(seen):
		return "a pod has started"
	}
	return ""
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
