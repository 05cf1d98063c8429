package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const childRoot, childRounds = "PROBE_CHILD_ROOT", "PROBE_CHILD_ROUNDS"

// TestMain also runs as a child process that probes. Tests use the child to kill a probe midway, or to probe
// from inside the host's namespaces, where the private socket accepts the connection.
func TestMain(m *testing.M) {
	root := os.Getenv(childRoot)
	if root == "" {
		goleak.VerifyTestMain(m)
	}
	if os.Getenv(childInspects) != "" {
		inspectAndDie(root)
	}
	rounds := 0
	_, _ = fmt.Sscan(os.Getenv(childRounds), &rounds)
	client := New(Options{HostRoot: root})
	for range rounds {
		manager, _ := client.Manager(context.Background())
		fmt.Println(manager.Socket, summary(client.Probe(context.Background(), root+"/sys/fs/cgroup")))
	}
}

const healthy = "supported unsupported supported"

func summary(r Report) string {
	text := fmt.Sprint(r.Slice.Support, " ", r.SliceDelegate.Support, " ", r.ScopeDelegate.Support)
	if text != healthy {
		text += fmt.Sprintf(" (%v; %v; %v)", r.Slice.Err, r.SliceDelegate.Err, r.ScopeDelegate.Err)
	}
	return text
}

func asChild(cmd *exec.Cmd, host *lab.Host, rounds int) *exec.Cmd {
	cmd.Env = append(os.Environ(), childRoot+"="+host.Root, fmt.Sprint(childRounds, "=", rounds))
	return cmd
}

func connect(t *testing.T, host *lab.Host, timeout time.Duration) *Client {
	client := New(Options{HostRoot: host.Root, Timeout: timeout})
	t.Cleanup(client.Close)
	return client
}

func probe(t *testing.T, client *Client, host *lab.Host) Report {
	return client.Probe(t.Context(), host.Root+"/sys/fs/cgroup")
}

func awaitNoProbeUnits(t *testing.T, host *lab.Host) {
	t.Helper()
	labtest.Await(t, 10*time.Second, "the probe's units to go", func() error {
		left := labtest.Sh(t, host, `systemctl list-units --all --no-legend 'nodeagent*'; find /sys/fs/cgroup /run/systemd/transient -name 'nodeagent*' || true`)
		if left != "" {
			return errors.New(left)
		}
		return nil
	})
}

func TestProbeOfAHealthySystemd(t *testing.T) {
	for _, version := range lab.AllSystemds {
		t.Run(fmt.Sprint(version.Version), func(t *testing.T) {
			host := labtest.Host(t, lab.HostOptions{Systemd: version})
			client := connect(t, host, 0)
			manager, err := client.Manager(t.Context())
			labtest.Check(t, err)
			if manager.Socket != SystemBus || !strings.HasPrefix(manager.Version, fmt.Sprint(version.Version)) || manager.Units < 10 {
				t.Errorf("got %+v", manager)
			}
			const probes = 10
			countLines := func() int { return strings.Count(labtest.Sh(t, host, "journalctl --sync; journalctl -q"), "\n") }
			before := countLines()
			for range probes {
				report := probe(t, client, host)
				if got := summary(report); got != healthy {
					t.Fatal(got)
				}
				if refusal := report.SliceDelegate; refusal.ErrName != errInvalidArgs || refusal.Latency <= 0 || refusal.Err.Error() != "Delegation not available for unit type" {
					t.Fatalf("got %+v", refusal)
				}
			}
			awaitNoProbeUnits(t, host)
			if logged := countLines() - before; logged != 2*probes {
				t.Errorf("%d probes logged %d lines:\n%s", probes, logged, labtest.Sh(t, host, "journalctl -n 12"))
			}
		})
	}
}

