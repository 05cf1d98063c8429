package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// A DaemonSet is what a workstation needs of one of the agent's.
type DaemonSet struct {
	Spec struct {
		Template struct {
			Spec struct{ Containers []struct{ Args []string } }
		}
	}
	Status struct {
		Desired int `json:"desiredNumberScheduled"`
	}
}

// HasFlag reports whether its agents are given that argument.
func (d DaemonSet) HasFlag(flag string) bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c struct{ Args []string }) bool { return slices.Contains(c.Args, flag) })
}

// DaemonSets lists the agent's, whatever an overlay has named them.
func DaemonSets(ctx context.Context, c *kube.Client, namespace string) ([]DaemonSet, error) {
	sets, err := kube.FirstPageJSON[DaemonSet](ctx, c, "/apis/apps/v1/namespaces/"+namespace+"/daemonsets", cluster.AppLabel+"="+cluster.AgentApp, 100)
	if err != nil {
		return nil, fmt.Errorf("cannot list the DaemonSets in %s: %w: check your rights, and --lease-namespace", namespace, err)
	}
	return sets, nil
}
