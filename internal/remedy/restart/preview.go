package restart

import (
	"context"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A DryRunResult is what an agent with repair on would do now.
type DryRunResult struct {
	Reason catalog.Reason `json:"reason"`
	Action catalog.Repair `json:"action"`
	// Unit is NAMESPACE/NAME for a pod.
	Unit string `json:"unit"`
	// Hold is nil if it would take the step.
	Hold *remedy.Hold `json:"hold"`
	// Unchecked names the risks that could not be checked. Each holds, unless the policy ignores it.
	Unchecked []string `json:"unchecked"`
}

// Preview surveys the node, and changes nothing. It returns nil where nothing calls for a restart.
func Preview(ctx context.Context, options Options, policy Policy, t remedy.Tick) *DryRunResult {
	s := situation{Options: options}
	s.read(t, policy)
	var result *DryRunResult
	for _, c := range s.steps() {
		c.survey, c.offlineWait = c.peek(ctx), policy.OfflineDelay
		if result = c.preview(); result.Hold == nil || !c.lasts(result.Hold) {
			break
		}
	}
	return result
}

func (c *candidate) preview() *DryRunResult {
	return &DryRunResult{c.finding.Reason, c.action.name, c.unit().Name, c.hold(), c.unchecked()}
}
