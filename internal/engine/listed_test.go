package engine

import (
	"strings"
	"testing"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

func TestAnAgentsReportGetsTheAdviceForItsCause(t *testing.T) {
	const cause = "the pod network has no free address"
	for _, r := range []evidence.Reported{
		{Record: evidence.Record{Detail: cause}},
		{Message: "The runtime cannot make pod sandboxes: " + cause + ". Stuck: shop/web."},
	} {
		r.Reason, r.Condition = catalog.SandboxFailing, catalog.KubeletSyncProblem
		e := evidence.Evidence{Object: evidence.Object{Node: &evidence.ListedNode{Reported: []evidence.Reported{r}}}}
		_, d := Step(State{}, e, DefaultSettings())
		if len(d.Findings) != 1 || !strings.HasPrefix(d.Findings[0].Advice, "Look for leaked addresses") {
			t.Errorf("%+v: got %+v", r, d.Findings)
		}
	}
}
