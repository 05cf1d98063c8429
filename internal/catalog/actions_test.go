package catalog

import (
	"testing"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

func TestAnActionNeedsADeclarationAndATest(t *testing.T) {
	undeclared := &Problem{Reason: "New", Condition: KubeletSyncProblem, Repair: RestartKubelet}
	for basis, tested := range map[evidence.Basis]bool{evidence.OnLog: false, evidence.OnStuckPods: false, evidence.OnCanary: true, evidence.OnMeasurement: true} {
		if undeclared.AllowsAction(basis) || undeclared.RepairOn(basis) != NoRepair {
			t.Errorf("a problem that declares nothing allows an action by %s", basis)
		}
		for _, p := range Detectable() {
			want := tested && (StopsNewPods(p.Condition) || p.Condition == PodNetworkProblem || p.Ladder.Parts != 0)
			if p.AllowsAction(basis) != want {
				t.Errorf("%s by %s: allowed is %t", p.Reason, basis, !want)
			}
		}
	}
}

func TestALadderEndsInTheKnownCure(t *testing.T) {
	for _, p := range Problems() {
		if parts := p.Ladder.Parts.Each(); p.Repair != "" && (parts == nil || RepairOf(parts[len(parts)-1]) != p.Repair) {
			t.Errorf("the ladder of %s is %q, and its cure is %s", p.Reason, p.Ladder, p.Repair)
		}
		for cause, left := range p.Ladder.ByCause {
			if left&^p.Ladder.Parts != 0 {
				t.Errorf("%s: %q leaves a part that is not on the ladder", p.Reason, cause)
			}
		}
	}
}
