package restart

import (
	"context"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A DryRunResult is what an agent with repair on would do now.
type DryRunResult struct {
	Reason catalog.Reason `json:"reason"`
	Unit   string         `json:"unit"`
	// Hold is nil if it would restart the unit.
	Hold *remedy.Hold `json:"hold"`
	// Unchecked names the risks that could not be checked. Each holds, unless the policy ignores it.
	Unchecked []string `json:"unchecked"`
}

// Preview surveys the node, and changes nothing. It returns nil where nothing calls for a restart.
func Preview(ctx context.Context, options Options, policy Policy, t remedy.Tick) *DryRunResult {
	s := situation{Options: options}
	s.read(t, policy)
	c, wanted := s.choose()
	if !wanted {
		return nil
	}
	c.survey, c.offlineWait = c.peek(ctx), policy.OfflineDelay
	return c.preview()
}

func (c *candidate) preview() *DryRunResult {
	return &DryRunResult{c.finding.Reason, c.unit().Name, c.hold(), c.unchecked()}
}
