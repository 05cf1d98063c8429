//go:build linux

package integration

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func TestSystemdAndItsDaemonsUpset(t *testing.T) {
	s := newSite(t)
	s.start(program)
	s.stillWorks("before")
	noLeak := s.leakCheck()
	for i, upset := range []string{
		"systemctl restart dbus", "systemctl daemon-reload", "systemctl daemon-reexec", "systemctl restart systemd-journald",
		"journalctl --rotate; journalctl --quiet --vacuum-files=1", "journalctl --relinquish-var", "journalctl --flush",
		"systemctl kill --signal STOP systemd-journald; (sleep 3; systemctl kill --signal CONT systemd-journald) >/dev/null 2>&1 &",
		"truncate --size 4096 /var/log/journal/*/system.journal; echo wake | systemd-cat; sleep 1",
	} {
		s.sh(upset)
		s.stillWorks(fmt.Sprint("after-", i))
	}
	if others := slices.DeleteFunc(s.eventReasons(), func(r string) bool { return r == "DelegationMismatch" || r == "PodCgroupsHealthy" }); len(others) > 0 {
		t.Errorf("it also said %v", others)
	}
	noLeak()
}

func TestADeadBusIsToldFromADeadSystemd(t *testing.T) {
	s := newSite(t)
	s.configure("thresholds: {systemdGrace: 1s}")
	s.start(program)
	s.stillWorks("before")
	noLeak := s.leakCheck()
	// Only a process that systemd can see may use its private socket.
	check := func() string {
		return s.runCommand(1, s.Host.Command(t.Context(), program, "check", "--host-root", s.Host.Root, "--config", s.config))
	}
	s.sh("systemctl kill --signal STOP dbus.service")
	contains(t, check(), "SystemdProblem PROBLEM DBusUnresponsive")
	s.sh("systemctl kill --signal CONT dbus.service")
	s.check(s.Host.Signal(syscall.SIGSTOP))
	contains(t, check(), "SystemdProblem PROBLEM SystemdUnresponsive")
	s.await(systemdProblem, corev1.ConditionTrue, "SystemdUnresponsive")
	s.stillFindsDelegationWhileSystemdHangs()
	s.check(s.Host.Signal(syscall.SIGCONT))
	s.stillWorks("after")
	noLeak()
}

