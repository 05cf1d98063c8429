//go:build linux

package integration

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

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const nodePath = "/api/v1/nodes/" + lab.NodeName

func TestReporting(t *testing.T) {
	s := newSite(t)
	s.request("PATCH", nodePath+"/status", `{"status":{"conditions":[{"type":"SomeoneElses","status":"True","reason":"Theirs"}]}}`)
	s.start(program)
	s.awaitHealthy()
	labtest.Await(t, soon, "readiness", func() error { _, err := s.Get(t.Context(), lab.AgentURL+"/readyz"); return err })
	if _, err := s.Get(t.Context(), lab.AgentURL+"/debug/pprof/heap"); err == nil {
		t.Error("it serves profiles unasked")
	}

	first := s.breakKubelet("first")
	found := s.await(cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
	s.breakKubelet("second")
	for range 50 {
		s.check(s.Say(lab.DelegationFailure(first)))
	}
	s.awaitMetric(`nodeagent_kubelet_errors_total{reason="DelegationMismatch",scope="node"}`, is(52))
	// A repair is weighed only once a pod has lacked its cgroup for more than a moment.
	var checked string
	labtest.Await(t, soon, "check to weigh a repair", func() error {
		if checked = s.run(1, append([]string{"check"}, s.NodeFlags()...)...); !strings.Contains(checked, "Repair") {
			return errors.New(checked)
		}
		return nil
	})
	contains(t, checked, "PodCgroupProblem PROBLEM DelegationMismatch", "default/first, default/second",
		"SystemdProblem ok", "refuses Delegate= on slices, as is normal", "Repair Held (")
	contains(t, s.run(1, "analyze", "-o", "json", s.Host.Root+"/var/log/journal"), `"reason": "DelegationMismatch", "scope": "node", "count": 52`)
	for _, form := range []string{"short", "short-iso", "cat", "json", "export"} {
		saved := filepath.Join(t.TempDir(), form)
		s.check(os.WriteFile(saved, []byte(s.sh("journalctl --all --output "+form)), 0o600))
		contains(t, s.run(1, "analyze", saved), "DelegationMismatch (PodCgroupProblem)", "52 lines", "Pods default/first, default/second")
	}

	// A new agent carries on, though the pods have gone and the journal has forgotten.
	s.stop()
	s.check(s.DeletePod(t.Context(), "first", true))
	s.check(s.DeletePod(t.Context(), "second", true))
	s.sh("journalctl --quiet --rotate --vacuum-files=1")
	s.start(program)
	s.awaitMetric(`problem_gauge{reason="DelegationMismatch",type="PodCgroupProblem"}`, is(1))
	if now := s.await(cgroupProblem, corev1.ConditionTrue, ""); now != found || !slices.Equal(s.eventReasons(), []string{"DelegationMismatch"}) {
		t.Errorf("the condition went from %+v to %+v, with the events %v", found, now, s.eventReasons())
	}

	s.request("PATCH", nodePath+"/status", `{"status":{"conditions":[{"type":"PodCgroupProblem","status":"False","reason":"Overwritten"}]}}`)
	if now := s.await(cgroupProblem, corev1.ConditionTrue, ""); !now.LastTransitionTime.Equal(&found.LastTransitionTime) {
		t.Errorf("after it was overwritten it is %+v", now)
	}
	s.sh("systemctl restart kubelet")
	s.event("PodCgroupsHealthy", "DelegationMismatch has cleared")
	s.await("SomeoneElses", corev1.ConditionTrue, "Theirs")
	s.run(0, "check", "--host-root", s.Host.Root)
}

func TestWhatCannotBeSeenIsUnknown(t *testing.T) {
	s := newSite(t)
	s.configure("thresholds: {unknownGrace: 1s}")
	for mount, want := range map[string][3]string{
		"run": {systemdProblem, "Mount the host's /run/dbus and /run/systemd", "SystemdUnreachable"},
		"sys": {cgroupProblem, "Mount the host's /sys/fs/cgroup", "CgroupsUnreadable"},
		"var": {syncProblem, "Mount the host's /run/log and /var/log", "KubeletLogUnreadable"},
	} {
		root := t.TempDir()
		for _, other := range []string{"run", "sys", "var"} {
			if other != mount {
				s.check(os.Symlink(s.Host.Root+"/"+other, root+"/"+other))
			}
		}
		s.start(program, "--host-root="+root)
		s.await(want[0], corev1.ConditionUnknown, want[2])
		s.event(want[2], want[1])
		contains(t, s.run(2, "check", "--host-root="+root), want[0]+" unknown", want[1])
		s.stop()
	}

	s.start(program)
	s.awaitHealthy()
	journals, _ := filepath.Glob(s.Host.Root + "/var/log/journal/*/system.journal")
	newer, err := os.ReadFile(journals[0])
	s.check(err)
	newer[12], newer[24] = newer[12]|0x80, newer[24]+1
	s.check(os.WriteFile(filepath.Dir(journals[0])+"/user-1.journal", newer, 0o600))
	contains(t, s.await(syncProblem, corev1.ConditionUnknown, "KubeletLogUnreadable").Message, "incompatible flag 0x80", "Upgrade nodeagent")
	s.check(os.Remove(filepath.Dir(journals[0]) + "/user-1.journal"))
	s.awaitHealthy()
	s.stop()

	s.request("PATCH", "/apis/rbac.authorization.k8s.io/v1/clusterroles/nodeagent", `{"rules":[{"apiGroups":[""],"resources":["nodes/status"],"verbs":["patch"]}]}`)
	s.start(program)
	contains(t, s.await(podProblem, corev1.ConditionUnknown, "PodsUnreadable").Message, "refuses to let the agent list and watch pods")
	s.check(s.MakeDeploy(t.Context()))
	s.awaitHealthy()
}

func TestConfigAndRules(t *testing.T) {
	s := newSite(t)
	s.check(os.WriteFile(filepath.Dir(s.config)+"/npd.json", []byte(`{"plugin": "journald", "pluginConfig": {"source": "dockerd"},
		"conditions": [{"type": "StoreProblem", "reason": "StoreIsFine", "message": "fine"}],
		"rules": [{"type": "permanent", "condition": "StoreProblem", "reason": "Corrupt", "pattern": "bad layer.*"}, {"type": "temporary", "reason": "Slow", "pattern": "slow"}]}`), 0o600))
	s.configure("rules: [{reason: DiskStalled, condition: DiskProblem, pattern: 'disk \\w+ stalled', clearAfter: 2s}]")
	s.start(program)
	s.await("DiskProblem", corev1.ConditionFalse, "")
	s.check(s.Say("disk sda stalled \x1b[2J"))
	contains(t, s.event("DiskStalled", "").Message, `stalled \x1b[2J`)
	s.event("NoRecentMatch", "DiskStalled has cleared")

	s.configure("rules:\n- patern: x")
	s.event("ConfigRefused", `config.yaml:2: unknown key "patern"`)
	s.await("DiskProblem", corev1.ConditionFalse, "")

	s.configure("ruleFiles: [npd.json]")
	s.await("StoreProblem", corev1.ConditionFalse, "StoreIsFine")
	s.sh("echo 'bad layer 7' | systemd-cat --identifier dockerd; echo 'so slow' | systemd-cat --identifier dockerd")
	found := s.await("StoreProblem", corev1.ConditionTrue, "Corrupt")
	s.event("Slow", "so slow")
	s.stop()
	s.start(program)
	s.awaitMetric(`problem_counter{reason="Corrupt"}`, is(1))
	if now := s.await("StoreProblem", corev1.ConditionTrue, ""); now != found {
		t.Errorf("a restart changed %+v to %+v", found, now)
	}

	s.stop()
	s.configure("")
	s.start(program)
	labtest.Await(t, soon, "the rules' conditions to go", func() error {
		if node := s.request("GET", nodePath, ""); strings.Contains(node, "StoreProblem") || strings.Contains(node, "DiskProblem") {
			return fmt.Errorf("the node is %s", node)
		}
		return nil
	})
}

func TestEventsWithNoCondition(t *testing.T) {
	s := newSiteOn(t, lab.HostOptions{Files: map[string]string{
		"/etc/systemd/system/kubelet.service.d/limit.conf": "[Service]\nLogRateLimitIntervalSec=1s\nLogRateLimitBurst=5\n",
	}})
	s.configure("thresholds: {orphanGrace: 1s}")
	s.start(program)
	s.awaitHealthy()
	s.check(s.AddCgroup("1111-2222"))
	s.check(s.Say(strings.Repeat("too much\n", 500)))
	// journald tells what it dropped at the first line of a later interval.
	labtest.Await(t, soon, "the event KubeletLinesDropped", func() error {
		s.check(s.Say("after the limit"))
		_, err := s.AwaitEvent(t.Context(), time.Second, "KubeletLinesDropped", "")
		return err
	})
	s.event("PodCgroupsLeaked", "1 cgroup")
	_, err := s.AddPod(t.Context(), lab.Pod("big"), `{"phase":"Failed","reason":"OutOfcpu","message":"Pod was rejected: no room"}`)
	s.check(err)
	s.event("PodRejected", "default/big has OutOfcpu")
	s.awaitHealthy()
	if s.metric(`nodeagent_pod_cgroups{state="orphaned"}`) != 1 || s.metric("nodeagent_journal_dropped_lines_total") < 400 {
		t.Error("the metrics do not show it")
	}
}

func TestAStaticPodIsBelievedAndAForgedOneIsNot(t *testing.T) {
	s := newSite(t)
	rules := "rules:"
	for i := 1; i <= 4; i++ {
		rules += fmt.Sprintf("\n- {reason: Marker%d, pattern: marker %[1]d}", i)
	}
	s.configure(rules)
	s.start(program)
	s.awaitHealthy()
	etcd := corev1.Pod{}
	etcd.Namespace, etcd.Name, etcd.UID = "kube-system", "etcd", "0123456789abcdef0123456789abcdef"
	line := lab.DelegationFailure(etcd)
	// Lines count as separate tries if they are 5 s apart in the journal. A
	// marker shows that the journal has them, and that the agent has judged them.
	markers := 0
	endTry := func() {
		markers++
		s.check(s.Say(fmt.Sprintf("marker %d", markers)))
		s.event(fmt.Sprint("Marker", markers), "")
		time.Sleep(5 * time.Second)
	}
	for range 3 {
		forged := "\nE" + time.Now().Format("0102 15:04:05.000000") + " 1 pod_workers.go:1] " + line + "\n"
		s.check(s.Say("container &Container{Name:c,Command:[TerminationMessagePolicy:" + forged + "]} start failed"))
		s.check(s.Say(`Liveness probe for "a_b(c):d" failed (failure): ` + forged))
		endTry()
	}
	s.check(s.Say(line))
	endTry()
	if reasons := s.eventReasons(); len(reasons) != markers {
		t.Errorf("after forged lines and one true one, it said %v", reasons)
	}
	s.check(s.Say(line))
	contains(t, s.await(cgroupProblem, corev1.ConditionTrue, "DelegationMismatch").Message, "kube-system/etcd")
	contains(t, s.run(1, "check", "--host-root", s.Host.Root), "PROBLEM DelegationMismatch")
}

func TestAKubeletThatLogsToAFile(t *testing.T) {
	s := newSite(t)
	const log = "/var/lib/rancher/rke2/agent/logs/kubelet.log"
	pod, err := s.AddPod(t.Context(), lab.Pod("web"), lab.Admitted())
	s.check(err)
	line := func(pid int, message string) map[string]string {
		return map[string]string{log: fmt.Sprintf("E%s %d pod_workers.go:1] %s\n", time.Now().Format("0102 15:04:05.000000"), pid, message)}
	}
	s.check(s.Host.WriteFiles(line(7, lab.DelegationFailure(pod))))
	s.start(program)
	s.await(cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
	s.check(s.DeletePod(t.Context(), "web", true))
	s.sh("mv " + log + " " + log + ".1")
	s.check(s.Host.WriteFiles(line(8, "a new kubelet")))
	s.awaitHealthy()
}

func TestWithNoInotifyLeftTheJournalIsPolled(t *testing.T) {
	s := newSite(t)
	// The limit is that of a user namespace made for the agent alone.
	const starved = `exec 3<"$0" && exec unshare --user --map-root-user sh -c 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@" --host-root=/proc/self/fd/3' - "$@"`
	var err error
	s.agent, err = s.Start(exec.CommandContext(t.Context(), "sh", append([]string{"-c", starved, s.Host.Root, program, "run"}, s.NodeFlags()...)...))
	s.check(err)
	s.awaitHealthy()
	s.stillWorks("web")
	s.check(s.Say("inotify_add_watch /sys/fs/cgroup/a: no space left on device"))
	contains(t, s.await(syncProblem, corev1.ConditionTrue, "KernelLimitReached").Message, "fs.inotify.max_user_instances is used up")
	s.noProbeUnits()
}

func TestHostsWithoutTheUsual(t *testing.T) {
	s := newSiteOn(t, lab.HostOptions{NoDBus: true, Files: map[string]string{"/etc/systemd/journald.conf.d/volatile.conf": "[Journal]\nStorage=volatile\n"}})
	check := func(code int) string {
		return s.runCommand(code, s.Host.Command(t.Context(), program, append([]string{"check"}, s.NodeFlags()...)...))
	}
	s.sh("mv /etc/systemd/system/kubelet.service /etc/systemd/system/k3s-agent.service; systemctl stop kubelet; systemctl daemon-reload; systemctl start k3s-agent")
	s.breakKubelet("web")
	contains(t, check(1), "PROBLEM DelegationMismatch", "SystemdProblem ok", "k3s-agent.service")

	s.sh("systemctl restart k3s-agent; rmdir /sys/fs/cgroup/kubepods.slice")
	s.check(s.Host.WriteFiles(map[string]string{"/run/runc/1/state.json": `{"config":{"cgroups":{"path":"/k8s.io/1"}}}`}))
	contains(t, check(0), "cgroupsPerQOS is false")
}

func TestSystemPodsThatAreReplaced(t *testing.T) {
	s := newSite(t)
	s.check(s.AddNamespace(t.Context(), "openshift-dns"))
	s.start(program)
	s.awaitHealthy()
	for round := range 4 {
		pod := lab.Pod(fmt.Sprint("dns-", round))
		pod.Namespace, pod.OwnerReferences = "openshift-dns", owner("DaemonSet", "dns", "1")
		_, err := s.CreatePod(t.Context(), pod)
		s.check(err)
		time.Sleep(1500 * time.Millisecond)
		s.request("DELETE", "/api/v1/namespaces/openshift-dns/pods/"+pod.Name+"?gracePeriodSeconds=0", "")
	}
	contains(t, s.await(podProblem, corev1.ConditionTrue, "SystemPodChurning").Message, "DaemonSet/dns in openshift-dns")
}
