//go:build linux

package integration

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	realhost "github.com/nodeagent/nodeagent/internal/remedy/restart/host"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/systemd"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// daemonScript answers signals as the kubelet and containerd do. Its child stands for a shim, and dies of either signal.
const daemonScript = `#!/bin/sh
trap 'printf "SIGQUIT: quit\n\ngoroutine 1 [select]:\n"; exit 2' QUIT
trap 'printf "%s\n" "msg=\"=== BEGIN goroutine stack dump ===\ngoroutine 1\n$(seq -s " " 20000)\n=== END goroutine stack dump ===\""' USR1
test ! -e /deaf || trap '' QUIT
env --default-signal sleep 999 &
echo $! >/run/${0##*/}.child
while :; do sleep 0.1; done
`

// A unitHost is a real systemd whose services are daemonScript.
type unitHost struct {
	*realhost.Host
	t    *testing.T
	host *lab.Host
}

func newUnitHost(t *testing.T, version lab.Systemd) *unitHost {
	host := labtest.Host(t, lab.HostOptions{Systemd: version})
	return &unitHost{realhost.New(source.Options{HostRoot: host.Root}), t, host}
}

func (h *unitHost) sh(script string) string {
	return strings.TrimSpace(labtest.Sh(h.t, h.host, script))
}

// start runs a service afresh, with more lines in its [Unit] and [Service] sections.
func (h *unitHost) start(name, unitLines, serviceLines string) restart.Unit {
	const unit = "[Unit]\nDefaultDependencies=no\nStartLimitIntervalSec=0\n%s\n[Service]\nExecStart=/usr/local/bin/%s\n%s\n"
	labtest.Check(h.t, h.host.WriteFiles(map[string]string{
		"/usr/local/bin/" + name:                   daemonScript,
		"/etc/systemd/system/" + name + ".service": fmt.Sprintf(unit, unitLines, name, serviceLines),
	}))
	h.sh(fmt.Sprintf("rm -f /run/%[1]s.child; systemctl daemon-reload; systemctl restart %[1]s; until test -s /run/%[1]s.child; do sleep 0.05; done", name))
	return restart.Unit{Name: name + ".service", Started: time.Now(), Runtime: name != "kubelet"}
}

func (h *unitHost) show(name, property string) string {
	return h.sh("systemctl show --value --property " + property + " " + name)
}

func eachSystemd(t *testing.T, test func(*testing.T, *unitHost)) {
	for _, version := range lab.AllSystemds {
		t.Run(fmt.Sprint(version.Version), func(t *testing.T) { test(t, newUnitHost(t, version)) })
	}
}

func TestSIGQUITIsUsedOnlyWhereSystemdBringsTheKubeletBack(t *testing.T) {
	eachSystemd(t, func(t *testing.T, h *unitHost) {
		for _, test := range []struct{ unit, service, want string }{
			{"", "Restart=on-abnormal", "may not be restarted"},
			{"", "Restart=always\nRestartPreventExitStatus=2", "may not be restarted"},
			{"", "Restart=on-failure\nSuccessExitStatus=2", "may not be restarted"},
			{"", "Restart=on-failure\nExecStart=\nExecStart=-/usr/local/bin/kubelet", "may not be restarted"},
			{"", "Restart=always\nRestartSec=1min", "RestartSec"},
			{"OnFailure=page.service", "Restart=always", "sets off"},
			{"FailureAction=reboot", "Restart=always", "sets off"},
		} {
			contains(t, h.Risks(t.Context(), h.start("kubelet", test.unit, test.service)).NoQuit, test.want)
		}
		if why := h.Risks(t.Context(), h.start("kubelet", "", "Restart=always\nSuccessExitStatus=2")).NoQuit; why != "" {
			t.Error(why)
		}
		// As on EKS.
		kubelet := h.start("kubelet", "", "Restart=on-failure\nRestartForceExitStatus=SIGPIPE\nRestartSec=1")
		if why := h.Risks(t.Context(), kubelet).NoQuit; why != "" {
			t.Fatal(why)
		}
		before, began := h.show("kubelet", "InvocationID"), time.Now()
		labtest.Check(t, h.Quit(t.Context(), kubelet.Name))
		if h.show("kubelet", "InvocationID") == before || h.show("kubelet", "ActiveState") != "active" {
			t.Error("no new kubelet runs")
		}
		contains(t, h.LoggedStacks(t.Context(), kubelet, began), "SIGQUIT: quit", "goroutine 1 [select]:")

		h.sh("systemctl stop kubelet")
		if err := h.Quit(t.Context(), kubelet.Name); !errors.Is(err, systemd.ErrNotSent) || h.show("kubelet", "ActiveState") == "active" {
			t.Errorf("for a stopped kubelet it gave %v", err)
		}
	})
}

func TestAKubeletThatIgnoresSIGQUITIsRestarted(t *testing.T) {
	h := newUnitHost(t, lab.Systemd252)
	h.sh("touch /deaf")
	kubelet := h.start("kubelet", "", "Restart=always")
	before := h.show("kubelet", "InvocationID")
	labtest.Check(t, h.Quit(t.Context(), kubelet.Name))
	if h.show("kubelet", "InvocationID") == before || h.show("kubelet", "NRestarts") != "0" {
		t.Error("systemd was not asked for a restart")
	}
}

