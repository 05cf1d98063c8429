//go:build linux

package integration

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
)

// TestTheAgentStaysSmallAndCheap brings what has taken an agent past its pod's limit of 128 MiB.
// The parts share one site, and each has a new agent, so that the peak is its own.
func TestTheAgentStaysSmallAndCheap(t *testing.T) {
	shared := newSite(t)
	for _, part := range []struct {
		name string
		run  func(*site)
	}{
		{"slow clients", slowClients}, {"costly rules", costlyRules}, {"a flood with many rules", floodWithManyRules},
		{"a flood with costly rules", floodWithCostlyRules}, {"many journals", manyJournals}, {"large pods", largePods},
		{"huge pages", noHugePages},
	} {
		t.Run(part.name, func(t *testing.T) {
			const mostMB = 64
			s := &site{Site: shared.Site, t: t, config: shared.config}
			s.configure("")
			defer func() {
				if s.agent != nil {
					s.agent.Kill()
				}
			}()
			part.run(s)
			peak := s.peakMB()
			if t.Logf("the peak is %.1f MB", peak); peak > mostMB {
				t.Errorf("that is over %d MB", mostMB)
			}
		})
	}
}

// procNumber reads a field of one of a process's files under /proc.
func procNumber(pid int, file, field string) (number int64, err error) {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(content), field+":")
	_, err = fmt.Sscan(rest, &number)
	return number, err
}

func (s *site) procStatus(field string) int64 {
	number, err := procNumber(s.agent.PID(), "status", field)
	s.check(err)
	return number
}

func (s *site) peakMB() float64 { return float64(s.procStatus("VmHWM")) * 1024 / 1e6 }

// noHugePages asks the kernel, since this machine may have huge pages off for every program. The soak has a node that does not.
func noHugePages(s *site) {
	s.startReleased()
	if s.procStatus("THP_enabled") != 0 {
		s.t.Error("the kernel may give the agent huge pages")
	}
}

// costsAtMost holds the agent's CPU, which the machine's other work hardly changes, to a limit for each of some things.
func (s *site) costsAtMost(limit time.Duration, count int, what string, work func()) {
	const series = "process_cpu_seconds_total"
	before := s.metric(series)
	work()
	each := time.Duration((s.metric(series) - before) * float64(time.Second) / float64(count))
	if s.t.Logf("%s costs %s of CPU", what, each); each > limit {
		s.t.Errorf("that is over %s", limit)
	}
}

func (s *site) startReleased() {
	s.start(released)
	for _, source := range []string{"log", "pods"} {
		s.awaitMetric(`nodeagent_source_up{source="`+source+`"}`, is(1))
	}
}

func (s *site) logLines(count int, line func(i int) string) {
	pipe, err := s.OpenKubeletLog()
	s.check(err)
	w := bufio.NewWriter(pipe)
	for i := range count {
		_, _ = fmt.Fprintln(w, line(i)) // Flush has the error.
	}
	s.check(errors.Join(w.Flush(), pipe.Close()))
}

func slowClients(s *site) {
	s.startReleased()
	var manyHeaders strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&manyHeaders, "%x:\r\n", i)
	}
	requests := []string{
		"GET /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\n",
		"GET /healthz HTTP/1.1\r\nHost: x\r\n" + manyHeaders.String(),
		"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n",
		"",
	}
	for i := range 6000 {
		conn, err := s.Dial(s.t.Context(), "tcp", strings.TrimPrefix(lab.AgentURL, "http://"))
		s.check(err)
		s.t.Cleanup(func() { _ = conn.Close() })
		_, _ = conn.Write([]byte(requests[i/1500])) // The agent may have closed it already.
	}
	began := time.Now()
	_, err := s.Get(s.t.Context(), lab.AgentURL+"/healthz")
	s.check(err)
	if waited := time.Since(began); waited > 8*time.Second {
		s.t.Errorf("a probe waited %s, which is until the others timed out", waited)
	}
	if files := s.metric("process_open_fds"); files > 100 {
		s.t.Errorf("it holds %v files", files)
	}
}

func manyRules(pattern string) (config string) {
	for i := range 199 {
		config += fmt.Sprintf("- {reason: R%d, pattern: '%s'}\n", i, strings.ReplaceAll(pattern, "#", fmt.Sprint(i)))
	}
	return "rules:\n" + config
}

// costliestPattern, in each of many rules, is just within the limit.
const costliestPattern = `^start # [\w.]{230}$`

