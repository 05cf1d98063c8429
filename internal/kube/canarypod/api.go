package canarypod

import (
	"context"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
)

// An API is the API server as one node's canary sees it.
type API struct {
	View *watch.View
	// Client makes the pods. It may have other credentials than the view's.
	Client *kube.Client
	// Namespace is the agent's own.
	Namespace string
}

// CanaryNode is what the view's node says about running the canary.
func (a API) CanaryNode() canary.Node {
	node, _ := a.View.Node()
	return Node(node)
}

// FleetSize is the number of nodes that have an agent.
func (a API) FleetSize(ctx context.Context) (int, error) {
	return fleet.Size(ctx, a.Client, a.Namespace)
}

// Create makes the canary of the view's node.
func (a API) Create(ctx context.Context, test evidence.Test) (uid string, err error) {
	node, err := a.View.Node()
	if err != nil {
		return "", err
	}
	return Create(ctx, a.Client, node, test)
}

// Delete removes it.
func (a API) Delete(ctx context.Context, uid string, force bool) error {
	return Delete(ctx, a.Client, uid, force)
}

// DNSQuery is the one that a canary of the view's node has had answered.
func (a API) DNSQuery() evidence.Query {
	node, _ := a.View.Node()
	return cluster.Paths(node).DNS
}

// Endpoint returns the address of the Service that lists the canary, if one does.
func (a API) Endpoint(ctx context.Context, uid string) (string, error) {
	return Endpoint(ctx, a.Client, uid)
}
