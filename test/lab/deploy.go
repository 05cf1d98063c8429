//go:build linux

package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// AgentNamespace is where the manifests put the agent.
const AgentNamespace = "nodeagent"

// AgentProcess picks the agent for pgrep and pkill on a node. The canary runs the same program as another user.
const AgentProcess = "-U root -x nodeagent"

// MakeDeploy applies the shipped manifests as a user would, with 'make deploy'
// and variables such as API_SERVER=URL. The canary is off unless they name it:
// an empty CANARY= gives the default.
func (c *Cluster) MakeDeploy(ctx context.Context, variables ...string) error {
	source, err := SourceDir(ctx)
	if err != nil {
		return err
	}
	kubectl, err := c.lab.Program(ctx, Kubectl)
	if err != nil {
		return err
	}
	args := append([]string{"-C", source, "deploy", "IMAGE=" + AgentImage, "KUBECTL=" + kubectl, "CANARY=off"}, variables...)
	_, err = c.asAdmin(exec.CommandContext(ctx, "make", args...))
	return err
}

// MakeDeploy leaves confinement out unless WITH names it, or an action needs it. A site's agent
// runs in no pod, so its token names no node, and the policies refuse its writes until BindAgent.
func (s *Site) MakeDeploy(ctx context.Context, variables ...string) error {
	needed := slices.Contains(variables, "CANARY=on") || slices.Contains(variables, "QUARANTINE=on")
	if !needed && !strings.Contains(strings.Join(variables, " "), "confinement") {
		variables = append([]string{"CONFINEMENT=off"}, variables...)
	}
	return s.Cluster.MakeDeploy(ctx, variables...)
}

// AgentToken issues a token of the agent's account that names a node, as a pod's does.
func (c *Cluster) AgentToken(ctx context.Context, node string) (string, error) {
	reply, err := c.Request(ctx, http.MethodPost, "/api/v1/namespaces/"+AgentNamespace+"/serviceaccounts/nodeagent/token",
		"spec: {boundObjectRef: {apiVersion: v1, kind: Node, name: "+node+"}}")
	if err != nil {
		return "", err
	}
	var request struct{ Status struct{ Token string } }
	err = json.Unmarshal(reply, &request)
	return request.Status.Token, err
}

// BindAgent gives the site's agent a credential that the policies accept.
func (s *Site) BindAgent(ctx context.Context) error {
	token, err := s.AgentToken(ctx, NodeName)
	if err == nil {
		s.AgentKubeconfig, err = s.WriteKubeconfig(token)
	}
	return err
}

// Helm runs helm on the shipped chart's release, with a verb such as "install".
// An install has the canary off unless args set it.
func (c *Cluster) Helm(ctx context.Context, verb string, args ...string) (string, error) {
	source, err := SourceDir(ctx)
	if err != nil {
		return "", err
	}
	if verb == "install" {
		args = append([]string{"--set", "canary=off"}, args...)
	}
	if verb != "uninstall" {
		args = append([]string{source + "/deploy", "--set", "image=" + AgentImage}, args...)
	}
	return c.Run(ctx, Helm, append([]string{"--namespace", AgentNamespace, verb, "nodeagent"}, args...)...)
}

// Configure replaces the config in the agent's ConfigMap.
func (c *Cluster) Configure(ctx context.Context, config string) error {
	_, err := c.Request(ctx, http.MethodPatch, "/api/v1/namespaces/"+AgentNamespace+"/configmaps/nodeagent", fmt.Sprintf(`{"data":{"config.yaml":%q}}`, config))
	return err
}

// RepairCredential makes the host service's kubeconfig, with the shipped script.
func (c *Cluster) RepairCredential(ctx context.Context) (string, error) {
	source, err := SourceDir(ctx)
	if err != nil {
		return "", err
	}
	kubectl, err := c.lab.Program(ctx, Kubectl)
	if err != nil {
		return "", err
	}
	return c.asAdmin(exec.CommandContext(ctx, "env", "KUBECTL="+kubectl, source+"/deploy/host/credential.sh", APIServerFromNode))
}

// EveryAction returns the variables with which 'make deploy' turns them all on.
func EveryAction() []string {
	return []string{"CANARY=on", "QUARANTINE=on", "MOVE_PODS=on", "REPAIR=on"}
}

// BothRestarts is a config that allows the runtime's restart too.
const BothRestarts = "repair: {actions: [restart-kubelet, restart-runtime]}"

