//go:build linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	realhost "github.com/nodeagent/nodeagent/internal/remedy/restart/host"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/systemd"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// repairPatience covers the 30 s that a new kubelet is left alone.
const repairPatience = 2 * time.Minute

func (s *site) kubeletInvocation() string {
	return s.sh("systemctl show --property InvocationID kubelet")
}

// slotHolders lists the holder of each Lease that has one.
func (s *site) slotHolders() string {
	holders := s.kubectl("get", "leases", "--namespace", lab.AgentNamespace, "-o", "jsonpath={.items[*].spec.holderIdentity}")
	return strings.Join(strings.Fields(holders), " ")
}

func (s *site) awaitSlotHolders(want string) {
	s.t.Helper()
	labtest.Await(s.t, soon, "the slots' holders to be "+want, func() error {
		if got := s.slotHolders(); got != want {
			return errors.New("they are " + got)
		}
		return nil
	})
}

// failUntilRestarted has the kubelet log a failure again and again, until a new one runs.
func (s *site) failUntilRestarted(line string) {
	s.t.Helper()
	run := s.kubeletInvocation()
	labtest.Await(s.t, repairPatience, "the kubelet's restart", func() error {
		if s.kubeletInvocation() != run {
			return nil
		}
		time.Sleep(time.Second)
		return errors.Join(s.Say(line), errors.New("it is the same one"))
	})
}

func (s *site) awaitRepairEvent(reason, text string) corev1.Event {
	s.t.Helper()
	event, err := s.AwaitEvent(s.t.Context(), repairPatience, reason, text)
	s.check(err)
	return event
}

// containerStatus is JSON for a list of one container in that state.
func containerStatus(name, state string) string {
	return fmt.Sprintf(`[{"name":%q,"image":"i","imageID":"i","ready":false,"restartCount":0,"state":%s}]`, name, state)
}

