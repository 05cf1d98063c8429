//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	networkProblem           = "PodNetworkProblem"
	namedLimit, clearedLimit = 60 * time.Second, 45 * time.Second
)

// TestRunningPods has the faults under which pods start and cannot work. Each step can be run alone.
func TestRunningPods(t *testing.T) {
	r := boot(t, lab.Options{Nodes: 2, Services: true})
	r.deploy(t, healingConfig, lab.EveryAction()...)
	r.awaitPaths(t, 0)
	unmoved := r.startProbedPods(t)
	t.Run("a quiet node runs no canary", r.runsNoCanary)
	for _, fault := range faults.OfRunningPods() {
		t.Run(fault.Key, func(t *testing.T) { r.namesTaintsAndClears(t, fault) })
	}
	t.Run("CoreDNS at zero is shared", r.dnsOutageIsShared)
	t.Run("wrong probes blame no node", r.wrongProbes)
	unmoved(t)
}

// TestClosedPaths has a cluster whose pods can reach no other node, from before the agent comes.
func TestClosedPaths(t *testing.T) {
	r := boot(t, lab.Options{Nodes: 2, Services: true})
	for _, n := range r.nodes {
		_, err := n.CutPodsOffOtherNodes(t.Context())
		labtest.Check(t, err)
	}
	r.deploy(t, healingConfig, lab.EveryAction()...)
	alarms, otherAlarms := r.recordAlarms(t), r.on(r.nodes[1]).recordAlarms(t)
	r.awaitPaths(t, evidence.PathNode|evidence.PathPod)
	if raised, others, events := alarms(), otherAlarms(), r.countEvents(t, "WitnessesFailed"); len(raised)+len(others)+events > 0 {
		t.Errorf("the agents raised %q and %q, and gave %d events of a shared fault", raised, others, events)
	}
	r.step(t, "a request lists the paths", func(t *testing.T) {
		labtest.Check(t, r.Annotate(t.Context(), cluster.RunCanaryAnnotation, "now"))
		contains(t, r.event(t, "PathsTested", "").Message, "a Service's new endpoint, cluster DNS. Closed, and no fault: another node, a pod on another node")
	})
	r.step(t, "a path that did work is still tested", r.frozenProxy)
}

func (r *rig) frozenProxy(t *testing.T) {
	chosen, err := faults.Choose(faults.OfRunningPods(), "proxy")
	labtest.Check(t, err)
	r.namesTaintsAndClears(t, chosen[0])
}

// awaitPaths waits for each node's first test, in which every path must pass but the closed ones.
func (r *rig) awaitPaths(t *testing.T, closed evidence.Path) {
	for _, n := range r.nodes {
		labtest.Await(t, 2*lab.Patience, n.Name+" to have tested its paths", func() error {
			node, err := n.GetNode(t.Context())
			if record := cluster.Paths(&node); record.Passed&^evidence.PathEndpoint != evidence.PathTest.Paths()&^closed || record.Failed != closed {
				return errors.Join(err, fmt.Errorf("its record is %q", node.Annotations[cluster.PathsAnnotation]))
			}
			return nil
		})
	}
}

// startProbedPods starts four workloads on the node. The result checks that it still has the same pods.
func (r *rig) startProbedPods(t *testing.T) (unmoved func(*testing.T)) {
	workloads := faults.NewWorkloads(t.Context(), r.Node, faults.Probed(r.Node))
	for range 4 {
		labtest.Check(t, workloads.Add(t.Context()))
	}
	ready := func(t *testing.T) (names []string) {
		labtest.Await(t, lab.Patience, "the workloads to be ready on "+r.Name, func() error {
			pods, err := workloads.Pods(t.Context())
			names = nil
			for _, pod := range pods {
				if cluster.Summarise(&pod).Ready && pod.Spec.NodeName == r.Name {
					names = append(names, pod.Name)
				}
			}
			if len(names) != workloads.Count {
				return errors.Join(err, fmt.Errorf("only %q are", names))
			}
			return nil
		})
		return names
	}
	before := ready(t)
	return func(t *testing.T) {
		if after := ready(t); !slices.Equal(before, after) {
			t.Errorf("the running pods were %q, and are %q", before, after)
		}
	}
}

// canaryRuns counts the runs that the agents have logged.
func (r *rig) canaryRuns(t *testing.T) int {
	logs, err := r.Kubectl(t.Context(), "logs", "--namespace", lab.AgentNamespace, "--selector", cluster.AppLabel+"="+cluster.AgentApp, "--tail", "-1")
	labtest.Check(t, err)
	return strings.Count(logs, `"trigger"`)
}

func (r *rig) runsNoCanary(t *testing.T) {
	r.awaitNoCanary(t)
	before := r.canaryRuns(t)
	time.Sleep(time.Minute) // That is four checks of DNS, and six of kube-proxy.
	if after := r.canaryRuns(t); before == 0 || after != before {
		t.Errorf("the agents had logged %d runs, and then %d", before, after)
	}
}