// Deploy builds the agent's image, loads it on the nodes, runs 'make deploy' with those
// variables, and waits for each agent's pod to be ready and to have that config.
func Deploy(ctx context.Context, nodes []*Node, config string, variables ...string) error {
	return deploy(ctx, nodes, config, variables, func(archive string) error {
		return OnEach(nodes, func(n *Node) error { return n.loadImage(ctx, archive, AgentImage) })
	})
}

// DeployWithHelm is Deploy by 'helm install', with values in YAML.
func DeployWithHelm(ctx context.Context, nodes []*Node, values string) error {
	c := nodes[0].Cluster
	source, sourceErr := SourceDir(ctx)
	image, imageErr := c.lab.BuildImage(ctx)
	file := filepath.Join(c.dir, "values.yaml")
	if err := errors.Join(sourceErr, imageErr, os.WriteFile(file, []byte(values), 0o600)); err != nil {
		return err
	}
	if err := OnEach(nodes, func(n *Node) error { return n.loadImage(ctx, image, AgentImage) }); err != nil {
		return err
	}
	if _, err := c.Kubectl(ctx, "apply", "--filename", source+"/deploy/base/namespace.yaml"); err != nil {
		return err
	}
	_, err := c.Run(ctx, Helm, "install", "nodeagent", source+"/deploy", "--namespace", AgentNamespace, "--set", "image="+AgentImage, "--values", file)
	return err
}

// RunAgent runs a command of the program's as the cluster's admin, and returns what it printed and its exit code.
func (c *Cluster) RunAgent(ctx context.Context, args ...string) (printed string, code int, _ error) {
	program := filepath.Join(c.dir, "nodeagent")
	if _, err := os.Stat(program); err != nil {
		if program, err = BuildAgent(ctx, c.dir); err != nil {
			return "", 0, err
		}
	}
	cmd := exec.CommandContext(ctx, program, args...)
	printed, err := c.asAdmin(cmd)
	if cmd.ProcessState == nil {
		return "", 0, err
	} else if printed == "" && err != nil {
		printed = err.Error()
	}
	return printed, cmd.ProcessState.ExitCode(), nil
}

// DeployPulled is Deploy, but the nodes pull PulledAgentImage, so that a canary has a registry to test. A lab can do it once.
func DeployPulled(ctx context.Context, nodes []*Node, config string, variables ...string) error {
	return deploy(ctx, nodes, config, append([]string{"IMAGE=" + PulledAgentImage}, variables...), func(archive string) error {
		return startImageRegistry(ctx, nodes, archive)
	})
}

func deploy(ctx context.Context, nodes []*Node, config string, variables []string, supply func(archive string) error) error {
	l := nodes[0].lab
	image, err := l.BuildImage(ctx)
	if err != nil {
		return err
	}
	defer l.step("deploying the agent")()
	if err := supply(image); err != nil {
		return err
	}
	if err := cmp.Or(nodes[0].MakeDeploy(ctx, variables...), nodes[0].Configure(ctx, config)); err != nil {
		return err
	}
	return OnEach(nodes, func(n *Node) error {
		if n.Kind == Kubelet115 {
			defer n.cureDelegation(ctx)()
		}
		return n.awaitConfig(ctx, config)
	})
}

// awaitConfig is for a pod that may have started before the ConfigMap changed. The kubelet
// writes its volume again within a minute or two, or at once if the pod itself changes.
func (n *Node) awaitConfig(ctx context.Context, config string) error {
	agent, err := n.AwaitAgent(ctx)
	if err != nil {
		return err
	}
	return Await(ctx, Patience, "the agent's pod to have its config", func() error {
		mounted, err := n.Sh(ctx, fmt.Sprintf("cat %s/%s/volumes/kubernetes.io~configmap/*/config.yaml", PodsFolder, agent.UID))
		if err != nil || mounted == config {
			return err
		}
		touch := fmt.Sprintf(`{"metadata":{"annotations":{"lab.test/touched":"%d"}}}`, time.Now().Unix()/3)
		_, err = n.Request(ctx, http.MethodPatch, "/api/v1/namespaces/"+AgentNamespace+"/pods/"+agent.Name, touch)
		return cmp.Or(err, errors.New("it has "+mounted))
	})
}

// AwaitAgent waits for the node to have an agent's pod that is ready, and returns it.
func (n *Node) AwaitAgent(ctx context.Context) (agent corev1.Pod, err error) {
	err = Await(ctx, Patience, "the agent's pod to be ready", func() error {
		pods, err := Get[corev1.PodList](ctx, n.Cluster, "/api/v1/namespaces/"+AgentNamespace+"/pods?fieldSelector=spec.nodeName="+n.Name)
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
