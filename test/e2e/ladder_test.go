//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	// ladderConfig lets one node be cured again and again. It leaves every threshold, and the time for each step, as shipped.
	ladderConfig = `{repair: {actions: [replace-system-pod, restart-runtime, restart-kubelet], settle: 5s, cooldown: 1s, maxAttempts: 10,
		systemPods: [{namespace: kube-system, daemonSet: kube-proxy}, {namespace: kube-flannel, daemonSet: kube-flannel-ds}]},
		quarantine: {probation: 1m, maxProbation: 1m}, handOver: {after: 30s}}`
	ladderLimit = 150 * time.Second
)

// TestLadder has three faults that no restart is known to cure, on nodes with flannel. It skips without flannel. Each step can be run alone.
func TestLadder(t *testing.T) {
	r := boot(t, lab.Options{Nodes: 2, Services: true, Flannel: true})
	r.deployLadder(t, ladderConfig)
	r.awaitPaths(t, 0)
	r.bystander(t)
	unmoved := r.startProbedPods(t)
	r.step(t, "a frozen kube-proxy", r.frozenProxyIsCured)
	r.step(t, "a flannel that has lost its state", func(t *testing.T) {
		r.isCured(t, r.LoseFlannelsState, "SandboxFailing", "replacing the pod of kube-flannel/kube-flannel-ds", "kube-flannel/")
	})
	r.step(t, "a runtime that refuses sandboxes", func(t *testing.T) {
		r.isCured(t, r.RefuseSandboxesUntilRestart, "SandboxFailing", "restarting the runtime", "")
	})
	r.step(t, "pods reach each other afterwards", r.podsReachEachOther)
	unmoved(t)
	r.untouched(t)
}

// deployLadder gives 'make deploy' the config, since that decides the agent's rights.
func (r *rig) deployLadder(t *testing.T, config string, variables ...string) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	labtest.Check(t, os.WriteFile(path, []byte(config), 0o600))
	r.deploy(t, config, append(append(lab.EveryAction(), "CONFIG="+path), variables...)...)
}

func (r *rig) frozenProxyIsCured(t *testing.T) {
	r.isCured(t, r.FreezeProxy, "ServicesUnreachable", "replacing the pod of kube-system/kube-proxy", "kube-system/kube-proxy")
}

// containers gives the IDs of each running pod's containers, by the pod's name and UID.
func (r *rig) containers(t *testing.T) map[string]string {
	pods, err := lab.Get[corev1.PodList](t.Context(), r.Cluster, "/api/v1/pods?fieldSelector=status.phase=Running")
	labtest.Check(t, err)
	all := map[string]string{}
	for _, pod := range pods.Items {
		if summary := cluster.Summarise(&pod); !summary.Canary && !summary.Terminating {
			all[summary.FullName()+" on "+pod.Spec.NodeName] = pod.Status.ContainerStatuses[0].ContainerID
		}
	}
	return all
}

// isCured wants one step to cure the fault, and no container to end but that of the pod whose name starts with replaced.
func (r *rig) isCured(t *testing.T, breakNode func(context.Context) (lab.Fix, error), reason, step, replaced string) {
	r.awaitNoCanary(t)
	before, steps, otherWasBlamed := r.containers(t), r.countEvents(t, "RepairStarted"), r.on(r.nodes[1]).recordBlame(t)
	fault := r.inject(t, breakNode)
	if reason == "SandboxFailing" {
		stuck := r.workloads(t, "stuck", 1)[0]
		r.await(t, ladderLimit, syncProblem, corev1.ConditionTrue, reason)
		t.Log("named after", since(fault.began))
		r.running(t, lab.Patience, stuck)
		inTime(t, "the stuck pod ran", fault.began, ladderLimit)
		r.await(t, lab.Patience, syncProblem, corev1.ConditionFalse, "")
	} else {
		r.await(t, ladderLimit, networkProblem, corev1.ConditionTrue, reason)
		t.Log("named after", since(fault.began))
		r.await(t, lab.Patience, networkProblem, corev1.ConditionFalse, "")
	}
	inTime(t, "the test passed", fault.began, ladderLimit)
	t.Log(r.event(t, "RepairCured", step).Message)
	r.awaitQuarantine(t, 2*time.Minute, "")
	t.Log("released after", since(fault.began))
	r.awaitEvents(t, "RepairStarted", steps+1)

	maps.DeleteFunc(before, func(name, _ string) bool {
		return replaced != "" && strings.HasPrefix(name, replaced) && strings.HasSuffix(name, r.Name)
	})
	after := r.containers(t)
	var harm error
	for name, id := range before {
		if after[name] != id {
			harm = errors.Join(harm, fmt.Errorf("the container of %s was %s, and is %q", name, id, after[name]))
		}
	}
	if blamed := otherWasBlamed(); harm != nil || blamed != "" {
		t.Error(harm, blamed)
	}
}
