//go:build linux

package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

var errUnit = errors.New("systemd does not tell the state")

// readUnits asks about the units, unless they are known to be in the same runs
// and were asked about lately. Each question costs systemd CPU too.
func (s *Source) readUnits(ctx context.Context, client *systemd.Client, f *facts) error {
	invocations := [2]string{s.invocation(f.kubelet.Unit), s.invocation(f.runtime.Unit)}
	sameRuns := invocations == s.invocations && invocations[0] != ""
	steady := f.kubelet.State == "active" && f.runtime.State != "activating" && f.ReadOnlyMount == ""
	if sameRuns && steady && f.Asked.Sub(s.unitsRead) < source.SlowPeriod {
		return nil
	}
	s.invocations, s.unitsRead = invocations, f.Asked
	q := questions{client: client}
	read := *f
	s.readKubelet(ctx, &q, &read.kubelet)
	s.readRuntime(ctx, &q, read.kubelet.Unit, &read.runtime)
	read.ReadOnlyMount = cmp.Or(
		q.readOnly(ctx, source.KubeletDir+"/pods", source.KubeletDir),
		q.readOnly(ctx, runtimeMounts(read)...),
	)
	downloads, mounted := source.DownloadDir(read.runtime.Unit), func(path string) bool { return q.mountOptions(ctx, path) != nil }
	read.DownloadsApart = downloads != "" && (mounted(downloads) || mounted("/var/log") && slices.ContainsFunc(runtimeMounts(read), mounted))
	if q.err == nil {
		*f = read
	}
	return q.err
}

// invocation names a unit's run. systemd keeps this link while the unit runs, from version 236 on.
func (s *Source) invocation(unit string) string {
	if unit == "" {
		return ""
	}
	id, _ := os.Readlink(filepath.Join(s.options.HostRoot, "run/systemd/units/invocation:"+unit))
	return id
}

func (s *Source) noteBusRun(f *facts) {
	run := s.invocation("dbus.service")
	if run == "" {
		run = s.invocation("dbus-broker.service")
	}
	if run != "" && s.busRun != "" && run != s.busRun {
		f.BusRestarted = f.Asked
	}
	s.busRun = cmp.Or(run, s.busRun)
}

// readKubelet tries the unit that it found last time first, and then the usual names.
func (s *Source) readKubelet(ctx context.Context, q *questions, kubelet *evidence.Kubelet) {
	var found systemd.Service
	for _, name := range append([]string{kubelet.Unit}, s.options.KubeletUnits()...) {
		service := q.service(ctx, name)
		if found.Name == "" || service.State == "active" {
			found = service
		}
		if service.State == "active" {
			break
		}
	}
	if found.Name == "" && kubelet.Unit != "" {
		kubelet.State = "inactive" // systemd unloads a stopped unit that nothing wants.
		return
	}
	started := startOf(found, kubelet.Started)
	if !started.Equal(kubelet.Started) || kubelet.Cgroup == "" {
		kubelet.Cgroup = q.cgroup(ctx, found)
	}
	kubelet.Unit, kubelet.State, kubelet.Started, kubelet.Restarts = found.Name, found.State, started, found.Restarts
}

func (s *Source) readRuntime(ctx context.Context, q *questions, kubeletUnit string, runtime *evidence.Runtime) {
	found := q.service(ctx, runtime.Unit)
	if found.State != "active" {
		found = cmp.Or(s.findRuntime(ctx, q, kubeletUnit), found)
	}
	if found.Name == "" && runtime.Unit != "" {
		runtime.State = "inactive"
		return
	}
	started := startOf(found, runtime.Started)
	if !started.Equal(runtime.Started) || runtime.Cgroup == "" {
		runtime.Cgroup = q.cgroup(ctx, found)
	}
	runtime.Unit, runtime.State, runtime.Started, runtime.Restarts = found.Name, found.State, started, found.Restarts
}

// findRuntime returns the unit that the kubelet uses. Docker runs a containerd.service too,
// and k3s, RKE2 and MicroK8s bring their own runtimes whatever else is installed.
func (s *Source) findRuntime(ctx context.Context, q *questions, kubeletUnit string) systemd.Service {
	for _, prefix := range []string{"k3s", "rke2-", "snap.microk8s."} {
		if kubeletUnit == "" || strings.HasPrefix(kubeletUnit, prefix) {
			return systemd.Service{}
		}
	}
	crio := q.service(ctx, "crio.service")
	if crio.State == "active" {
		return crio
	}
	containerd := q.service(ctx, "containerd.service")
	containers, _ := os.ReadDir(filepath.Join(s.options.HostRoot, "run/containerd/runc/k8s.io")) // It is absent before the first pod.
	alone := crio.Name == "" && len(containers) == 0 && q.service(ctx, "docker.service").Name == ""
	if len(containers) > 0 || alone {
		return cmp.Or(containerd, crio)
	}
	return crio
}

// startOf keeps the known time for the same start: the two clocks are read apart, so each conversion differs a little.
func startOf(service systemd.Service, known time.Time) time.Time {
	at := source.ReadBootClock().At(service.Started)
	if service.Started == 0 || at.Sub(known).Abs() < 50*time.Millisecond {
		return known
	}
	return at
}

// runtimeMounts are the paths at which a disk for the runtime is mounted, deepest first.
func runtimeMounts(f facts) []string {
	switch dir := source.RuntimeDir(f.kubelet.Unit, f.runtime.Unit); {
	case dir == "":
		return nil
	case f.runtime.Unit == "crio.service":
		return []string{dir, filepath.Dir(dir)}
	default:
		return []string{dir}
	}
}

// questions asks about units until one fails, and keeps that error. A unit that
// is not loaded gives a zero answer.
type questions struct {
	client *systemd.Client
	err    error
}

func ask[T any](ctx context.Context, q *questions, unit string, question func(context.Context, string) (T, error)) (none T) {
	if unit == "" || q.err != nil {
		return none
	}
	answer, err := question(ctx, unit)
	if err == nil {
		return answer
	}
	if !errors.Is(err, systemd.ErrNoUnit) {
		q.err = fmt.Errorf("%w of %s: %w", errUnit, unit, err)
	}
	return none
}

func (q *questions) service(ctx context.Context, unit string) systemd.Service {
	return ask(ctx, q, unit, q.client.Service)
}

func (q *questions) cgroup(ctx context.Context, service systemd.Service) string {
	return ask(ctx, q, service.Name, q.client.ServiceCgroup)
}

// mountOptions is nil for a path that is no mount point.
func (q *questions) mountOptions(ctx context.Context, path string) []string {
	return ask(ctx, q, strings.ReplaceAll(path[1:], "/", "-")+".mount", q.client.MountOptions)
}

// readOnly returns the first of the paths that is a mount point, if it is read-only.
// The mounts above them are not asked about: a link may lead out of a read-only root.
func (q *questions) readOnly(ctx context.Context, paths ...string) string {
	for _, path := range paths {
		if options := q.mountOptions(ctx, path); slices.Contains(options, "ro") {
			return path
		} else if options != nil {
			break
		}
	}
	return ""
}