func (r *rig) namesTaintsAndClears(t *testing.T, fault faults.Fault) {
	reason, other := fault.Reasons[0], r.on(r.nodes[1])
	problem, _ := catalog.Lookup(catalog.Reason(reason))
	r.awaitNoCanary(t)
	alarms, otherWasTainted, otherWasBlamed := r.recordAlarms(t), other.recordTaint(t), other.recordBlame(t)
	_, fix, err := fault.Make(t.Context(), r.Node)
	labtest.Check(t, err)
	began := time.Now()
	named, err := r.AwaitCondition(t.Context(), 2*namedLimit, string(problem.Condition), corev1.ConditionTrue, reason)
	if t.Logf("named after %s: %s", since(began), named.Message); err != nil || time.Since(began) > namedLimit {
		t.Errorf("it was not named within %s: %v\n%s", namedLimit, err, r.Logs(t.Context()))
	}
	if err := r.awaitFinding(t, clearedLimit, reason, standing{tainted: true}); err != nil {
		t.Error(err)
	}
	t.Log("tainted after", since(began))
	if reason == "NetworkTableFull" {
		r.event(t, "KernelLimitNear", "are in use")
	}

	labtest.Check(t, fix(t.Context()))
	fixed := time.Now()
	r.await(t, 3*time.Minute, string(problem.Condition), corev1.ConditionFalse, "")
	if t.Log("cleared after", since(fixed)); time.Since(fixed) > clearedLimit {
		t.Errorf("it was not cleared within %s", clearedLimit)
	}
	r.awaitQuarantine(t, 2*time.Minute, "")
	t.Log("released after", since(fixed))
	if raised := alarms(); len(raised) > 1 {
		t.Errorf("it also had other names: %q", raised)
	}
	if blamed := otherWasBlamed(); otherWasTainted() || blamed != "" {
		t.Errorf("the healthy node was tainted or blamed: %s", blamed)
	}
}

func (r *rig) dnsOutageIsShared(t *testing.T) {
	scale := func(replicas string) time.Time {
		_, err := r.Kubectl(t.Context(), "scale", "--namespace", "kube-system", "deployment/coredns", "--replicas", replicas)
		labtest.Check(t, err)
		return time.Now()
	}
	r.awaitNoCanary(t)
	blameless := r.recordBlameOfAll(t)
	began := scale("0")
	for _, n := range r.nodes {
		if err := r.on(n).awaitFinding(t, 2*time.Minute, "ClusterDNSFailing", standing{shared: true}); err != nil {
			t.Error(err, r.on(n).Logs(t.Context()))
		}
		t.Log(n.Name, "has a shared finding after", since(began))
	}
	fixed := scale("2")
	for _, n := range r.nodes {
		r.on(n).await(t, 2*time.Minute, networkProblem, corev1.ConditionFalse, "")
		t.Log(n.Name, "is clear after", since(fixed))
	}
	blameless()
}

func (r *rig) wrongProbes(t *testing.T) {
	r.awaitNoCanary(t)
	alarms, blameless, began := r.recordAlarms(t), r.recordBlameOfAll(t), time.Now()
	probes := []func(*corev1.Pod){lab.ServeHTTP("/none", 8080), lab.ServeHTTP("/", 8081), lab.ReadyIf("/none"), lab.ReadyIf("busybox", "false"), lab.ReadyIf("busybox", "false")}
	names := unrelated("misprobed", len(probes))
	for i, name := range names {
		r.create(t, name, probes[i])
	}
	labtest.Await(t, 3*time.Minute, "a canary to clear the node", func() error {
		node, err := r.GetNode(t.Context())
		if record := cluster.Paths(&node); !record.Time.After(began) || record.Passed != evidence.AllPaths {
			return errors.Join(err, fmt.Errorf("its record is %+v", record))
		}
		return nil
	})
	t.Log("a canary has cleared the node after", since(began))
	time.Sleep(time.Minute)
	r.runsNoCanary(t)
	if raised := alarms(); len(raised) > 0 {
		t.Errorf("the agent raised %q", raised)
	}
	blameless()
	r.remove(t, names...)
}

// recordBlameOfAll returns a check that no node has been tainted, or has had a finding of its own, in the meantime.
func (r *rig) recordBlameOfAll(t *testing.T) (blameless func()) {
	var checks []func()
	for _, n := range r.nodes {
		wasTainted, wasBlamed := r.on(n).recordTaint(t), r.on(n).recordBlame(t)
		checks = append(checks, func() {
			if blamed := wasBlamed(); wasTainted() || blamed != "" {
				t.Errorf("%s was tainted or blamed: %s", n.Name, blamed)
			}
		})
	}
	return func() {
		for _, check := range checks {
			check()
		}
	}
}