func TestClientFallsBackToThePrivateSocket(t *testing.T) {
	const denyAll = `<busconfig><policy context="mandatory"><deny send_destination="org.freedesktop.systemd1"/></policy></busconfig>`
	for name, options := range map[string]lab.HostOptions{
		"absent":      {NoDBus: true},
		"absent, 257": {NoDBus: true, Systemd: lab.Systemd257},
		"refusing":    {Files: map[string]string{"/etc/dbus-1/system.d/deny.conf": denyAll}},
	} {
		t.Run(name, func(t *testing.T) {
			host := labtest.Host(t, options)
			// Many rounds, because each one is a handshake that could race.
			const rounds = 100
			got, err := asChild(host.Command(t.Context(), os.Args[0]), host, rounds).CombinedOutput()
			labtest.Check(t, err)
			if rest := strings.ReplaceAll(string(got), fmt.Sprintln(PrivateSocket, healthy), ""); rest != "" || len(got) == 0 {
				t.Errorf("not every probe passed:\n%s", rest)
			}
			awaitNoProbeUnits(t, host)
		})
	}
}

func TestAKilledProbeLeavesNoUnit(t *testing.T) {
	host := labtest.Host(t, lab.HostOptions{})
	for round := range 40 {
		child := asChild(exec.CommandContext(t.Context(), os.Args[0]), host, 1e6)
		output, err := child.StdoutPipe()
		labtest.Check(t, err)
		labtest.Check(t, child.Start())
		_, err = output.Read(make([]byte, 1))
		labtest.Check(t, err)
		time.Sleep(time.Duration(round) * 500 * time.Microsecond)
		labtest.Check(t, child.Process.Kill())
		_ = child.Wait()
	}
	awaitNoProbeUnits(t, host)
}

func TestProbeStopsAbandonedSlices(t *testing.T) {
	host := labtest.Host(t, lab.HostOptions{})
	client := connect(t, host, 0)
	recent := probeName("slice", time.Now())
	for _, name := range []string{probeName("slice", time.Now().Add(-time.Hour)), recent} {
		labtest.Check(t, client.do(t.Context(), func(ctx context.Context, conn *connection) error { return conn.startSlice(ctx, name) }))
	}
	probe(t, client, host)
	labtest.Sh(t, host, "systemctl is-active "+recent+"; systemctl stop "+recent)
	awaitNoProbeUnits(t, host)
}

func TestASliceWithoutACgroupIsInconclusive(t *testing.T) {
	host := labtest.Host(t, lab.HostOptions{})
	client := connect(t, host, 0)
	withoutInotify := func() error {
		return client.do(t.Context(), func(ctx context.Context, conn *connection) error {
			return makeAndStopSlice(ctx, conn, host.Root+"/sys/fs/cgroup")
		})
	}
	labtest.Check(t, withoutInotify())
	labtest.Check(t, os.WriteFile(host.Root+"/sys/fs/cgroup/cgroup.max.descendants", []byte("1"), 0))
	if got := probe(t, client, host).Slice; got.Support != Inconclusive || !errors.Is(got.Err, ErrNoCgroup) {
		t.Errorf("got %+v", got)
	}
	if err := withoutInotify(); !errors.Is(err, ErrNoCgroup) {
		t.Errorf("without inotify, got %v", err)
	}
	awaitNoProbeUnits(t, host)
}

func TestClientSurvivesRestartsOfTheBusAndSystemd(t *testing.T) {
	host := labtest.Host(t, lab.HostOptions{})
	client := connect(t, host, 0)
	for _, command := range []string{"true", "systemctl restart dbus", "systemctl daemon-reexec", "systemctl daemon-reload"} {
		labtest.Sh(t, host, command)
		labtest.Await(t, 15*time.Second, "a good probe after "+command, func() error {
			if got := summary(probe(t, client, host)); got != healthy {
				return errors.New(got)
			}
			return nil
		})
	}
}

func TestEveryCallHasADeadline(t *testing.T) {
	host := labtest.Host(t, lab.HostOptions{})
	for name, signal := range map[string]func(syscall.Signal){
		"dbus":    func(s syscall.Signal) { labtest.Sh(t, host, fmt.Sprintf("systemctl kill -s %d dbus.service", s)) },
		"systemd": func(s syscall.Signal) { labtest.Check(t, host.Signal(s)) },
	} {
		client := connect(t, host, time.Second)
		probe(t, client, host)
		signal(syscall.SIGSTOP)
		start := time.Now()
		report := probe(t, client, host)
		for _, answer := range []Answer{report.Slice, report.SliceDelegate, report.ScopeDelegate} {
			if answer.Support != Inconclusive || !errors.Is(answer.Err, ErrTimeout) {
				t.Errorf("with %s frozen, got %+v", name, answer)
			}
		}
		if took := time.Since(start); took > 6*time.Second {
			t.Errorf("with %s frozen, three questions took %s", name, took)
		}
		signal(syscall.SIGCONT)
		if got := summary(probe(t, connect(t, host, 0), host)); got != healthy {
			t.Errorf("with %s thawed, got %s", name, got)
		}
		awaitNoProbeUnits(t, host)
	}
}