func TestWhatARestartOfTheRuntimeWouldEndIsForeseen(t *testing.T) {
	eachSystemd(t, func(t *testing.T, h *unitHost) {
		contains(t, h.Risks(t.Context(), h.start("containerd", "", "")).StopsContainers, "KillMode=control-group")
		crio := h.start("crio", "", "")
		contains(t, h.Risks(t.Context(), crio).StopsContainers, "no conmon")
		h.sh("systemd-run --quiet --scope --unit crio-conmon-12ab sh -c 'sleep 999 >/dev/null 2>&1 &'")
		if why := h.Risks(t.Context(), crio).StopsContainers; why != "" {
			t.Error(why)
		}

		containerd := h.start("containerd", "", "KillMode=process")
		others := []string{"bound", "indirect", "kubelet", "part", "requisite", "stopped", "wants"}
		h.start("kubelet", "Requires=containerd.service", "")
		h.start("indirect", "Requires=kubelet.service", "")
		h.start("bound", "BindsTo=containerd.service", "")
		h.start("part", "PartOf=containerd.service", "")
		h.start("requisite", "Requisite=containerd.service", "")
		h.start("wants", "Wants=containerd.service stopped.service", "")
		h.start("stopped", "Requires=containerd.service", "")
		h.sh("systemctl stop stopped")
		risks, shim := h.Risks(t.Context(), containerd), h.sh("cat /run/containerd.child")
		runs := map[string]string{}
		for _, name := range others {
			runs[name] = h.show(name, "MainPID")
		}
		labtest.Check(t, h.Restart(t.Context(), containerd.Name))
		h.sh("while systemctl list-jobs --no-legend | grep -q service; do sleep 0.1; done")
		var restarted []string
		for _, name := range others {
			if h.show(name, "MainPID") != runs[name] {
				restarted = append(restarted, name+".service")
			}
		}
		if fmt.Sprint(risks.Dependents) != fmt.Sprint(restarted) || len(restarted) != 5 || risks.StopsContainers != "" || risks.Suspended {
			t.Errorf("it foresaw %+v, and systemd restarted %v", risks, restarted)
		}
		h.sh("kill -0 " + shim)

		h.sh("systemctl freeze containerd")
		if !h.Risks(t.Context(), containerd).Suspended {
			t.Error("a frozen unit is not seen")
		}
		h.sh("systemctl thaw containerd; systemctl stop containerd")
		if err := h.Restart(t.Context(), containerd.Name); !errors.Is(err, systemd.ErrNotSent) || h.show("containerd", "ActiveState") == "active" {
			t.Errorf("for a stopped runtime it gave %v", err)
		}
	})
}

func TestTheRuntimeIsAskedForItsStacksAndNotAwaitedLong(t *testing.T) {
	h := newUnitHost(t, lab.Systemd252)
	containerd := h.start("containerd", "", "KillMode=process")
	// The dump is over journald's longest line.
	stacks, whyNone := h.DumpStacks(t.Context(), containerd)
	if !strings.Contains(stacks, "===\ngoroutine 1\n1 2 3 ") || len(strings.Fields(stacks)) != 20012 || whyNone != "" {
		t.Errorf("got %d words, %.200q, %q", len(strings.Fields(stacks)), stacks, whyNone)
	}
	h.sh("kill -0 $(cat /run/containerd.child)")

	// A stopped runtime must log its stacks before the restart, in which SIGTERM could come first.
	stop := "kill -STOP " + h.show("containerd", "MainPID")
	h.sh(stop)
	if stacks, whyNone = h.DumpStacks(t.Context(), containerd); len(strings.Fields(stacks)) != 20012 {
		t.Errorf("a stopped runtime gave %.200q, %q", stacks, whyNone)
	}

	h.sh("systemctl freeze containerd")
	began := time.Now()
	if stacks, whyNone = h.DumpStacks(t.Context(), containerd); stacks != "" || time.Since(began) > 15*time.Second {
		t.Errorf("a frozen runtime gave %.200q after %s", stacks, time.Since(began))
	}
	contains(t, whyNone, "logged none")
	// The dump comes only after LoggedStacks has begun to read, as it does when journald lags.
	var thawing sync.WaitGroup
	thawing.Go(func() { _, _ = h.host.Sh(t.Context(), "sleep 1; systemctl thaw containerd") })
	contains(t, h.LoggedStacks(t.Context(), containerd, began), "END goroutine stack dump")
	thawing.Wait()

	h.sh(stop)
	// systemd follows SIGTERM with SIGCONT, so this does not wait out TimeoutStopSec's 90 s.
	began = time.Now()
	if err := h.Restart(t.Context(), containerd.Name); err != nil || time.Since(began) > 30*time.Second {
		t.Errorf("the restart gave %v after %s", err, time.Since(began))
	}

	wrapped := h.start("containerd", "", "ExecStart=\nExecStart=/bin/sh /usr/local/bin/containerd")
	_, whyNone = h.DumpStacks(t.Context(), wrapped)
	contains(t, whyNone, "not known to be the runtime itself")
}
