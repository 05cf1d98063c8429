//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	// mistakesLast is longer than the agent has taken to taint a node for slow hooks.
	mistakesLast = 6 * time.Minute
	tenantLabel  = "lab.test/mistake"
)

var tenants = []string{"red", "green", "blue"}

// tenantsMistakes needs every action on, and a stand-in, so that the node could be tainted.
func (r *rig) tenantsMistakes(t *testing.T) {
	stopAlarms, kubelet, told := r.recordAlarms(t), r.kubeletRun(t), r.eventNames(t)
	cursor := labtest.Sh(t, r, "journalctl --lines 0 --show-cursor | sed -n 's/^-- cursor: //p'")
	for _, tenant := range tenants {
		r.kubectlOK(t, "create", "namespace", tenant)
	}
	labtest.Check(t, r.PrepareMistakes(t.Context(), tenants...))
	r.deleteInHook(t)
	for _, m := range lab.Mistakes() {
		r.awaitLowLoad(t)
		for _, tenant := range tenants {
			r.createDeployment(t, lab.Pod(m.Name, ofTenant(tenant, m.Name), m.Change), 1)
		}
	}
	journal := "journalctl --unit kubelet --after-cursor '" + cursor + "'"
	r.awaitMistakes(t, journal)
	began, pods := time.Now(), r.tenantPods(t)

	time.Sleep(mistakesLast)
	t.Logf("%d pods showed their mistakes for %s, and the load is %s", len(pods), since(began), labtest.Sh(t, r, "cat /proc/loadavg"))
	if now := r.tenantPods(t); !slices.Equal(now, pods) {
		t.Errorf("the pods were %v, and are now %v", pods, now)
	}
	r.awaitAllClear(t)
	r.awaitQuarantine(t, 0, "")
	if alarms := stopAlarms(); len(alarms) > 0 || r.kubeletRun(t) != kubelet {
		t.Errorf("the agent raised %q, or restarted the kubelet", alarms)
	}
	events, err := r.AgentEvents(t.Context())
	labtest.Check(t, err)
	for _, event := range events {
		if !slices.Contains(told, event.Name) && event.Reason != "CanaryPassed" {
			t.Errorf("the agent sent %s: %s", event.Reason, event.Message)
		}
	}
	r.commandsBlameNoNode(t, labtest.Sh(t, r, journal))
	r.removeMistakes(t)
}

func (r *rig) eventNames(t *testing.T) (names []string) {
	events, err := r.AgentEvents(t.Context())
	labtest.Check(t, err)
	for _, event := range events {
		names = append(names, event.Name)
	}
	return names
}

func ofTenant(tenant, mistake string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Namespace, pod.Labels = tenant, map[string]string{tenantLabel: mistake} }
}

// deleteInHook leaves two workloads Terminating, for as long as their hooks run.
func (r *rig) deleteInHook(t *testing.T) {
	for _, tenant := range tenants[:2] {
		r.create(t, "deleted", ofTenant(tenant, "deleted"), lab.SlowHook)
	}
	r.awaitHooks(t, 2)
	r.kubectlOK(t, "delete", "pods", "--all-namespaces", "--selector", tenantLabel, "--wait=false")
}

func (r *rig) awaitHooks(t *testing.T, count int) {
	labtest.Await(t, lab.Patience, fmt.Sprint(count, " hooks to run"), func() error {
		return r.Do(t.Context(), fmt.Sprintf("sleep 2; test $(pgrep -cxf '%s') = %d", lab.HookCommand, count))
	})
}

func (r *rig) awaitMistakes(t *testing.T, journal string) {
	r.awaitHooks(t, 2+len(tenants))
	labtest.Await(t, lab.Patience, "each mistake to show in the journal", func() error {
		lines := strings.Split(labtest.Sh(t, r, "sleep 5; "+journal+" --output cat | grep 'Error syncing pod' || true"), "\n")
		for _, m := range lab.Mistakes() {
			for _, tenant := range tenants {
				shows := func(line string) bool {
					return strings.Contains(line, `pod="`+tenant+"/"+m.Name+"-") && strings.Contains(line, m.Logs)
				}
				if m.Logs != "" && !slices.ContainsFunc(lines, shows) {
					return fmt.Errorf("that of %s/%s is not there", tenant, m.Name)
				}
			}
		}
		return nil
	})
}

// tenantPods returns the UIDs of the Deployments' pods that are on the node and not being deleted.
func (r *rig) tenantPods(t *testing.T) (uids []types.UID) {
	list, err := lab.Get[corev1.PodList](t.Context(), r.Cluster, "/api/v1/pods?labelSelector="+tenantLabel)
	labtest.Check(t, err)
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && pod.Spec.NodeName == lab.NodeName {
			uids = append(uids, pod.UID)
		}
	}
	if want := len(lab.Mistakes()) * len(tenants); len(uids) != want {
		t.Errorf("%d of %d pods are on the node", len(uids), want)
	}
	return uids
}

// commandsBlameNoNode wants exit code 0 from status, and from analyze of the kubelet's journal.
func (r *rig) commandsBlameNoNode(t *testing.T, journal string) {
	dir := t.TempDir()
	program, err := lab.BuildAgent(t.Context(), dir)
	saved := filepath.Join(dir, "kubelet.log")
	labtest.Check(t, errors.Join(err, os.WriteFile(saved, []byte(journal), 0o600)))
	for _, args := range [][]string{{"status", lab.NodeName, "--kubeconfig", r.Kubeconfig}, {"analyze", saved}} {
		if out, err := r.lab.Output(exec.CommandContext(t.Context(), program, args...)); err != nil {
			t.Errorf("%s: %v\n%s", args[0], err, out)
		}
	}
}

func (r *rig) removeMistakes(t *testing.T) {
	for _, tenant := range tenants {
		r.kubectlOK(t, "delete", "deployments", "--all", "--namespace", tenant)
	}
	labtest.Await(t, lab.Patience, "the tenants' pods to go", func() error {
		labtest.Check(t, r.EndHooks(t.Context()))
		if left := r.kubectlOK(t, "get", "pods", "--all-namespaces", "--selector", tenantLabel, "--output", "name"); strings.Contains(left, "pod/") {
			return errors.New(left)
		}
		return nil
	})
}
