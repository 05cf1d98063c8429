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
			// Only the start of a pod has a test, and that leaves out its pull.
			want := tested && StopsNewPods(p.Condition) && p.Reason != ImagePullsStuck
			if p.AllowsAction(basis) != want {
				t.Errorf("%s by %s: allowed is %t", p.Reason, basis, !want)
			}
		}
	}
}
