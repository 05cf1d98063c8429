package quarantine

import (
	"cmp"
	"slices"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// CanaryStages are the stages that every canary tests.
const CanaryStages = evidence.StageAdmission | evidence.StageCgroup | evidence.StageSandbox | evidence.StageContainer

// faultsOf returns the findings that keep new pods from starting or from working, causes before symptoms.
func faultsOf(findings []engine.Finding) []engine.Finding {
	var causes, symptoms []engine.Finding
	for _, f := range findings {
		switch {
		case !f.HoldsUpStarts() && !f.HitsRunning() || f.Brief():
		case f.Cause == "":
			causes = append(causes, f)
		default:
			symptoms = append(symptoms, f)
		}
	}
	return append(causes, symptoms...)
}

// StageOf is zero for a fault that is at no one stage.
func StageOf(f engine.Finding) evidence.Stage {
	problem, _ := catalog.Lookup(f.Reason)
	return cmp.Or(f.Stage, problem.Clear.Stage)
}

func (r *Remedy) canaryDecides(f engine.Finding) bool {
	problem, _ := catalog.Lookup(f.Reason)
	return r.Evidence.Canary.CanTell() && problem.StopsCanary() && StageOf(f).In(CanaryStages)
}

// testedNow reports whether a test fails now that Evidence.Canary does not tell of: a measurement, or a path.
func testedNow(f engine.Finding) bool {
	return !f.Standing && (f.Basis == evidence.OnMeasurement || f.Basis.Tested() && f.HitsRunning())
}

// candidate returns the fault to taint an open node for, or else the first fault
// that is not enough for a taint, with the reason. It reports false if there is neither.
func (r *Remedy) candidate() (fault engine.Finding, doubt *remedy.Hold, found bool) {
	for _, f := range r.faults {
		if r.state.Phase == OnProbation && !f.Since.After(r.state.Since) {
			// A finding from before the probation ends it only if a test fails again.
			if f.AllowsAction() && (testedNow(f) || r.Evidence.Canary.FailedSince(r.state.Since)) {
				return f, nil, true
			}
		} else if why := r.doubt(f); why == nil {
			return f, nil, true
		} else if !found {
			fault, doubt, found = f, why, true
		}
	}
	return fault, doubt, found
}

// doubt says why a finding is not enough for a taint, if it is not.
func (r *Remedy) doubt(f engine.Finding) *remedy.Hold {
	switch {
	case f.Shared:
		return &remedy.Hold{Code: SharedFault, Message: "the same test fails on other nodes, so the fault is not this node's"}
	case f.AwaitsWitnesses():
		return &remedy.Hold{Code: AwaitingWitness, Message: "other nodes have yet to show whether they share the fault"}
	case !f.AllowsAction() && r.canaryDecides(f):
		return &remedy.Hold{Code: AwaitingCanary, Message: "the canary has yet to show that the fault is the node's"}
	case !f.AllowsAction():
		return &remedy.Hold{Code: LogOnly, Message: "only pods or the log show it, and a taint needs a failed canary or a measurement"}
	case f.Standing && !r.Evidence.Canary.FailedSince(remedy.Latest(f.Since, r.state.Since)):
		return &remedy.Hold{Code: NotSeenNow, Message: "nothing shows the fault at this moment"}
	}
	return nil
}

// upholding returns the faults that keep the quarantine going, and notes when
// they were last seen and what would verify their end.
func (r *Remedy) upholding() (faults []engine.Finding) {
	byStrength := []Verification{ByMeasurement, ByContainer, ByPod}
	strongest := 0
	for _, f := range r.faults {
		// A finding that was taken over with no record of its basis still has the taint's reason.
		if f.UpholdsAction() || f.Standing && f.Reason == r.state.Reason && !f.Shared {
			faults = append(faults, f)
			strongest = max(strongest, slices.Index(byStrength, verificationOf(f)))
			r.state.Verification, r.seen = byStrength[strongest], remedy.Latest(r.seen, f.Seen)
		}
	}
	return faults
}

func verificationOf(f engine.Finding) Verification {
	switch {
	// A pod's absent cgroup is a measurement too, but it goes with the pod, and then only another pod can show the end.
	case f.Basis == evidence.OnMeasurement && f.Stage == 0:
		return ByMeasurement
	case f.HitsRunning():
		return ByMeasurement // Pods start all along, and the finding clears only when its own test passes.
	case StageOf(f) == evidence.StageContainer:
		return ByContainer
	}
	return ByPod
}

// recovery says what verifies that the fault has ended, given that no finding
// upholds it. It is empty if nothing does.
func (r *Remedy) recovery() string {
	problem, _ := catalog.Lookup(r.state.Reason)
	// A canary that has failed will run again, and only its result counts.
	if slices.Contains(r.node.Unknown, problem.Condition) || r.Evidence.Canary.Failing() {
		return ""
	}
	seen := cmp.Or(r.seen, r.state.Since)
	canary := r.Evidence.Canary.Last
	switch needed := r.state.Verification; {
	case needed == ByMeasurement && problem.Paths() != 0:
		return "the canary's paths work again"
	case needed == ByMeasurement:
		return "the node measures well again"
	case canary.Result == evidence.CanaryPassed && canary.Time.After(seen):
		return "the canary has run"
	case r.PodRanSince(seen), needed == ByContainer && r.Passed[evidence.StageContainer].After(seen):
		return "a pod has started"
	}
	return ""
}
