//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const canariesPath = "/api/v1/namespaces/" + evidence.CanaryNamespace + "/pods"

func (r *rig) kubectlOK(t *testing.T, args ...string) string {
	t.Helper()
	out, err := r.Kubectl(t.Context(), args...)
	labtest.Check(t, err)
	return out
}

// awaitCanary waits until the node's last run is later than after and has that result, if one is given, and no request is left.
func (r *rig) awaitCanary(t *testing.T, after time.Time, result evidence.CanaryResult) (run evidence.CanaryRun) {
	t.Helper()
	labtest.Await(t, lab.Patience, "a canary whose result is "+string(result), func() error {
		node, err := r.GetNode(t.Context())
		run, _ = cluster.LastCanary(&node)
		_, asked := node.Annotations[cluster.RunCanaryAnnotation]
		if err == nil && (asked || result != "" && run.Result != result || !run.Time.After(after)) {
			err = fmt.Errorf("the last is %+v", run)
		}
		return err
	})
	return run
}

func (r *rig) askCanary(t *testing.T) evidence.CanaryRun {
	t.Helper()
	r.kubectlOK(t, "annotate", "node", lab.NodeName, cluster.RunCanaryAnnotation+"=now")
	return r.awaitCanary(t, time.Time{}, "")
}

func (r *rig) awaitNoCanary(t *testing.T) {
	t.Helper()
	labtest.Await(t, lab.Patience, "the canary to go", func() error {
		pods, err := lab.Get[corev1.PodList](t.Context(), r.Cluster, canariesPath)
		if len(pods.Items) > 0 {
			return errors.New("it is " + string(pods.Items[0].Status.Phase))
		}
		return err
	})
}

// canary needs quarantine on, a stand-in, and a node that has had no user's pod.
func (r *rig) canary(t *testing.T) {
	r.step(t, "one runs when the agent starts", func(t *testing.T) {
		run := r.awaitCanary(t, time.Time{}, evidence.CanaryPassed)
		t.Logf("%+v", run)
		if run.Trigger != "start" || run.Seconds <= 0 {
			t.Errorf("got %+v", run)
		}
		r.awaitNoCanary(t)
	})
	r.step(t, "a quota or a missing image means that it cannot tell", r.canaryCannotTell)
	r.step(t, "one runs when the bus has restarted", func(t *testing.T) {
		before := r.askCanary(t)
		// A test of paths follows a request, and one that started after the restart would make another run needless.
		labtest.Await(t, lab.Patience, "the paths to be tested", func() error {
			node, err := r.GetNode(t.Context())
			if paths := cluster.Paths(&node); paths.Time.Before(before.Time) || paths.Passed != evidence.PathExec|evidence.PathHTTP {
				return errors.Join(err, fmt.Errorf("the record is %+v", paths))
			}
			return nil
		})
		r.awaitNoCanary(t)
		labtest.Sh(t, r, "systemctl restart dbus")
		if run := r.awaitCanary(t, before.Time, evidence.CanaryPassed); run.Trigger != "restart" {
			t.Errorf("got %+v", run)
		}
		contains(t, labtest.Sh(t, r, "/proc/$(pgrep "+lab.AgentProcess+")/exe check --kubeconfig /etc/kubernetes/kubelet.conf --node-name node1"),
			"canary passed", "on restart. The canary started in")
		r.awaitNoCanary(t)
	})
	r.step(t, "it alone finds that the network plugin is gone", r.canaryFindsNetwork)
}

