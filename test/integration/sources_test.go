//go:build linux

package integration

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/internal/source/cgroups"
	"github.com/nodeagent/nodeagent/internal/source/host"
	"github.com/nodeagent/nodeagent/internal/source/log"
	"github.com/nodeagent/nodeagent/internal/source/systemd"
	tree "github.com/nodeagent/nodeagent/pkg/cgroups"
	dbus "github.com/nodeagent/nodeagent/pkg/systemd"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// A bareHost runs the sources in the test's own process, on a real systemd and journald.
type bareHost struct {
	*lab.Host
	t       *testing.T
	sources []source.Source
	matched func(evidence.Match)
}

func service(script string) string {
	return "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/sh -c '" + script + "'\n"
}

// busy uses a little CPU several times a second, as a kubelet and its runtime do.
const busy = "while :; do sleep 0.2; done"

// newBareHost has a kubelet that logs what is written to /run/kubelet.in.
func newBareHost(t *testing.T, version lab.Systemd, files map[string]string) *bareHost {
	t.Parallel()
	h := &bareHost{Host: labtest.Host(t, lab.HostOptions{Systemd: version, Files: files}), t: t, matched: func(evidence.Match) {}}
	labtest.Check(t, h.WriteFiles(map[string]string{
		"/etc/systemd/system/kubelet.service":    service("echo Started; (" + busy + ") & exec cat 0<>/run/kubelet.in"),
		"/etc/systemd/system/containerd.service": service("(while :; do sleep 4; done) & " + busy),
	}))
	h.sh("mkfifo /run/kubelet.in; mkdir /sys/fs/cgroup/kubepods.slice; systemctl daemon-reload; systemctl start kubelet")
	return h
}

func (h *bareHost) sh(script string) string {
	h.t.Helper()
	return labtest.Sh(h.t, h.Host, script)
}

// start runs new sources until the test ends, and waits for their first answers.
func (h *bareHost) start() evidence.Evidence {
	options, nothing := source.Options{HostRoot: h.Root}.Resolved(), func() {}
	units := systemd.New(options, nothing, func(dbus.Report) {})
	lines := log.New(options, nil, log.Hooks{Changed: nothing, Matched: h.matched, NewRun: units.Wake})
	h.sources = []source.Source{units, lines, cgroups.New(options, nothing), host.New(options)}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(h.t.Context())
	h.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	for _, one := range h.sources {
		running.Go(func() { one.Run(ctx) })
	}
	return h.await("the first answers", func(e evidence.Evidence) bool { return e.Systemd.Known && e.Log.Known })
}

func (h *bareHost) look() (e evidence.Evidence) {
	for _, one := range h.sources {
		one.Fill(&e)
	}
	return e
}

func (h *bareHost) await(what string, good func(evidence.Evidence) bool) (e evidence.Evidence) {
	h.t.Helper()
	labtest.Await(h.t, time.Minute, what, func() error {
		if e = h.look(); !good(e) {
			return fmt.Errorf("the log's trouble is %v, and the evidence %+v", e.Log.Unreadable, e)
		}
		return nil
	})
	return e
}

// awaitLog waits until the log is unreadable with that text, or with none until it is readable.
func (h *bareHost) awaitLog(text string) evidence.Evidence {
	h.t.Helper()
	return h.await("the log to be "+text, func(e evidence.Evidence) bool {
		if e.Log.Unreadable == nil {
			return text == ""
		}
		return text != "" && strings.Contains(e.Log.Unreadable.Message, text)
	})
}

const runtimeDown = "E0101 00:00:00.000000 1 generic.go:1] GenericPLEG: dial unix /run/containerd/containerd.sock: connect: connection refused"