func TestServiceTellsRunsApart(t *testing.T) {
	host := labtest.Host(t, lab.HostOptions{Files: map[string]string{
		"/etc/systemd/system/one.service": "[Unit]\nDefaultDependencies=no\nAfter=ghost.service\n[Service]\nExecStart=/bin/sleep 999\nRestart=always\n",
	}})
	client := connect(t, host, 0)
	labtest.Sh(t, host, "systemctl start one")
	first, err := client.Service(t.Context(), "one.service")
	labtest.Check(t, err)
	if want := labtest.Sh(t, host, "systemctl show -P InvocationID one"); first.Invocation+"\n" != want || first.State != "active" {
		t.Errorf("got %+v, want the invocation %s", first, want)
	}
	labtest.Sh(t, host, "systemctl kill one")
	labtest.Await(t, 10*time.Second, "a second run", func() error {
		second, err := client.Service(t.Context(), "one.service")
		if err == nil && (second.Restarts != 1 || second.Started <= first.Started || second.Invocation == first.Invocation) {
			return fmt.Errorf("got %+v after %+v", second, first)
		}
		return err
	})
	for _, name := range []string{"none.service", "ghost.service"} {
		if _, err := client.Service(t.Context(), name); !errors.Is(err, ErrNoUnit) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestNoSocketNamesBothPaths(t *testing.T) {
	root := t.TempDir()
	_, err := New(Options{HostRoot: root}).Manager(t.Context())
	if !errors.Is(err, ErrNoSocket) || !strings.Contains(err.Error(), root+string(SystemBus)) || !strings.Contains(err.Error(), root+string(PrivateSocket)) {
		t.Errorf("got %v", err)
	}
}

func TestTryRestartStartsNothingThatIsStopped(t *testing.T) {
	host := labtest.Host(t, lab.HostOptions{Files: map[string]string{
		"/etc/systemd/system/one.service": "[Unit]\nDefaultDependencies=no\n[Service]\nEnvironmentFile=-/etc/one\nExecStartPre=/bin/test ! -e /broken\nExecStart=/bin/sleep 999\n",
	}})
	client := connect(t, host, 0)
	state := func() string { return labtest.Sh(t, host, "systemctl show -P ActiveState -P InvocationID one") }
	stopped := state()
	if err := client.TryRestart(t.Context(), "one.service"); err != nil || state() != stopped {
		t.Errorf("got %v, and it is %s", err, state())
	}
	labtest.Sh(t, host, "systemctl start one")
	first := state()
	if err := client.TryRestart(t.Context(), "one.service"); err != nil || state() == first || !strings.HasPrefix(state(), "active") {
		t.Errorf("got %v, and it is %s", err, state())
	}
	labtest.Sh(t, host, "touch /broken; touch -d tomorrow /etc/systemd/system/one.service")
	if d, err := client.Definition(t.Context(), "one.service"); err != nil || !d.Stale || fmt.Sprint(d.Files, d.Command) != "[/etc/systemd/system/one.service /etc/one] [/bin/sleep 999]" {
		t.Errorf("got %+v, %v", d, err)
	}
	if err := client.TryRestart(t.Context(), "one.service"); !errors.Is(err, ErrJobFailed) {
		t.Errorf("got %v", err)
	}
	if err := client.TryRestart(t.Context(), "none.service"); !errors.Is(err, ErrNotSent) {
		t.Errorf("got %v", err)
	}
	labtest.Check(t, host.Signal(syscall.SIGSTOP))
	if err := connect(t, host, time.Second).TryRestart(t.Context(), "one.service"); !errors.Is(err, ErrTimeout) || errors.Is(err, ErrNotSent) {
		t.Errorf("with systemd frozen, got %v", err)
	}
}
