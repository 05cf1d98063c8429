//go:build e2e && linux

// Package e2e runs the real image, with the shipped manifests, on a real node.
package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	cgroupProblem  = "PodCgroupProblem"
	systemdProblem = "SystemdProblem"
	syncProblem    = "KubeletSyncProblem"
	podProblem     = "SystemPodProblem"
)

// A rig is a cluster with an agent on it. Its methods look at the first node.
type rig struct {
	*lab.Node
	nodes        []*lab.Node
	lab          *lab.Lab
	bystanderPID string
}

// The first test that needs the deb builds it for the rest.
var deb string

func boot(t *testing.T, options lab.Options) *rig {
	l := labtest.Open(t)
	nodes, err := l.StartNodes(t.Context(), options)
	labtest.Check(t, err)
	return &rig{Node: nodes[0], nodes: nodes, lab: l}
}

// on returns a rig that looks at another node.
func (r *rig) on(n *lab.Node) *rig { return &rig{Node: n, nodes: r.nodes, lab: r.lab} }

// buildDeb must come before installService, and before any step that is timed.
func (r *rig) buildDeb(t *testing.T) {
	if deb == "" {
		var err error
		deb, err = r.lab.BuildDeb(t.Context())
		labtest.Check(t, err)
	}
}

// deploy installs the DaemonSet, and waits for its first verdicts.
func (r *rig) deploy(t *testing.T, config string, variables ...string) {
	labtest.Check(t, lab.Deploy(t.Context(), r.nodes, config, variables...))
	for _, n := range r.nodes {
		r.on(n).awaitHealthy(t)
	}
}

func (r *rig) awaitHealthy(t *testing.T) {
	t.Helper()
	for _, condition := range []string{cgroupProblem, systemdProblem, syncProblem} {
		r.await(t, lab.Patience, condition, corev1.ConditionFalse, "")
	}
}

// step runs a subtest that the next ones build on.
func (r *rig) step(t *testing.T, name string, f func(*testing.T)) {
	if !t.Run(name, f) {
		events, _ := r.Kubectl(t.Context(), "get", "events,pods", "--all-namespaces")
		t.Fatalf("%s\n%s", events, r.Logs(t.Context()))
	}
}

func (r *rig) await(t *testing.T, limit time.Duration, condition string, status corev1.ConditionStatus, reason string) corev1.NodeCondition {
	t.Helper()
	got, err := r.AwaitCondition(t.Context(), limit, condition, status, reason)
	labtest.Check(t, err)
	return got
}

func (r *rig) event(t *testing.T, reason, text string) corev1.Event {
	t.Helper()
	event, err := r.AwaitEvent(t.Context(), lab.Patience, reason, text)
	labtest.Check(t, err)
	return event
}

func (r *rig) countEvents(t *testing.T, reason string) int {
	events, err := r.AgentEvents(t.Context())
	labtest.Check(t, err)
	return len(slices.DeleteFunc(events, func(e corev1.Event) bool { return e.Reason != reason }))
}

func (r *rig) awaitEvents(t *testing.T, reason string, count int) {
	t.Helper()
	labtest.Await(t, lab.Patience, fmt.Sprint(count, " events of ", reason), func() error {
		if got := r.countEvents(t, reason); got != count {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

func (r *rig) create(t *testing.T, name string, changes ...func(*corev1.Pod)) corev1.Pod {
	t.Helper()
	pod, err := r.CreatePod(t.Context(), lab.Pod(name, append(slices.Clone(changes), r.Here)...))
	labtest.Check(t, err)
	return pod
}

func (r *rig) running(t *testing.T, limit time.Duration, name string) corev1.Pod {
	t.Helper()
	pod, err := r.AwaitPod(t.Context(), limit, name, corev1.PodRunning)
	labtest.Check(t, err)
	return pod
}

func (r *rig) remove(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		labtest.Check(t, r.DeletePod(t.Context(), name, true))
	}
}

// delete asks for the pods' deletion, and leaves the rest to the kubelet.
func (r *rig) delete(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		labtest.Check(t, r.DeletePod(t.Context(), name, false))
	}
}

func (r *rig) awaitGone(t *testing.T, limit time.Duration, names ...string) {
	t.Helper()
	labtest.Await(t, limit, "the pods to go", func() error {
		pods, err := r.Pods(t.Context(), names...)
		if len(pods) > 0 {
			return fmt.Errorf("%s is still there", pods[0].Name)
		}
		return err
	})
}

// unrelated names pods that are each a workload. The agent takes names that differ by a number for replicas.
func unrelated(prefix string, count int) []string {
	var names []string
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%c", prefix, 'a'+i))
	}
	return names
}

func since(began time.Time) time.Duration { return time.Since(began).Round(time.Second) }

func (r *rig) kubeletRun(t *testing.T) string {
	return labtest.Sh(t, r, "systemctl show --property InvocationID kubelet")
}

// bystander starts a pod that no repair may touch. untouched checks that its
// process is still the first one.
func (r *rig) bystander(t *testing.T) {
	r.create(t, "bystander", lab.Command("sleep", "777777"))
	r.running(t, lab.Patience, "bystander")
	r.bystanderPID = labtest.Sh(t, r, findBystander)
}

const findBystander = "pgrep -f 'sleep 77777[7]'"

func (r *rig) untouched(t *testing.T) {
	t.Helper()
	if now := labtest.Sh(t, r, findBystander); now != r.bystanderPID {
		t.Errorf("the bystander's process was %s, and is now %s", r.bystanderPID, now)
	}
}

// recordStates notes every state of the three node conditions until stop is called.
func (r *rig) recordStates(t *testing.T) (stop func() []string) {
	ctx, cancel := context.WithCancel(t.Context())
	var states []string
	var watch sync.WaitGroup
	watch.Go(func() {
		err := r.WatchNode(ctx, func(node corev1.Node) {
			for _, c := range node.Status.Conditions {
				state := fmt.Sprintf("%s=%s %s", c.Type, c.Status, c.Reason)
				if (c.Type == cgroupProblem || c.Type == systemdProblem || c.Type == syncProblem) && !slices.Contains(states, state) {
					states = append(states, state)
				}
			}
		})
		if !errors.Is(err, context.Canceled) {
			states = append(states, "the watch broke: "+err.Error())
		}
	})
	return func() []string {
		cancel()
		watch.Wait()
		slices.Sort(states)
		return states
	}
}

// recordAlarms notes each reason that the agent raises about the node, with its
// first message, until stop is called.
func (r *rig) recordAlarms(t *testing.T) (stop func() map[string]string) {
	alarms := map[string]string{}
	end := r.watchNode(t, func(node *corev1.Node) {
		for _, c := range node.Status.Conditions {
			blamesNode := strings.HasSuffix(string(c.Type), "Problem") && c.Type != podProblem
			if blamesNode && c.Status == corev1.ConditionTrue {
				alarms[c.Reason] = cmp.Or(alarms[c.Reason], c.Message)
			}
		}
	})
	return func() map[string]string {
		end()
		return alarms
	}
}

func (r *rig) installService(t *testing.T, config, flags string) {
	t.Helper()
	labtest.Check(t, r.InstallService(t.Context(), deb, config, flags))
}

func (r *rig) serviceSays(t *testing.T, text string) {
	t.Helper()
	labtest.Check(t, r.AwaitServiceLog(t.Context(), text))
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