func TestSourcesTellAFrozenOrStoppedJournaldFromAQuietKubelet(t *testing.T) {
	t.Parallel()
	for _, version := range []lab.Systemd{lab.Systemd252, lab.Systemd257} {
		t.Run(fmt.Sprint(version.Version), func(t *testing.T) {
			h := newBareHost(t, version, nil)
			h.start()
			const count = "journalctl --sync; journalctl --quiet --output cat | wc -l"
			lines := h.sh(count)
			// Only time can show that a quiet kubelet is no trouble. This much holds three pings.
			for end := time.Now().Add(2*source.Period + 4*time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
				if why := h.look().Log.Unreadable; why != nil {
					t.Fatalf("a quiet kubelet gave %v", why)
				}
			}
			if now := h.sh(count); now != lines {
				t.Errorf("the journal grew from %s to %s lines", lines, now)
			}
			h.sh(`echo a-new-stream | timeout 30 systemd-cat
				timeout 30 sh -c 'until journalctl --quiet | grep -q a-new-stream; do sleep 0.1; done'`)

			h.sh("systemctl kill --signal STOP systemd-journald; echo '" + runtimeDown + "' >/run/kubelet.in")
			h.awaitLog("journald is frozen")
			h.sh("systemctl kill --signal CONT systemd-journald")
			h.awaitLog("")
			h.await("the line that waited", func(e evidence.Evidence) bool { return len(e.Log.Series) == 1 })

			h.sh("systemctl mask --runtime systemd-journald.service; systemctl stop 'systemd-journald*.socket' systemd-journald.service")
			h.awaitLog("journald is stopped")
			h.sh("systemctl unmask --runtime systemd-journald.service; systemctl start systemd-journald.service; systemctl restart kubelet")
			h.awaitLog("")
		})
	}
}

func TestSourcesDoubtTheLogWhileJournaldDropsLines(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, map[string]string{
		"/etc/systemd/system/kubelet.service.d/limit.conf": "[Service]\nLogRateLimitIntervalSec=10s\nLogRateLimitBurst=1000\n",
	})
	h.start()
	h.awaitLog("")
	// journald multiplies the burst by up to six, for the free space.
	h.sh("seq 8000 >/run/kubelet.in")
	if e := h.awaitLog("journald may be dropping"); e.Log.Dropped != 0 {
		t.Errorf("journald has told of %d lines already", e.Log.Dropped)
	}
	e := h.await("journald to tell", func(e evidence.Evidence) bool {
		h.sh("echo more >/run/kubelet.in")
		if e.Log.Unreadable == nil {
			t.Fatal("the log passed for readable while lines were dropped")
		}
		return e.Log.Dropped > 0
	})
	contains(t, e.Log.Unreadable.Message, "journald drops the kubelet's lines", "LogRateLimitBurst")
}

func TestSourcesDoubtAJournalWithADamagedEntry(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, nil)
	h.sh("echo a-line-to-damage >/run/kubelet.in; until journalctl --quiet | grep -q a-line-to-damage; do sleep 0.1; done")
	path := h.Root + strings.TrimSpace(h.sh("grep -l a-line-to-damage /*/log/journal/*/system.journal"))
	content, err := os.ReadFile(path)
	labtest.Check(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	labtest.Check(t, err)
	defer file.Close()
	// An object's type is its first byte, and in a compact file the payload begins 72 bytes later.
	_, err = file.WriteAt([]byte{0}, int64(strings.Index(string(content), "MESSAGE=a-line-to-damage")-72))
	labtest.Check(t, err)
	h.start()
	h.awaitLog("entries that cannot be read")
}

func TestSourcesMeasureHowFarTheReaderIsBehind(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, nil)
	held, release := make(chan bool), make(chan bool)
	h.matched = func(evidence.Match) {
		held <- true
		<-release
	}
	h.start()
	const say = "echo '" + runtimeDown + "' >/run/kubelet.in"
	h.sh(say)
	<-held
	h.sh(say + `; until [ "$(journalctl --quiet | grep -c GenericPLEG)" = 2 ]; do sleep 0.1; done; sleep 1`)
	release <- true
	<-held
	if lag := h.look().Log.Lag; lag < time.Second {
		t.Errorf("a line that waited for a second has a lag of %s", lag)
	}
	release <- true
}

