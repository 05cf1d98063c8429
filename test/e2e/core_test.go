//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/nodeagent/nodeagent/test/lab"
)

// TestCore is what CI runs on real nodes. Each step is also a part of TestKubelet115,
// TestHealing, TestTwoNodes or TestLadder, so 'make e2e' skips it.
func TestCore(t *testing.T) {
	t.Run("kubelet 1.15", func(t *testing.T) {
		r := boot(t, lab.Options{Kind: lab.Kubelet115})
		r.deployOnKubelet115(t)
		r.step(t, "the canary finds the founding bug, and a restart cures it", r.canaryCuresDelegation)
	})
	t.Run("kubelet 1.34", func(t *testing.T) {
		r := bootForHealing(t)
		r.step(t, "no tenant's mistake harms the node", r.tenantsMistakes)
		r.bystander(t)
		r.hangDevicePlugin(t)
		r.step(t, "a stalled kubelet is restarted", r.stallIsCured)
		r.awaitQuarantine(t, lab.Patience, "")
	})
	t.Run("two nodes", func(t *testing.T) {
		r := boot(t, lab.Options{Nodes: 2, Services: true})
		r.deployLadder(t, ladderConfig)
		r.checkTwoNodes(t)
		r.awaitPaths(t, 0)
		r.step(t, "a frozen kube-proxy is replaced", r.frozenProxyIsCured)
	})
}
