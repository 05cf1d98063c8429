//go:build linux

package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// An incident is some pods that fail in one way, as the kubelet tells it in its log and in events.
type incident struct {
	pods []string
	// step and reason are the kubelet's names for the failure, in a line and in an event.
	step, reason, err string
}

// fail has the kubelet make one more try at each pod.
func (s *site) fail(i incident, pods []corev1.Pod, began time.Time, try int) {
	for _, pod := range pods {
		s.check(s.Say(fmt.Sprintf(`"Error syncing pod, skipping" err=%q pod="default/%s" podUID=%q`,
			fmt.Sprintf(`failed to %q for "main" with %[1]sError: %q`, i.step, i.err), pod.Name, pod.UID)))
		event := fmt.Sprintf(`{metadata: {name: %s.failed}, involvedObject: {kind: Pod, namespace: default, name: %[1]s, uid: %s}, type: Warning,
			reason: %s, message: %q, firstTimestamp: %q, lastTimestamp: %q, count: %d}`,
			pod.Name, pod.UID, i.reason, "Error: "+i.err, began.Format(time.RFC3339), time.Now().Format(time.RFC3339), try)
		if try == 1 {
			s.request(http.MethodPost, "/api/v1/namespaces/default/events", event)
		} else {
			s.request(http.MethodPut, "/api/v1/namespaces/default/events/"+pod.Name+".failed", event)
		}
	}
}

// verdictOf runs a command, and returns its findings' reasons and pods.
func (s *site) verdictOf(code int, args ...string) string {
	s.t.Helper()
	var report struct {
		Findings []struct {
			Reason string
			Pods   []string
		}
	}
	s.check(json.Unmarshal([]byte(s.run(code, append(args, "--config", s.config, "--output", "json")...)), &report))
	return fmt.Sprint(report.Findings)
}

func TestOneIncidentHasOneVerdictLiveInLogsAndInObjects(t *testing.T) {
	s := newSite(t)
	s.configure("thresholds: {sandboxGrace: 10s}")
	s.start(program)
	s.awaitHealthy()
	// The others are one workload's replicas, and workloads with bad commands.
	incidents := []incident{
		{[]string{"api", "db"}, "CreatePodSandbox", "FailedCreatePodSandBox", `failed to setup network for sandbox "1": no IP addresses available in range set`},
		{[]string{"web-1", "web-2", "web-3"}, "StartContainer", "Failed", "failed to create containerd task: the ledger declines"},
		{[]string{"one", "two", "three"}, "StartContainer", "Failed", `failed to create containerd task: exec: "nope": executable file not found in $PATH`},
	}
	pods := make([][]corev1.Pod, len(incidents))
	for i, incident := range incidents {
		for _, name := range incident.pods {
			pod, err := s.AddPod(t.Context(), lab.Pod(name), lab.Admitted())
			s.check(err)
			s.check(s.AddCgroup(string(pod.UID)))
			pods[i] = append(pods[i], pod)
		}
	}
	began := time.Now()
	for try := 1; try <= 3; try++ {
		if try > 1 {
			time.Sleep(6 * time.Second) // The kubelet's own pace, at the least that counts as another try.
		}
		for i, incident := range incidents {
			s.fail(incident, pods[i], began, try)
		}
	}
	contains(t, s.await(syncProblem, corev1.ConditionTrue, "SandboxFailing").Message, "Stuck: default/api, default/db.")
	const want = "[{SandboxFailing [default/api default/db]}]"
	got := map[string]string{"check": s.verdictOf(1, append([]string{"check"}, s.NodeFlags()...)...)}
	s.stop()
	// status must find it by itself, and not in the agent's conditions.
	s.run(0, "cleanup")
	got["status"] = s.verdictOf(1, "status")
	dir := t.TempDir()
	for name, content := range map[string]string{
		"kubelet.log":  s.sh("journalctl --unit kubelet --output short-iso-precise"),
		"objects.yaml": s.kubectl("get", "nodes,pods,events", "--all-namespaces", "--output", "yaml"),
	} {
		s.check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		got["analyze "+name] = s.verdictOf(1, "analyze", filepath.Join(dir, name))
	}
	for command, verdict := range got {
		if verdict != want {
			t.Errorf("%s gives %s, want %s", command, verdict, want)
		}
	}
}