func TestSourcesBelieveTheKernelAndNotAForgery(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, map[string]string{"/etc/systemd/journald.conf.d/z.conf": "[Journal]\nReadKMsg=yes\n"})
	// A pipe stands in for the kernel's buffer, which is not the lab's to write to.
	h.sh("mkfifo /dev/kmsg")
	kmsg, err := os.OpenFile(h.Root+"/dev/kmsg", os.O_RDWR, 0) // With no reader, journald could not open it for its own lines.
	labtest.Check(t, err)
	defer kmsg.Close()
	h.sh("systemctl restart systemd-journald")
	h.start()
	const hung = "INFO: task %s blocked for more than 120 seconds."
	h.sh(fmt.Sprintf(`printf 'MESSAGE=`+hung+`\n_TRANSPORT=kernel\nSYSLOG_IDENTIFIER=kernel\n' | logger --journald
		until journalctl --quiet | grep -q containerd:1; do sleep 0.1; done`, "containerd:1"))
	h.sh(fmt.Sprintf("echo '3,1,1,-;"+hung+"' >/dev/kmsg", "containerd:2"))
	e := h.await("the kernel's line", func(e evidence.Evidence) bool { return len(e.Log.Series) > 0 })
	got := e.Log.Series[0]
	if len(e.Log.Series) != 1 || got.Lines != 1 || got.Stage != evidence.StageKernel || !strings.Contains(got.Text, "containerd:2") {
		t.Errorf("got %+v", e.Log.Series)
	}
}

func TestSourcesFindTheRuntimeAndItsFreeze(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, nil)
	h.sh("systemctl start containerd")
	began := time.Now()
	first := h.start().Runtime
	if first.Unit != "containerd.service" || first.State != "active" || began.Sub(first.Started).Abs() > soon {
		t.Fatalf("got %+v", first)
	}
	h.await("the sources to settle into their idle pace", func(e evidence.Evidence) bool {
		if e.Runtime.Frozen.Ticks > 0 {
			t.Fatal("a runtime that works passed for frozen")
		}
		return time.Since(began) > 3*source.Period
	})
	h.sh("systemctl kill --kill-who main --signal STOP containerd")
	frozen := time.Now()
	since := h.await("the freeze", func(e evidence.Evidence) bool { return e.Runtime.Frozen.Ticks > 0 }).Runtime.Frozen.Since
	t.Logf("the streak began %s after the freeze", since.Sub(frozen))
	if since.Sub(frozen) > 25*time.Second {
		t.Error("that is too late for a finding within a minute")
	}
	h.await("the streak to outlast the shim's ticks", func(e evidence.Evidence) bool {
		if !e.Runtime.Frozen.Since.Equal(since) {
			t.Fatalf("the streak became %+v", e.Runtime.Frozen)
		}
		return time.Since(since) > 12*time.Second
	})
	h.sh("systemctl restart containerd")
	h.await("the new run", func(e evidence.Evidence) bool { return e.Runtime.Frozen.Ticks == 0 && e.Runtime.Started.After(frozen) })
}

func TestSourcesTakeOnlyTheKubeletsRuntime(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, map[string]string{
		"/etc/systemd/system/docker.service": service(busy),
		"/etc/systemd/system/crio.service":   service(busy),
		"/etc/systemd/system/k3s.service":    service(busy),
	})
	for _, step := range []struct{ script, want string }{
		{"systemctl start containerd docker", ""},
		{"systemctl start crio", "crio.service"},
		{"systemctl stop crio; mkdir -p /run/containerd/runc/k8s.io/a", "containerd.service"},
		{"systemctl stop kubelet; systemctl start k3s", ""},
	} {
		h.sh(step.script)
		if got := h.start().Runtime.Unit; got != step.want {
			t.Errorf("after %q the runtime is %q, want %q", step.script, got, step.want)
		}
	}
}

