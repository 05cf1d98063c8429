package selftest

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A roster is the cluster's nodes and their agents.
type roster struct {
	snapshot *cluster.Snapshot
	// nodes are those that could have an agent, in order.
	nodes []*status.Node
	// pods names each node's agent, and unready holds the nodes on which that is not ready.
	pods    map[string]string
	unready map[string]bool
	// desired is how many pods the DaemonSet should have.
	desired int
}

func readRoster(ctx context.Context, c *kube.Client, namespace string) (*roster, error) {
	r := &roster{snapshot: cluster.NewSnapshot(cluster.Options{}), pods: map[string]string{}, unready: map[string]bool{}}
	if err := c.Nodes(ctx, "", r.snapshot.AddNode); err != nil {
		return nil, fmt.Errorf("cannot list the nodes: %w: check --kubeconfig and --context", err)
	}
	r.snapshot.Now = c.ServerTime()
	r.nodes = slices.DeleteFunc(status.Judge(r.snapshot, engine.DefaultSettings()).Nodes, func(n *status.Node) bool { return n.Health == status.NotCovered })
	err := c.Pods(ctx, namespace, func(pod *corev1.Pod) {
		if summary := cluster.Summarise(pod); summary.Agent && !summary.Terminating && pod.Spec.NodeName != "" {
			r.pods[pod.Spec.NodeName], r.unready[pod.Spec.NodeName] = pod.Name, !summary.Ready
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the agent's pods in %s: %w: check your rights, and --lease-namespace", namespace, err)
	}
	sets, err := fleet.DaemonSets(ctx, c, namespace)
	for _, set := range sets {
		r.desired += set.Status.Desired
	}
	return r, err
}

func (r *roster) node(name string) *status.Node {
	if at := slices.IndexFunc(r.nodes, func(n *status.Node) bool { return n.Name == name }); at >= 0 {
		return r.nodes[at]
	}
	return nil
}

// check judges the agents of all nodes, or of only that one.
func (r *roster) check(only string) []Check {
	var reporting, down, unwatched []string
	blind := map[catalog.Reason][]string{}
	causes := map[catalog.Reason]string{}
	for _, n := range r.nodes {
		switch {
		case only != "" && n.Name != only:
		case n.Agent == engine.AgentMissing && r.pods[n.Name] == "" && only == "":
			unwatched = append(unwatched, n.Name)
		case n.Agent != engine.AgentReporting || r.unready[n.Name]:
			down = append(down, n.Name)
		default:
			reporting = append(reporting, n.Name)
			for _, c := range cluster.AgentConditions(&r.snapshot.Nodes[n.Name].Node) {
				if reason := catalog.Reason(c.Reason); c.Status == corev1.ConditionUnknown && !slices.Contains(blind[reason], n.Name) {
					blind[reason], causes[reason] = append(blind[reason], n.Name), n.Name+" says: "+text.Quote(c.Message)
				}
			}
		}
	}
	checks := []Check{r.checkReports(reporting, down, unwatched, only == "")}
	for _, reason := range slices.Sorted(maps.Keys(blind)) {
		fix := "See 'nodeagent explain " + text.Quote(string(reason)) + "'."
		if at := slices.IndexFunc(catalog.UnknownReasons(), func(p *catalog.Problem) bool { return p.Reason == reason }); at >= 0 {
			fix = catalog.UnknownReasons()[at].Advice
		}
		checks = append(checks, Check{"sources", Failed, fmt.Sprintf("%s on %s. %s", text.Quote(string(reason)), text.List(blind[reason], 3), causes[reason]), fix})
	}
	if len(blind) == 0 && len(reporting) > 0 {
		checks = append(checks, passed("sources", "No condition is Unknown on "+text.Count(len(reporting), "node")))
	}
	return checks
}

func (r *roster) checkReports(reporting, down, unwatched []string, wholeFleet bool) Check {
	const name = "agents"
	switch {
	case len(down) > 0:
		return Check{name, Failed, "No agent reports on " + text.List(down, 5), "Describe the agent's pod on that node, and read its log. If it has none, see the DaemonSet's events."}
	case wholeFleet && len(r.pods) < r.desired:
		return Check{name, Failed, fmt.Sprintf("The DaemonSet has %d of its %d pods on nodes", len(r.pods), r.desired),
			"Its events say why. The namespace needs the labels in deploy/base/namespace.yaml."}
	case len(reporting) == 0:
		return Check{name, Failed, "No node has an agent", "Install it, or name its namespace with --lease-namespace."}
	case len(unwatched) > 0:
		return passed(name, fmt.Sprintf("An agent reports on %s. None is meant for %s", text.Count(len(reporting), "node"), text.List(unwatched, 3)))
	}
	return passed(name, "An agent reports on "+text.Count(len(reporting), "node"))
}

// choose returns the node that is best fit for the tests, or nothing if no agent reports.
func (r *roster) choose() (name string) {
	for _, n := range r.nodes {
		if n.Agent != engine.AgentReporting || r.unready[n.Name] {
			continue
		}
		if n.Health == status.Healthy && !r.snapshot.Nodes[n.Name].Spec.Unschedulable {
			return n.Name
		} else if name == "" {
			name = n.Name
		}
	}
	return name
}

// other returns a node that is not that one, with an agent's pod if any has.
func (r *roster) other(than string) (node, pod string) {
	for _, n := range r.nodes {
		if n.Name != than && pod == "" {
			node, pod = n.Name, r.pods[n.Name]
		}
	}
	return node, pod
}
