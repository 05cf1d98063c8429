//go:build linux

package agent

import (
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/remedy"
)

// node returns the node as last seen, or nil.
func (a *Agent) node() *corev1.Node {
	if a.view == nil {
		return nil
	}
	node, _ := a.view.Node()
	return node
}

// pool returns what the config says of the node, and reports each change of the actions' modes.
func (a *Agent) pool(node *corev1.Node) remedy.Pool {
	pool := a.Config.Pools.ForUnknown()
	if node != nil {
		pool = a.Config.PoolOf(node.Labels)
	}
	if modes := a.modes(pool); modes != a.shownModes || pool.Name != a.shownPool {
		a.shownModes, a.shownPool = modes, pool.Name
		a.metrics.Modes(pool.Name, modes)
		a.Log.Info("the actions have these modes", zap.String("pool", pool.Name), zap.Stringer("modes", modes))
	}
	return pool
}

func (a *Agent) installed() remedy.Modes {
	return remedy.Modes{Quarantine: a.Quarantine, MovePods: a.MovePods, Repair: a.Mode}
}

func (a *Agent) modes(pool remedy.Pool) remedy.Modes { return a.installed().AtMost(pool.Limits) }