// One source that hangs must hold up no other.
func (s *site) stillFindsDelegationWhileSystemdHangs() {
	pod := s.breakKubelet("during")
	s.await(cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
	s.check(s.AddCgroup(string(pod.UID)))
}

func TestSystemdThatIsFullOrMakesNoCgroups(t *testing.T) {
	s := newSite(t)
	s.configure("thresholds: {systemdGrace: 1s, maxUnits: 5}")
	s.sh("echo 1 >/sys/fs/cgroup/cgroup.max.descendants")
	s.start(program)
	s.await(cgroupProblem, corev1.ConditionTrue, "CgroupLimitReached")
	s.await(systemdProblem, corev1.ConditionTrue, "TooManyUnits")
	s.configure("thresholds: {systemdGrace: 1s}")
	contains(t, s.await(systemdProblem, corev1.ConditionTrue, "SliceCreationFailed").Message, "its cgroup did not appear", "The cause is CgroupLimitReached")
	s.sh("echo max >/sys/fs/cgroup/cgroup.max.descendants")
	s.awaitHealthy()
}

var outage = flag.Duration("outage", 5*time.Second, "how long the API server stays away")

func TestAPIServerUpset(t *testing.T) {
	s := newSite(t)
	s.configure("thresholds: {unknownGrace: 1s}")
	s.start(program)
	s.stillWorks("before")
	noLeak := s.leakCheck()

	// A restart also expires the watches, as the new server's cache starts later.
	s.StopAPIServer()
	s.awaitMetric(`nodeagent_condition{status="Unknown",type="PodCgroupProblem"}`, is(1))
	time.Sleep(*outage)
	_, err := s.Get(t.Context(), lab.AgentURL+"/healthz")
	s.check(err)
	s.check(s.StartAPIServer(t.Context()))
	s.stillWorks("after-an-outage")

	s.request("DELETE", nodePath, "")
	s.check(s.AddNode(t.Context(), lab.NodeName, ""))
	s.awaitHealthy()
	noLeak()
}

func TestAThrottledAgentBacksOffAndLosesNothing(t *testing.T) {
	s := newSite(t)
	proxy, err := s.StartProxy(t.Context(), s.agentToken())
	s.check(err)
	s.start(program, "--kubeconfig="+proxy.Kubeconfig)
	s.stillWorks("before")
	noLeak := s.leakCheck()
	proxy.Throttle.Store(true)
	proxy.Requests()
	began, tries := time.Now(), 0
	pod := s.breakKubelet("throttled")
	labtest.Await(t, soon, "five tries", func() error {
		if tries += proxy.Requests()["PATCH"]; tries < 5 {
			return fmt.Errorf("it has tried %d times", tries)
		}
		return nil
	})
	// The pauses start at 100 ms and double. A slow machine only makes them longer.
	if took := time.Since(began); took < 1500*time.Millisecond {
		t.Errorf("it tried %d times in %s", tries, took)
	}
	proxy.Throttle.Store(false)
	s.await(cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
	s.event("DelegationMismatch", "default/throttled")
	s.check(s.AddCgroup(string(pod.UID)))
	s.stillWorks("after")
	noLeak()
}

func TestKilledAHundredTimes(t *testing.T) {
	s := newSite(t)
	s.start(released)
	s.breakKubelet("web")
	found := s.await(cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
	s.event("DelegationMismatch", "")
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		s.agent.Kill()
		s.start(released)
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
	}
	s.awaitMetric(`nodeagent_source_up{source="reporting"}`, is(1))
	if now := s.await(cgroupProblem, corev1.ConditionTrue, ""); now != found || len(s.eventReasons()) != 1 {
		t.Errorf("the condition went from %+v to %+v, with the events %v", found, now, s.eventReasons())
	}
	s.noProbeUnits()
}

func TestAFloodThatOutrunsTheReader(t *testing.T) {
	s := newSite(t)
	s.start(released)
	s.stillWorks("before")
	// The pages of its own file come back as their code runs, and are no growth.
	noLeak, idle := s.leakCheck(), s.procStatus("RssAnon")
	// No journald outruns the reader, so the reader is held back.
	s.check(syscall.Kill(s.agent.PID(), syscall.SIGSTOP))
	pipe, err := s.OpenKubeletLog()
	s.check(err)
	flood := bufio.NewWriter(pipe)
	const lines = 60_000
	for i := range lines {
		_, _ = fmt.Fprintf(flood, `E0101 00:00:00.000000 1 pod_workers.go:1] "Error syncing pod, skipping" err="failed to \"CreatePodSandbox\": no %d" pod="a/b%[1]d" podUID=%[1]d`+"\n", i)
	}
	s.check(errors.Join(flood.Flush(), pipe.Close(), syscall.Kill(s.agent.PID(), syscall.SIGCONT)))
	s.awaitMetric(`nodeagent_kubelet_errors_total{reason="SandboxFailing",scope="node"}`, is(lines))
	s.stillWorks("after")
	if grown := s.procStatus("RssAnon") - idle; grown > 12<<10 || s.metric(`nodeagent_source_up{source="systemd"}`) != 1 {
		t.Errorf("it grew by %d KiB, or lost systemd", grown)
	}
	noLeak()
}

func TestRepairHoldsAndActsOnARealSystemd(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	s.sh("mkdir -p /var/lib/nodeagent; mount -t tmpfs -o size=4k tmpfs /var/lib/nodeagent")
	run := s.sh("systemctl show --property InvocationID kubelet")
	s.configure("repair: {settle: 1s}")
	s.start(program, "--repair=dry-run")
	pod := s.breakKubelet("web")
	s.event("RepairHeld", "under 30 s old")
	s.event("RepairDryRun", "Would restart kubelet.service for DelegationMismatch. Set --repair=on")

	// Each new agent checks at once, where a held one would wait.
	held := func(text string) {
		t.Helper()
		s.stop()
		s.check(s.Say(lab.DelegationFailure(pod))) // As the kubelet's next try would.
		s.start(program, "--repair=on")
		s.event("RepairHeld", text)
	}
	s.kubectl("annotate", "namespace", "nodeagent", "nodeagent/pause-repair=a freeze")
	held("paused for the whole fleet: a freeze")
	s.kubectl("taint", "node", lab.NodeName, "ToBeDeletedByClusterAutoscaler:NoSchedule")
	s.kubectl("annotate", "namespace", "nodeagent", "nodeagent/pause-repair-")
	held("has the taint ToBeDeletedByClusterAutoscaler")
	s.kubectl("annotate", "node", lab.NodeName, "machineconfiguration.openshift.io/desiredConfig=new")
	s.kubectl("taint", "node", lab.NodeName, "ToBeDeletedByClusterAutoscaler-")
	held("has not rebooted it yet")
	s.stop()
	s.kubectl("annotate", "node", lab.NodeName, "machineconfiguration.openshift.io/desiredConfig-")
	s.sh("mount -o remount,ro /var/lib/nodeagent")
	s.start(program, "--repair=on")
	s.event("RepairHeld", "read-only file system")
	s.stop()
	s.sh("mount -o remount,rw /var/lib/nodeagent; rm -f /var/lib/nodeagent/repair.json; head -c 4096 /dev/zero >/var/lib/nodeagent/filler")
	s.start(program, "--repair=on")
	s.event("RepairHeld", "no space left on device")
	s.sh("echo '{' >/var/lib/nodeagent/repair.json || true")
	held("repair.json is damaged")
	s.sh("mount -o remount,size=8m /var/lib/nodeagent; echo >>/etc/systemd/system/kubelet.service; rm /var/lib/nodeagent/repair.json")
	held("kubelet.service has changed")
	contains(t, s.run(1, append([]string{"check"}, s.NodeFlags()...)...), "Held (ConfigChanged)")
	contains(t, s.run(1, "status"), "held: ConfigChanged")
	if s.sh("systemctl show --property InvocationID kubelet") != run {
		t.Fatal("the kubelet was restarted")
	}

	s.configure("repair: {settle: 1s, ignore: [ConfigChanged]}")
	s.failUntilRestarted(lab.DelegationFailure(pod))
	s.event("RepairStarted", "")
	// The slot outlives the agent, and the next one finishes the repair.
	s.agent.Kill()
	contains(t, s.run(1, "status"), "repair-0: node1 has tried a remedy for DelegationMismatch")
	s.check(s.AddCgroup(string(pod.UID)))
	s.start(program, "--repair=on")
	s.event("RepairCured", "")
	s.awaitMetric("nodeagent_repair_slot_timestamp_seconds", is(0))
	saved, _ := filepath.Glob(s.Host.Root + "/var/lib/nodeagent/evidence/*")
	contains(t, s.run(1, append([]string{"analyze"}, saved...)...), "DelegationMismatch", "default/web")
	if _, err := os.Stat(s.Host.Root + "/var/lib/nodeagent/repair.json"); err != nil || s.sh("systemctl show --property InvocationID kubelet") == run {
		t.Errorf("there is no state (%v), or there was no restart", err)
	}
}
