//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// bootForHealing starts a node whose agent has every action on, and a stand-in for pods to move to.
func bootForHealing(t *testing.T) *rig {
	r := boot(t, lab.Kubelet134)
	stop, err := r.AddStandIn(t.Context(), "node2")
	labtest.Check(t, err)
	t.Cleanup(stop)
	r.deploy(t, healingConfig, "API_SERVER="+lab.APIServerFromNode, "CANARY=on", "QUARANTINE=on", "MOVE_PODS=on", "REPAIR=on")
	return r
}

// Each part of TestHealing leaves the node healthy, and can be run alone.
func TestHealing(t *testing.T) {
	r := bootForHealing(t)
	r.step(t, "canary", r.canary)
	r.step(t, "no tenant's mistake harms the node", r.tenantsMistakes)
	r.bystander(t)
	r.step(t, "quarantine", r.quarantine)
	r.step(t, "cures", r.cures)
}
