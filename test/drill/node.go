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

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
)

const (
	agentPods   = "/api/v1/namespaces/" + lab.AgentNamespace + "/pods"
	agentLeases = "/apis/coordination.k8s.io/v1/namespaces/" + lab.AgentNamespace + "/leases"
)

// A node has the agent on it, and a stand-in beside it that takes the pods which it cannot.
type node struct {
	*lab.Node
	lab     *lab.Lab
	setup   setup
	hasPeer bool
	// deb is the host service's package, once a fault has needed it.
	deb string
	// healthyStart is the median of a few pods' starts before any fault.
	healthyStart time.Duration
	// latest is the key of the latest fault.
	latest string
	// acted says that the agent may remember a taint or a restart.
	acted bool
	// backlog is how many of a stream's pods the node may hold before the stream waits. Zero is no limit.
	backlog int
	// repairs tells whoever waits on it that the agent has begun a restart.
	repairs chan struct{}
}

// onNode boots a node, and does the work on it. If that fails, it saves the lab by the name of its latest fault.
func onNode(ctx context.Context, kind lab.Kind, s setup, work func(*node) error) error {
	l, err := lab.Open(os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	n := &node{lab: l, setup: s, repairs: make(chan struct{})}
	if err = n.start(ctx, kind); err == nil {
		err = work(n)
	}
	return l.Explain(ctx, "drill-"+string(kind)+"-"+cmp.Or(n.latest, "start"), err)
}

func (n *node) start(ctx context.Context, kind lab.Kind) error {
	nodes, err := n.lab.StartNodes(ctx, lab.Options{Kind: kind, Prepare: faults.Prepare})
	if err != nil {
		return err
	}
	n.Node = nodes[0]
	if err := cmp.Or(n.AddStandIn(ctx), lab.DeployPulled(ctx, nodes, n.setup.config, append(n.setup.variables, "API_SERVER="+lab.APIServerFromNode)...)); err != nil {
		return err
	}
	return n.NodeNamed(lab.StandIn).Cordon(ctx, false)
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
	if err := n.Do(ctx, "pkill -STOP "+lab.AgentProcess+"; rm -f /var/lib/nodeagent/repair.json "+evidenceFile); err != nil {
		return err
	}
	annotationErr := n.Annotate(ctx, quarantine.Annotation, "")
	_, leasesErr := n.Request(ctx, http.MethodDelete, agentLeases, "")
	if err := cmp.Or(annotationErr, leasesErr); err != nil {
		return err
	}
	n.acted = false
	return n.replaceAgent(ctx)
}

// awaitFirstCanary lets an agent finish the test of paths that it makes on a new node, since a fault would catch that canary halfway.
func (n *node) awaitFirstCanary(ctx context.Context) error {
	return lab.Await(ctx, lab.Patience, "the agent's first canary to end", func() error {
		object, nodeErr := n.GetNode(ctx)
		canaries, err := lab.Get[corev1.PodList](ctx, n.Cluster, "/api/v1/namespaces/"+evidence.CanaryNamespace+"/pods")
		untested := object.Annotations[cluster.WitnessAnnotation] != "" && object.Annotations[cluster.PathsAnnotation] == ""
		if untested || len(canaries.Items) > 0 {
			return errors.New("it has not")
		}
		return cmp.Or(nodeErr, err)
	})
}

// awaitSettled waits out the time that the agent leaves a network plugin to start, after the node has become Ready.
// That is so after a boot, and after a fault that made the node NotReady.
func (n *node) awaitSettled(ctx context.Context) error {
	grace := engine.DefaultThresholds().SandboxGrace
	return lab.Await(ctx, grace+lab.Patience, "the node to have been Ready for "+grace.String(), func() error {
		object, err := n.GetNode(ctx)
		if ready := cluster.ReadySince(&object); err == nil && (ready.IsZero() || time.Since(ready) < grace) {
			return errors.New("it has not")
		}
		return err
	})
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

// startPeer runs node-problem-detector on the node, with its stock rules for the journal and the kernel.
func (n *node) startPeer(ctx context.Context, program string) error {
	files := map[string]string{}
	command := "/usr/local/bin/peer --hostname-override=" + lab.NodeName +
		" '--apiserver-override=?inClusterConfig=false&auth=/etc/kubernetes/kubelet.conf'"
	for _, name := range []string{"kernel-monitor.json", "readonly-monitor.json", "systemd-monitor.json", "docker-monitor.json"} {
		rules, err := os.ReadFile(filepath.Join(filepath.Dir(program), "../config", name))
		if err != nil {
			return fmt.Errorf("PEER must be in the bin folder of its source, beside config: %w", err)
		}
		files["/etc/peer/"+name] = string(rules)
		command += " --config.system-log-monitor=/etc/peer/" + name
	}
	// It has a unit file, so that it comes back after a reboot.
	files["/etc/systemd/system/peer.service"] = "[Unit]\nAfter=lab.service\n[Service]\nExecStart=" + command + "\n[Install]\nWantedBy=multi-user.target\n"
	if err := cmp.Or(n.WriteFiles(ctx, files), n.Put(ctx, program, "/usr/local/bin/peer"), n.Do(ctx, "systemctl enable --now peer")); err != nil {
		return err
	}
	if _, err := n.AwaitCondition(ctx, lab.Patience, "KernelDeadlock", "False", ""); err != nil {
		log, _ := n.Sh(ctx, "journalctl --unit peer --lines 30")
		return errors.Join(err, errors.New(log))
	}
	n.hasPeer = true
	return nil
}
