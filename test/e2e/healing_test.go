//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// bootForHealing starts a node whose agent has every action on. The agent never taints a cluster's only node, so it gets a stand-in.
func bootForHealing(t *testing.T) *rig {
	r := boot(t, lab.Options{})
	labtest.Check(t, r.AddStandIn(t.Context()))
	r.deploy(t, healingConfig, append(lab.EveryAction(), "API_SERVER="+lab.APIServerFromNode)...)
	return r
}

// Each part of TestHealing leaves the node healthy, and can be run alone.
func TestHealing(t *testing.T) {
	r := bootForHealing(t)
	r.step(t, "canary", r.canary)
	r.step(t, "no tenant's mistake harms the node", r.tenantsMistakes)
	r.bystander(t)
	r.step(t, "a workload's own fault moves nothing", r.ownFaultMovesNothing)
	r.step(t, "cures", r.cures)
}