func TestSourcesKeepNoUnitsStateThatSystemdCannotConfirm(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, nil)
	h.start()
	labtest.Check(t, h.Signal(syscall.SIGSTOP))
	e := h.await("systemd's silence", func(e evidence.Evidence) bool { return e.Systemd.Silent.Ticks > 0 })
	labtest.Check(t, h.Signal(syscall.SIGCONT))
	if e.Kubelet.State != "" || e.Log.Unreadable != nil || e.Cgroups.Unreadable != nil || e.Host.Unreadable != nil {
		t.Errorf("got %+v", e)
	}
	h.await("the kubelet's state", func(e evidence.Evidence) bool { return e.Kubelet.State == "active" })

	// The bus now lets the agent ask about systemd, but not about a unit.
	labtest.Check(t, h.WriteFiles(map[string]string{"/etc/dbus-1/system.d/z.conf": `<busconfig><policy context="mandatory">
		<deny send_destination="org.freedesktop.systemd1" send_interface="org.freedesktop.systemd1.Manager" send_member="GetUnit"/>
		</policy></busconfig>`}))
	h.sh("systemctl reload dbus")
	e = h.start()
	if e.Systemd.Unreadable == nil || e.Kubelet.State != "" {
		t.Fatalf("got %+v, %+v", e.Systemd, e.Kubelet)
	}
	contains(t, e.Systemd.Unreadable.Message, "kubelet.service", "access denied")
}

func TestSourcesMeasureRealFilesystems(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, nil)
	h.sh(`systemctl start containerd; mkdir -p /var/lib/kubelet /var/lib/containerd
		mount -t tmpfs -o size=16m,nr_inodes=200 tmpfs /var/lib/kubelet; mkdir /var/lib/kubelet/pods
		mount -t tmpfs -o size=16m,nr_inodes=0 tmpfs /var/lib/containerd; mkdir /var/lib/containerd/io.containerd.content.v1.content`)
	const pods = "/var/lib/kubelet/pods"
	for _, fault := range []struct{ make, fix, readOnly, full string }{
		{"mount -o remount,ro /var/lib/kubelet", "mount -o remount,rw /var/lib/kubelet", pods + " is read-only", ""},
		{"mount --bind -o ro " + pods + " " + pods, "umount " + pods, pods + " is read-only (the host has it mounted ro)", ""},
		{"mount -o remount,ro /var/lib/containerd", "mount -o remount,rw /var/lib/containerd", "/var/lib/containerd is read-only", ""},
		{"cd " + pods + "; ! touch $(seq 300)", "rm " + pods + "/*", "", pods + " has no inodes left"},
		{"! cat /dev/zero >/var/lib/containerd/a", "rm /var/lib/containerd/a", "", "/var/lib/containerd has no space left"},
		{"mount -o remount,size=64m /run; ! cat /dev/zero >/run/a", "rm /run/a", "", "/run has no space left"},
	} {
		h.sh(fault.make)
		h.start() // New sources read the mounts at once.
		h.await(fault.make, func(e evidence.Evidence) bool {
			got := []string{e.Host.ReadOnly.Detail, e.Host.Full.Detail}
			return slices.EqualFunc(got, []string{fault.readOnly, fault.full}, func(got, want string) bool {
				return strings.HasPrefix(got, want) && (got == "") == (want == "")
			})
		})
		h.sh(fault.fix)
		h.await(fault.fix, func(e evidence.Evidence) bool {
			return e.Host.Unreadable == nil && e.Host.ReadOnly.Ticks == 0 && e.Host.Full.Ticks == 0
		})
	}
	before := h.look().Host.ImagesGrew
	h.sh("head -c 2M /dev/zero >/var/lib/containerd/layer")
	if after := h.look().Host.ImagesGrew; before.IsZero() || !after.After(before) {
		t.Errorf("ImagesGrew went from %v to %v", before, after)
	}
}

