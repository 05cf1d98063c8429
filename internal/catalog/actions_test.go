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
			// Mounts are tested only where the canary's own are stuck, and then no pod starts.
			want := tested && (StopsNewPods(p.Condition) || p.Condition == PodNetworkProblem || p.Reason == MountsStuck)
			if p.AllowsAction(basis) != want {
				t.Errorf("%s by %s: allowed is %t", p.Reason, basis, !want)
			}
		}
	}
}