func costlyRules(s *site) {
	s.configure(manyRules(costliestPattern))
	s.startReleased()
	s.configure(manyRules("start # " + strings.Repeat(".{1000}", 10)))
	s.event("ConfigRefused", "over the limit of 50000 steps")
}

func floodWithManyRules(s *site) {
	const lines = 20_000
	s.configure(manyRules(`(?i)worker # of \S+ has (stalled|died)`) +
		`- {reason: Stack, condition: StackProblem, pattern: '(?s)panic.*goroutine \d+|[a-z]+ stalled', lines: 100}`)
	s.startReleased()
	s.costsAtMost(50*time.Microsecond, lines, "a line, with 200 rules,", func() {
		s.logLines(lines, func(i int) string {
			return fmt.Sprintf(`I0101 00:00:00.000000 1 kubelet.go:1] "SyncLoop (housekeeping)" n=%d`, i)
		})
		s.check(s.Say("the queue stalled"))
		s.await("StackProblem", corev1.ConditionTrue, "Stack")
	})
	s.floodWithErrors()
}

func floodWithCostlyRules(s *site) {
	s.configure(manyRules(costliestPattern))
	s.startReleased()
	s.floodWithErrors()
}

// floodWithErrors logs a long error for each of far more pods than the agent remembers.
func (s *site) floodWithErrors() {
	const lines = 20_000
	s.costsAtMost(200*time.Microsecond, lines, "a long error", func() {
		s.logLines(lines, func(i int) string {
			return fmt.Sprintf(`E0101 00:00:00.000000 1 pod_workers.go:1] "Error syncing pod, skipping" err="failed to \"CreatePodSandbox\" `+
				`for \"p%d_ns()\" with CreatePodSandboxError: \"%s\"" pod="ns/p%[1]d"`, i, strings.Repeat(fmt.Sprint("no ", i), 400))
		})
		s.awaitMetric(`nodeagent_kubelet_errors_total{reason="SandboxFailing",scope="node"}`, is(lines))
	})
}

// manyJournals copies a real archive 3,000 times, each with an ID of its own. Half say that
// they are still open, as an archive does until journald has synced it, and for good after a crash.
func manyJournals(s *site) {
	s.sh("journalctl --rotate --vacuum-files=1; systemctl restart kubelet")
	s.check(s.Say("the first line"))
	s.sh("journalctl --sync; journalctl --rotate")
	archives, _ := filepath.Glob(s.Host.Root + "/var/log/journal/*/system@*.journal")
	if len(archives) == 0 {
		s.t.Fatal("journald made no archive")
	}
	content, err := os.ReadFile(archives[len(archives)-1])
	s.check(err)
	const page, state, fileID = 4096, 16, 24
	const online, archived = 1, 2
	var used []int
	for at := 0; at < len(content); at += page {
		if len(bytes.Trim(content[at:min(at+page, len(content))], "\x00")) > 0 {
			used = append(used, at)
		}
	}
	for i := range 3000 {
		copy(content[fileID:], fmt.Sprint("copy ", i, "."))
		content[state] = []byte{online, archived}[i%2]
		file, err := os.Create(fmt.Sprintf("%s/system@copy-%d.journal", filepath.Dir(archives[0]), i))
		s.check(err)
		s.t.Cleanup(func() { _ = os.Remove(file.Name()) })
		for _, at := range used {
			_, err = file.WriteAt(content[at:min(at+page, len(content))], int64(at))
			s.check(err)
		}
		s.check(errors.Join(file.Truncate(int64(len(content))), file.Close()))
	}
	s.startReleased()
	s.stillWorks("among-journals")
	const lines = 50
	s.costsAtMost(2*time.Millisecond, lines, "a lone line", func() {
		for range lines {
			s.check(s.Say("a line"))
			time.Sleep(50 * time.Millisecond)
		}
	})
}

func largePods(s *site) {
	const pods = 250
	for i := range pods {
		_, err := s.CreatePod(s.t.Context(), lab.Pod(fmt.Sprint("large-", i), func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{"note": strings.Repeat("x", 200<<10)}
			for e := range 300 {
				setting := corev1.EnvVar{Name: fmt.Sprint("SOME_SETTING_", e), Value: strings.Repeat("v", 40)}
				pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, setting)
			}
		}))
		s.check(err)
	}
	// Only the list can tell the agent of this pod, which comes after all the others.
	pod, err := s.AddPod(s.t.Context(), lab.Pod("the-last"), lab.Admitted())
	s.check(err)
	s.startReleased()
	s.check(s.Say(lab.DelegationFailure(pod)))
	s.await(cgroupProblem, corev1.ConditionTrue, "DelegationMismatch")
}