func TestAFrozenJournaldMakesTheNodeUnknown(t *testing.T) {
	s := newSite(t)
	s.configure("thresholds: {unknownGrace: 1s}")
	s.start(program)
	s.awaitHealthy()
	s.sh("systemctl kill --signal STOP systemd-journald")
	contains(t, s.await(syncProblem, corev1.ConditionUnknown, "KubeletLogUnreadable").Message, "journald is frozen", "systemctl restart")
	contains(t, s.run(2, append([]string{"check"}, s.NodeFlags()...)...), "journald is frozen")
	s.sh("systemctl kill --signal CONT systemd-journald")
	s.stillWorks("after")
}

func TestTheKernelCountsPodCgroupsAsTheyComeAndGo(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, nil)
	census := func(script string) uint64 {
		h.sh("cd /sys/fs/cgroup/kubepods.slice; " + script)
		layout, err := tree.Detect(tree.Options{HostRoot: h.Root})
		labtest.Check(t, err)
		links, err := layout.Census()
		labtest.Check(t, err)
		return links
	}
	const burstable = "kubepods-burstable.slice/kubepods-burstable-pod1.slice"
	before := census("mkdir kubepods-burstable.slice")
	got := []uint64{census("mkdir " + burstable), census("mkdir kubepods-pod2.slice"), census("rmdir " + burstable)}
	if want := []uint64{before + 1, before + 2, before + 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSourcesBelieveSystemdOfTheRuntimesDeathAndNotAForgery(t *testing.T) {
	for _, version := range lab.AllSystemds {
		t.Run(fmt.Sprint(version.Version), func(t *testing.T) {
			// This runtime never pings its watchdog.
			h := newBareHost(t, version, map[string]string{
				"/etc/systemd/system/crio.service": service(busy) + "WatchdogSec=6\nLimitCORE=0\nRestart=on-failure\nRestartSec=1\n",
			})
			h.start()
			const forged = "crio.service: Failed with result 'oom-kill'."
			h.sh(`printf "MESSAGE=` + forged + `\nUNIT=crio.service\n_PID=1\nSYSLOG_IDENTIFIER=systemd\n" | logger --journald
				echo "` + forged + `" >/run/kubelet.in
				until [ "$(journalctl --quiet | grep -c oom-kill)" = 2 ]; do sleep 0.1; done; systemctl start crio`)
			h.await("the first death", func(e evidence.Evidence) bool { return len(e.Log.Series) > 0 })
			h.sh("systemctl restart kubelet") // The deaths must outlive the kubelet's run.
			e := h.await("the third death", func(e evidence.Evidence) bool { return e.Log.Series[0].Tries >= 3 && e.Runtime.Restarts >= 2 })
			if len(e.Log.Series) != 1 {
				t.Errorf("got %+v", e.Log.Series)
			}
			e.Now = time.Now()
			_, d := engine.Step(engine.State{}, e, engine.DefaultSettings())
			if !slices.ContainsFunc(d.Findings, func(f engine.Finding) bool {
				return f.Reason == catalog.RuntimeCrashLooping && f.Basis == evidence.OnMeasurement && strings.Contains(f.Message, "watchdog")
			}) {
				t.Errorf("got %+v", d.Findings)
			}
		})
	}
}

func TestSourcesKnowWhereAPodCannotSeeCRIOsDownloads(t *testing.T) {
	h := newBareHost(t, lab.Systemd252, map[string]string{"/etc/systemd/system/crio.service": service(busy)})
	h.sh("mkdir -p /var/lib/containers /var/tmp; systemctl start crio")
	for _, step := range []struct {
		mount string
		want  bool
	}{{"/var/lib/containers", false}, {"/var/tmp", true}} {
		h.sh("mount -t tmpfs none " + step.mount + "; until systemctl is-active $(systemd-escape --path --suffix mount " + step.mount + "); do sleep 0.1; done")
		if got := h.start().Systemd.DownloadsApart; got != step.want {
			t.Errorf("with %s mounted got %t", step.mount, got)
		}
	}
}