// startSidecarJob returns a function that ends the Job's pod as the kubelet does: the sidecar dies of SIGTERM.
func (s *site) startSidecarJob(name string) (end func(phase corev1.PodPhase, exitCode int)) {
	job, err := s.AddPod(s.t.Context(), lab.Pod(name, func(pod *corev1.Pod) {
		pod.Spec.RestartPolicy, pod.OwnerReferences = corev1.RestartPolicyNever, owner("Job", name, "1")
		pod.Spec.InitContainers = []corev1.Container{{Name: "proxy", Image: "i", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	}), lab.Admitted())
	s.check(errors.Join(err, s.AddCgroup(string(job.UID))))
	set := func(phase corev1.PodPhase, main, proxy string) {
		s.request("PATCH", "/api/v1/namespaces/default/pods/"+name+"/status", fmt.Sprintf(
			`{"status":{"phase":%q,"containerStatuses":%s,"initContainerStatuses":%s}}`,
			phase, containerStatus("main", main), containerStatus("proxy", proxy)))
	}
	started := time.Now().Format(time.RFC3339)
	running := fmt.Sprintf(`{"running":{"startedAt":%q}}`, started)
	set(corev1.PodRunning, running, running)
	return func(phase corev1.PodPhase, exitCode int) {
		const ended = `{"terminated":{"exitCode":%d,"startedAt":%q,"finishedAt":%q}}`
		now := time.Now().Format(time.RFC3339)
		set(phase, fmt.Sprintf(ended, exitCode, started, now), fmt.Sprintf(ended, 143, started, now))
	}
}

func TestRepairWaitsForTheRetryAndJobsThatEndAreNoHarm(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	s.configure("repair: {settle: 5s}")
	endBackup, endReport := s.startSidecarJob("backup"), s.startSidecarJob("report")
	s.start(program, "--repair=on")
	s.awaitHealthy()
	time.Sleep(restart.YoungKubelet) // So that nothing but the retry stands in the way.

	web, err := s.AddPod(t.Context(), lab.Pod("web"), lab.Admitted())
	s.check(err)
	line := strings.Replace(lab.DelegationFailure(web), "Delegation not available for unit type", "dbus: connection closed by user", 1)
	s.check(s.Say(line))
	s.awaitRepairEvent("RepairHeld", "StaleDBusConnection (AwaitingRetry)")
	if reasons := s.eventReasons(); slices.Contains(reasons, "RepairStarted") || s.slotHolders() != "" {
		t.Fatalf("one line led to %v", reasons)
	}

	s.failUntilRestarted(line)
	contains(t, s.sh("cat /var/lib/nodeagent/repair.json"), "default/backup", "default/report")
	endBackup(corev1.PodSucceeded, 0)
	endReport(corev1.PodFailed, 1)
	s.check(s.AddCgroup(string(web.UID)))
	s.awaitRepairEvent("RepairCured", "no running pod suffered")
	s.awaitSlotHolders("")
}

func TestARelapseIsTriedAgainAndAKubeletThatDiesIsNoCure(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	s.configure("repair: {slots: 2, settle: 4m}")
	s.start(program, "--repair=on")
	web := s.breakKubelet("web")
	s.failUntilRestarted(lab.DelegationFailure(web))
	s.failUntilRestarted(lab.DelegationFailure(web))
	s.event("RepairFailed", "the new kubelet has the same fault")
	s.awaitSlotHolders(lab.NodeName)

	s.check(s.AddCgroup(string(web.UID)))
	labtest.Await(t, soon, "a pod to get past the fault", func() error {
		_, err := s.Host.Sh(t.Context(), "grep proof /var/lib/nodeagent/repair.json")
		return err
	})
	s.sh("systemctl kill --signal KILL kubelet")
	contains(t, s.event("RepairFailed", "did not stay up").Message, "The node keeps its repair slot")
	s.awaitSlotHolders(lab.NodeName)

	// The agent has no pod, like a host service, so cleanup cannot tell that it runs.
	s.kubectl("annotate", "namespace", lab.AgentNamespace, remedy.PauseAnnotation+"=change freeze")
	s.kubectl("annotate", "node", lab.NodeName, remedy.PauseAnnotation+"=disk swap")
	contains(t, s.run(0, "cleanup"), "kubectl annotate namespace nodeagent nodeagent/pause-repair-",
		"kubectl annotate node node1 nodeagent/pause-repair-", "kubectl delete lease --namespace nodeagent repair-0")
	contains(t, s.request("GET", "/api/v1/namespaces/nodeagent", ""), "change freeze")
	contains(t, s.request("GET", nodePath, ""), "disk swap")
	s.awaitSlotHolders(lab.NodeName)
}

// The ticks here are made up, so that they still show the kubelet that a person has just stopped.
func TestAKubeletStoppedSinceTheTickCostsNoSlot(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	client, host := s.clientFor(lab.NodeName, s.agentToken()), realhost.New(source.Options{HostRoot: s.Host.Root})
	options := restart.Options{Mode: remedy.On, StateDir: t.TempDir(), Host: host, Fleet: fleet.New(watch.NewView(client, func() {}), client, lab.AgentNamespace)}
	runner, out := restartRunner(options, restart.DefaultPolicy())
	s.sh("systemctl stop kubelet")
	started := time.Now().Add(-time.Hour)
	for range 4 {
		runner.Step(t.Context(), sickTick(started))
	}
	if saved, _ := os.ReadDir(options.StateDir); out.status.Hold != restart.KubeletStopped || len(saved) > 0 || s.slotHolders() != "" {
		t.Errorf("got %+v, and the slots' holders %q", out.status, s.slotHolders())
	}

	// A failed unit stays loaded, and systemd answers a try-restart of it with success.
	s.sh("systemctl start kubelet; systemctl kill --signal KILL kubelet; while systemctl is-active kubelet; do sleep 0.1; done")
	if err := host.Restart(t.Context(), "kubelet.service"); !errors.Is(err, systemd.ErrNotSent) {
		t.Errorf("a restart of a dead kubelet gave %v", err)
	}
}

func TestAStandbyAgentTakesOverWithThePresentConfig(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	s.start(program, "--repair=on")
	s.awaitHealthy()
	standby, err := s.StartAgent(t.Context(), program, "--config="+s.config, "--repair=on", "--listen=127.0.0.1:20259")
	s.check(err)
	standbySays := func(text string) {
		labtest.Await(t, soon, "the standby agent to log "+text, func() error {
			if !strings.Contains(standby.Log(), text) {
				return errors.New(standby.Log())
			}
			return nil
		})
	}
	standbySays("standing by")

	s.configure("{disabledReasons: [DelegationMismatch], rules: [{reason: Marker, condition: Marked, pattern: a marker}]}")
	s.await("Marked", corev1.ConditionFalse, "")
	s.breakKubelet("web")
	s.stop()
	standbySays("watching the node")
	s.check(s.Say("a marker"))
	s.event("Marker", "") // Events are sent in order.
	if reasons := s.eventReasons(); slices.Contains(reasons, "DelegationMismatch") || slices.Contains(reasons, "RepairHeld") {
		t.Errorf("with the reason disabled it said %v", reasons)
	}
}