func (r *rig) canaryCannotTell(t *testing.T) {
	stop := r.recordAlarms(t)
	inNamespace := func(args ...string) string {
		return r.kubectlOK(t, append(args, "--namespace", evidence.CanaryNamespace)...)
	}

	inNamespace("create", "quota", "none", "--hard", "pods=0")
	inNamespace("wait", "quota/none", "--for", "jsonpath={.status.hard.pods}=0")
	contains(t, r.askCanary(t).Message, "a ResourceQuota refuses the canary")
	inNamespace("delete", "quota", "none")

	// The admission policy can learn of a new image a moment later than the agent, so it may take a second request.
	tryImage := func(image, want string) {
		r.kubectlOK(t, "annotate", "--overwrite", "namespace", evidence.CanaryNamespace, "nodeagent/canary-image="+image)
		inNamespace("set", "image", "daemonset/nodeagent-canary", "*="+image)
		labtest.Await(t, lab.Patience, "a canary that says "+want, func() error {
			if message := r.askCanary(t).Message; !strings.Contains(message, want) {
				return errors.New(message)
			}
			return nil
		})
	}
	tryImage("localhost/absent:1", "is not present with pull policy of Never")
	tryImage(lab.AgentImage, "The canary started in")
	r.event(t, "CanaryInconclusive", "its image must be on the node already")
	r.awaitNoCanary(t)
	if alarms := stop(); len(alarms) > 0 {
		t.Errorf("the agent raised %q", alarms)
	}
}

func (r *rig) canaryFindsNetwork(t *testing.T) {
	fix, err := r.RemoveNetworkPlugin(t.Context())
	labtest.Check(t, err)
	began := time.Now()
	labtest.Sh(t, r, "systemctl restart containerd")
	found := r.await(t, 90*time.Second-time.Since(began), syncProblem, corev1.ConditionTrue, "SandboxFailing")
	t.Logf("named after %s: %s", since(began), found.Message)
	// The message gives a rate if the step before has just had canaries pass.
	want := regexp.MustCompile(`the network plugin is broken(, since its program is gone)?\. The canary (cannot start|failed to start in \d of \d runs)`)
	if !want.MatchString(found.Message) {
		t.Errorf("the message does not match %s", want)
	}
	if run := r.awaitCanary(t, time.Time{}, evidence.CanaryFailed); run.Stage != "sandbox" {
		t.Errorf("got %+v", run)
	}

	// The next agent must take over the stuck canary, and the finding.
	labtest.Sh(t, r, "pkill -KILL "+lab.AgentProcess)
	labtest.Await(t, lab.Patience, "a new agent", func() error {
		return r.Do(t.Context(), "sleep 1; grep -q 'watching the node' /var/log/pods/nodeagent_*/nodeagent/1.log")
	})
	r.await(t, 0, syncProblem, corev1.ConditionTrue, "SandboxFailing")
	r.awaitQuarantine(t, lab.Patience, "SandboxFailing")

	labtest.Check(t, fix(t.Context()))
	fixed := time.Now()
	r.await(t, 120*time.Second, syncProblem, corev1.ConditionFalse, "")
	t.Logf("cleared %s after the fix", since(fixed))
	r.awaitCanary(t, time.Time{}, evidence.CanaryPassed)
	r.awaitNoCanary(t)
	r.awaitQuarantine(t, lab.Patience, "")
	r.event(t, "QuarantineLifted", "the canary has run")
}

// canaryCuresDelegation needs a kubelet 1.15 that has had no user's pod.
func (r *rig) canaryCuresDelegation(t *testing.T) {
	r.awaitCanary(t, time.Time{}, evidence.CanaryPassed)
	cures, began := r.countEvents(t, "RepairCured"), time.Now()
	labtest.Check(t, r.BreakDelegation(t.Context(), 1))
	contains(t, r.await(t, lab.Patience, cgroupProblem, corev1.ConditionTrue, "DelegationMismatch").Message, "The canary cannot start")
	t.Logf("found after %s", since(began))
	r.awaitEvents(t, "RepairCured", cures+1)
	t.Logf("cured after %s", since(began))
	r.awaitHealthy(t)
	r.awaitCanary(t, time.Time{}, evidence.CanaryPassed)
	r.awaitNoCanary(t)
	if pods := r.kubectlOK(t, "get", "pods", "--output", "name"); pods != "" {
		t.Errorf("the node has had a user's pod: %s", pods)
	}
}
