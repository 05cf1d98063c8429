//go:build linux

package lab

import (
	"context"
	"errors"
	"os/exec"

	corev1 "k8s.io/api/core/v1"
)

// AgentNamespace is where the manifests put the agent.
const AgentNamespace = "nodeagent"

// MakeDeploy applies the shipped manifests as a user would, with 'make deploy'
// and variables such as API_SERVER=URL.
func (c *Cluster) MakeDeploy(ctx context.Context, variables ...string) error {
	source, err := SourceDir(ctx)
	if err != nil {
		return err
	}
	kubectl, err := c.lab.Program(ctx, Kubectl)
	if err != nil {
		return err
	}
	args := append([]string{"-C", source, "deploy", "IMAGE=" + AgentImage, "KUBECTL=" + kubectl}, variables...)
	_, err = c.asAdmin(exec.CommandContext(ctx, "make", args...))
	return err
}

// Deploy loads the image's archive on the node, applies the manifests, and
// waits for the agent's pod to be ready.
func (n *Node) Deploy(ctx context.Context, image string, variables ...string) error {
	defer n.lab.step("deploying the agent")()
	if err := n.Put(ctx, image, "/tmp/image.tar"); err != nil {
		return err
	}
	if err := n.Do(ctx, "ctr -n k8s.io images import /tmp/image.tar"); err != nil {
		return err
	}
	if err := n.MakeDeploy(ctx, variables...); err != nil {
		return err
	}
	_, err := n.AwaitAgent(ctx)
	return err
}

// AwaitAgent waits for an agent's pod that is ready, and returns it.
func (n *Node) AwaitAgent(ctx context.Context) (agent corev1.Pod, err error) {
	err = Await(ctx, Patience, "the agent's pod to be ready", func() error {
		pods, err := Get[corev1.PodList](ctx, n.Cluster, "/api/v1/namespaces/"+AgentNamespace+"/pods")
		if err != nil {
			return err
		}
		for _, agent = range pods.Items {
			if statuses := agent.Status.ContainerStatuses; agent.DeletionTimestamp == nil && len(statuses) > 0 && statuses[0].Ready {
				return nil
			}
		}
		return errors.New("its status is " + agent.Status.String())
	})
	return agent, err
}

// RouteServiceIP does for the API server's Service what kube-proxy would.
func (n *Node) RouteServiceIP(ctx context.Context) error {
	return n.Do(ctx, "iptables -t nat -A OUTPUT -p tcp -d "+serviceIP+" --dport 443 -j DNAT --to-destination "+gatewayIP+":6443")
}