func TestEachReasonKeepsItsOwnStateAcrossARestart(t *testing.T) {
	s := newSite(t)
	s.configure("thresholds: {podCgroupGrace: 5s}\nrules: [{reason: DiskStalled, condition: DiskProblem, pattern: 'disk stalled', clearAfter: 1h}]")
	s.start(program)
	s.awaitHealthy()
	pod, err := s.AddPod(t.Context(), lab.Pod("web"), lab.Admitted())
	s.check(err)
	s.check(s.Say("disk stalled"))
	s.await(cgroupProblem, corev1.ConditionTrue, "PodCgroupMissing")
	ruled := s.await("DiskProblem", corev1.ConditionTrue, "DiskStalled")
	s.stop()

	// While no agent runs the pod gets its cgroup, and a flood buries the rule's line.
	s.check(s.AddCgroup(string(pod.UID)))
	log, err := s.OpenKubeletLog()
	s.check(err)
	defer log.Close()
	flood := bufio.NewWriter(log)
	for i := range 26_000 {
		_, _ = fmt.Fprintf(flood, "I0101 00:00:00.000000 1 kubelet.go:1] \"SyncLoop (housekeeping)\" n=%d\n", i) // Flush has the error.
	}
	s.check(flood.Flush())
	labtest.Await(t, soon, "the flood to be in the journal", func() error {
		_, err := s.Host.Sh(t.Context(), "journalctl --unit kubelet --lines 1 | grep -q n=25999")
		return err
	})
	s.start(program)
	s.await(cgroupProblem, corev1.ConditionFalse, "")
	now := s.await("DiskProblem", corev1.ConditionTrue, "DiskStalled")
	if !now.LastTransitionTime.Equal(&ruled.LastTransitionTime) || slices.Contains(s.eventReasons(), "NoRecentMatch") {
		t.Errorf("the rule's condition went from %v to %v", ruled, now)
	}
}

func TestAPodMayWaitLongerWhileTheNodeIsOverloaded(t *testing.T) {
	s := newSite(t)
	s.check(s.SetLoad(4))
	s.configure("thresholds: {podCgroupGrace: 5s}")
	s.start(program)
	s.awaitHealthy()
	_, err := s.AddPod(t.Context(), lab.Pod("web"), lab.Admitted())
	s.check(err)
	s.awaitMetric(`nodeagent_pod_cgroups{state="missing"}`, is(1))
	overdue := time.Now().Add(10 * time.Second)
	s.awaitMetric("nodeagent_last_look_timestamp_seconds", func(at float64) bool { return at > float64(overdue.Unix()) })
	if reasons := s.eventReasons(); len(reasons) > 0 {
		t.Errorf("the overloaded node got %q", reasons)
	}

	s.check(s.SetLoad(0))
	_, err = s.AwaitCondition(t.Context(), 2*soon, cgroupProblem, corev1.ConditionTrue, "PodCgroupMissing")
	s.check(err)
}

// The journal's reader writes each line over the last, and that of an export does not.
func TestAJournalAndItsExportGiveTheSameQuotes(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, nil)
	const death = "failed to run Kubelet: running with swap on is not supported"
	h.sh(`cat >/run/kubelet.in <<END
F0102 03:04:05.000000 7 server.go:1] ` + death + `
I0102 03:04:06.000000 7 kubelet.go:1] a later line, which is as long as the one before it, almost
END`)
	labtest.Await(t, soon, "the lines", func() error {
		_, err := h.Sh(t.Context(), "journalctl --grep 'a later line' && journalctl --all --output export >/run/export")
		return err
	})
	places := regexp.MustCompile(`"place": "[^"]*"`)
	notices := func(path string) string {
		out, _ := exec.CommandContext(t.Context(), released, "analyze", "-o", "json", h.Root+path).Output() // Its code is the verdict.
		var report struct{ Notices json.RawMessage }
		labtest.Check(t, json.Unmarshal(out, &report))
		return places.ReplaceAllString(string(report.Notices), "")
	}
	got, want := notices("/var/log/journal"), notices("/run/export")
	if got != want || !strings.Contains(got, death) {
		t.Errorf("the journal gives %s, and its export %s", got, want)
	}
}
