//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/test/lab"
)

const (
	nodePath    = "/api/v1/nodes/" + lab.NodeName
	agentPods   = "/api/v1/namespaces/" + lab.AgentNamespace + "/pods"
	agentLeases = "/apis/coordination.k8s.io/v1/namespaces/" + lab.AgentNamespace + "/leases"
	standIn     = "node2"
)

// A node has the agent on it, and a stand-in beside it that takes the pods which it cannot.
type node struct {
	*lab.Node
	lab     *lab.Lab
	setup   setup
	hasPeer bool
	// healthyStart is the median of a few pods' starts before any fault.
	healthyStart time.Duration
	// made numbers the workloads, and acted says that the agent may remember a taint or a restart.
	made  int
	acted bool
	// backlog is how many of a stream's pods the node may hold before the stream waits. Zero is no limit.
	backlog int
	// quick is for a recording: a fault's workloads come in one burst, and it is fixed soon after it is named.
	quick bool
	// repairs tells whoever waits on it that the agent has begun a restart.
	repairs chan struct{}
}

func onNode(ctx context.Context, kubelet lab.Program, s setup, work func(*node) error) error {
	l, err := lab.Open(os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	image, err := l.BuildImage(ctx)
	if err != nil {
		return err
	}
	n := &node{lab: l, setup: s, repairs: make(chan struct{})}
	if n.Node, err = l.StartNode(ctx, kubelet); err != nil {
		return err
	}
	stop, err := n.AddStandIn(ctx, standIn)
	if err != nil {
		return err
	}
	defer stop()
	if err = n.prepare(ctx, kubelet, image); err == nil {
		err = work(n)
	}
	if err != nil && ctx.Err() == nil {
		objects, _ := n.Kubectl(ctx, "get", "pods", "--all-namespaces", "--output", "wide")
		err = fmt.Errorf("%w\n%s\n%s", err, objects, n.Logs(ctx))
	}
	return err
}

func (n *node) prepare(ctx context.Context, kubelet lab.Program, image string) error {
	switch kubelet {
	case lab.Kubelet134:
		if err := cmp.Or(n.SeparatePodsFolder(ctx), n.InstallStubPlugin(ctx)); err != nil {
			return err
		}
	case lab.Kubelet115:
		defer n.CureDelegation(ctx)()
	}
	if err := n.Deploy(ctx, image, append(n.setup.variables, "API_SERVER="+lab.APIServerFromNode)...); err != nil {
		return err
	}
	_, namespaceErr := n.Request(ctx, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+otherNamespace+"}")
	_, uncordonErr := n.Request(ctx, http.MethodPatch, "/api/v1/nodes/"+standIn, `{"spec":{"unschedulable":false}}`)
	return cmp.Or(namespaceErr, uncordonErr, n.Configure(ctx, n.setup.config))
}

// forget replaces the agent and deletes what it has stored, since its back-offs grow with each taint and each restart.
func (n *node) forget(ctx context.Context) error {
	if !n.acted {
		return nil
	}
	if _, err := n.AwaitAgent(ctx); err != nil {
		return err
	}
	// A stopped agent cannot write its state again, and is killed with its pod.
	if err := n.Do(ctx, "pkill -STOP -x nodeagent; rm -f /var/lib/nodeagent/repair.json "+evidenceFile); err != nil {
		return err
	}
	_, annotationErr := n.Request(ctx, http.MethodPatch, nodePath, fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, quarantine.Annotation))
	_, leasesErr := n.Request(ctx, http.MethodDelete, agentLeases, "")
	if err := cmp.Or(annotationErr, leasesErr); err != nil {
		return err
	}
	n.acted = false
	return n.replaceAgent(ctx)
}

// replaceAgent has the DaemonSet make a new pod.
func (n *node) replaceAgent(ctx context.Context) error {
	if _, err := n.Request(ctx, http.MethodDelete, agentPods+"?gracePeriodSeconds=1", ""); err != nil {
		return err
	}
	if _, err := n.AwaitAgent(ctx); err != nil {
		return err
	}
	return n.awaitHealthy(ctx, lab.Patience)
}

func (n *node) awaitHealthy(ctx context.Context, limit time.Duration) error {
	return lab.Await(ctx, limit, "the node to be healthy", func() error {
		now, err := n.readState(ctx)
		if err == nil && !now.isHealthy() {
			return fmt.Errorf("it shows %+v", now)
		}
		return err
	})
}

// installService leaves the host service standing by for the agent's pod.
func (n *node) installService(ctx context.Context) error {
	deb, err := n.lab.BuildDeb(ctx)
	if err != nil {
		return err
	}
	if err := n.InstallService(ctx, deb, n.setup.config, ""); err != nil {
		return err
	}
	return n.AwaitServiceLog(ctx, "standing by")
}

// startPeer runs node-problem-detector on the node, with its stock rules for the journal and the kernel.
func (n *node) startPeer(ctx context.Context, program string) error {
	files := map[string]string{}
	command := "systemd-run --quiet --unit peer /usr/local/bin/peer --hostname-override=" + lab.NodeName +
		" '--apiserver-override=?inClusterConfig=false&auth=/etc/kubernetes/kubelet.conf'"
	for _, name := range []string{"kernel-monitor.json", "readonly-monitor.json", "systemd-monitor.json", "docker-monitor.json"} {
		rules, err := os.ReadFile(filepath.Join(filepath.Dir(program), "../config", name))
		if err != nil {
			return fmt.Errorf("PEER must be in the bin folder of its source, beside config: %w", err)
		}
		files["/etc/peer/"+name] = string(rules)
		command += " --config.system-log-monitor=/etc/peer/" + name
	}
	if err := cmp.Or(n.WriteFiles(ctx, files), n.Put(ctx, program, "/usr/local/bin/peer"), n.Do(ctx, command)); err != nil {
		return err
	}
	if _, err := n.AwaitCondition(ctx, lab.Patience, "KernelDeadlock", "False", ""); err != nil {
		log, _ := n.Sh(ctx, "journalctl --unit peer --lines 30")
		return errors.Join(err, errors.New(log))
	}
	n.hasPeer = true
	return nil
}
