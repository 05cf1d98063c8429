//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func TestLifecycle(t *testing.T) {
	r := boot(t, lab.Options{})
	helm := func(t *testing.T, verb string, args ...string) {
		if verb != "uninstall" {
			args = append(args, "--set", "image="+lab.PushedImage)
		}
		_, err := r.Helm(t.Context(), verb, args...)
		labtest.Check(t, err)
	}
	labtest.Check(t, r.StartRegistry(t.Context()))
	labtest.Check(t, r.lab.MakePush(t.Context()))
	_, err := r.Kubectl(t.Context(), "apply", "--filename", "../../deploy/base/namespace.yaml")
	labtest.Check(t, err)
	helm(t, "install", "--set", "apiServer="+lab.APIServerFromNode)
	r.step(t, "the pull", func(t *testing.T) {
		var status corev1.ContainerStatus
		labtest.Await(t, lab.Patience, "the pull to end", func() error {
			pods, err := lab.Get[corev1.PodList](t.Context(), r.Cluster, "/api/v1/namespaces/"+lab.AgentNamespace+"/pods")
			if err != nil || len(pods.Items) == 0 || len(pods.Items[0].Status.ContainerStatuses) == 0 {
				return errors.Join(err, errors.New("the kubelet has no pod of the agent's"))
			}
			status = pods.Items[0].Status.ContainerStatuses[0]
			if waiting := status.State.Waiting; waiting != nil && waiting.Reason == "ContainerCreating" {
				return errors.New(waiting.Reason)
			}
			return nil
		})
		contains(t, status.String(), strings.TrimSuffix(lab.PushedImage, ":pushed")+"@sha256:")
	})
	r.awaitHealthy(t)
	r.bystander(t)
	first, stop := r.await(t, 0, cgroupProblem, corev1.ConditionFalse, ""), r.recordStates(t)

	// Nothing routes the API server's Service here, so check can list the pods only by the address that the agent was given.
	t.Run("check in the pod", func(t *testing.T) {
		agent, err := r.AwaitAgent(t.Context())
		labtest.Check(t, err)
		checked, err := r.Kubectl(t.Context(), "exec", "--namespace", lab.AgentNamespace, agent.Name, "--", "nodeagent", "check")
		labtest.Check(t, err)
		contains(t, checked, "PodCgroupProblem ok", "SystemdProblem ok", "2 bound to it")
	})
	r.step(t, "an upgrade", func(t *testing.T) {
		old, err := r.AwaitAgent(t.Context())
		labtest.Check(t, err)
		helm(t, "upgrade", "--reuse-values", "--set", "repair=on")
		labtest.Await(t, lab.Patience, "a new agent", func() error {
			if agent, err := r.AwaitAgent(t.Context()); err != nil || agent.UID != old.UID {
				return err
			}
			return errors.New("the old one runs")
		})
	})
	if *soak > 0 {
		r.step(t, "a soak", r.soak)
	}
	r.step(t, "steps of the clock", func(t *testing.T) {
		for i, step := range []string{"-20 minutes", "+40 minutes", "-20 minutes"} {
			labtest.Sh(t, r, "date --set '"+step+"'")
			r.create(t, fmt.Sprint("stepped-", i))
			r.running(t, lab.Patience, fmt.Sprint("stepped-", i))
			r.awaitFreshTick(t)
		}
	})
	r.step(t, "a reboot", func(t *testing.T) {
		const bootID = "cat /proc/sys/kernel/random/boot_id"
		before := labtest.Sh(t, r, bootID)
		labtest.Sh(t, r, "systemd-run --quiet --on-active 1 --timer-property AccuracySec=1 systemctl reboot --force")
		labtest.Await(t, lab.Patience, "the node and its agent to come back", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			if now, err := r.Sh(ctx, bootID+"; busybox wget -q -O /dev/null "+lab.AgentURL+"/readyz; "+findBystander+" >/dev/null"); err != nil || now == before {
				return errors.Join(err, errors.New("not yet"))
			}
			return nil
		})
		r.create(t, "rebooted")
		r.running(t, lab.Patience, "rebooted")
		// Once every pod has its cgroup again, the agent has no timer left that could raise a finding.
		labtest.Await(t, lab.Patience, "the agent to see every pod's cgroup", func() error {
			expected, err := r.agentMetric(t, `nodeagent_pod_cgroups{state="expected"}`)
			missing, missingErr := r.agentMetric(t, `nodeagent_pod_cgroups{state="missing"}`)
			if expected == "0" || missing != "0" {
				return errors.Join(err, missingErr, fmt.Errorf("%s of %s are missing", missing, expected))
			}
			return err
		})
		r.awaitFreshTick(t)
	})
	events, err := r.AgentEvents(t.Context())
	labtest.Check(t, err)
	last := r.await(t, 0, cgroupProblem, corev1.ConditionFalse, "")
	if states := stop(); len(states) != 3 || len(events) > 0 || !last.LastTransitionTime.Equal(&first.LastTransitionTime) {
		t.Errorf("the conditions went through %q, from %v to %v, with the events %v", states, first, last, events)
	}

	r.step(t, "removal", func(t *testing.T) {
		agent, err := lab.BuildAgent(t.Context(), t.TempDir())
		labtest.Check(t, err)
		helm(t, "uninstall")
		_, err = r.lab.Output(exec.CommandContext(t.Context(), agent, "cleanup", "--kubeconfig", r.Kubeconfig))
		labtest.Check(t, err)
		left, err := r.Kubectl(t.Context(), "get", "nodes,clusterroles,clusterrolebindings,roles,validatingadmissionpolicies,daemonsets", "--all-namespaces", "-o",
			"jsonpath={range .items[*]}{.metadata.name} {.metadata.annotations} {.status.conditions[*].type} {end}")
		if labtest.Check(t, err); strings.Contains(left, "nodeagent") || strings.Contains(left, "Problem") {
			t.Errorf("there is still %s", left)
		}
	})
}

// agentMetric returns the value of one series, as the agent's pod serves it.
func (r *rig) agentMetric(t *testing.T, series string) (string, error) {
	served, err := r.Sh(t.Context(), "busybox wget -q -O - "+lab.AgentURL+"/metrics")
	_, rest, found := strings.Cut(served, "\n"+series+" ")
	if !found {
		return "", errors.Join(err, errors.New("the agent serves no "+series))
	}
	value, _, _ := strings.Cut(rest, "\n")
	return value, nil
}

// awaitFreshTick waits for a tick that began after the call. The next to end may have begun before it.
func (r *rig) awaitFreshTick(t *testing.T) {
	t.Helper()
	ticks := map[string]bool{}
	labtest.Await(t, lab.Patience, "the agent's next tick", func() error {
		last, err := r.agentMetric(t, "nodeagent_last_look_timestamp_seconds")
		if err != nil {
			return err
		}
		if ticks[last] = true; len(ticks) < 3 {
			return errors.New("its last tick was at " + last)
		}
		return nil
	})
}
