//go:build linux

package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

//go:embed host.sh
var hostScript string

// HostOptions choose what a Host boots.
type HostOptions struct {
	Systemd Systemd           // Systemd252 when zero
	NoDBus  bool              // as on a kind node
	Files   map[string]string // by absolute path, written before boot
}

// A Host is a real systemd, with D-Bus and journald, as PID 1 in namespaces.
// It runs at native speed. Its cgroups may have no controllers, and it must
// never run a kubelet.
type Host struct {
	// Root is the host's file system, as this process sees it.
	Root string
	pid  int
}

// HostRoot returns the cached root file system for a version of systemd.
func (l *Lab) HostRoot(ctx context.Context, s Systemd) (string, error) {
	if err := need(HostTools); err != nil {
		return "", err
	}
	// From 256 on, systemd loads the compression libraries only if they are there.
	return l.debianRoot(ctx, s.suite, fmt.Sprint("systemd ", s.Version), "systemd", "dbus", "mount", "liblz4-1", "liblzma5")
}

// StartHost boots a Host.
func (l *Lab) StartHost(ctx context.Context, options HostOptions) (*Host, error) {
	if options.Systemd == (Systemd{}) {
		options.Systemd = Systemd252
	}
	root, err := l.HostRoot(ctx, options.Systemd)
	if err != nil {
		return nil, err
	}
	dir, err := l.TempDir("host")
	if err != nil {
		return nil, err
	}
	cgroup := filepath.Join(l.cgroup, filepath.Base(dir))
	for _, folder := range []string{cgroup, dir + "/lower", dir + "/work", dir + "/merged"} {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return nil, err
		}
	}
	if err := writeHostFiles(dir+"/upper", options); err != nil {
		return nil, err
	}
	// The cgroup comes first, to be the root of the cgroup namespace.
	const launch = `echo $$ >"$1/cgroup.procs" && shift && exec unshare --pid --fork --mount --cgroup --uts --ipc --net --kill-child "$@"`
	launcher, err := l.Start(exec.CommandContext(context.WithoutCancel(ctx), "sh", "-c", launch, "launch", cgroup, "sh", "-c", hostScript, "host", root, dir))
	if err != nil {
		return nil, err
	}
	h := &Host{}
	err = launcher.await(ctx, 30*time.Second, "systemd to boot", func() (err error) {
		if h.pid, err = initIn(cgroup, launcher); err != nil {
			return err
		}
		h.Root = fmt.Sprintf("/proc/%d/root", h.pid)
		// Until the pivot, Root is this machine's own root.
		if !isFile(h.Root + "/etc/systemd/system/lab.target") {
			return errors.New("not in its root yet")
		}
		_, err = h.Sh(ctx, "systemctl is-active lab.target")
		return err
	})
	if err == nil {
		l.onSave(h.saver(filepath.Base(dir)))
	}
	return h, err
}

// initIn finds the launcher's child, once that has become systemd.
func initIn(cgroup string, launcher *Process) (int, error) {
	procs, err := os.ReadFile(filepath.Join(cgroup, "init.scope/cgroup.procs"))
	if err != nil {
		return 0, err
	}
	for _, pid := range strings.Fields(string(procs)) {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", launcher.PID())) {
			return strconv.Atoi(pid)
		}
	}
	return 0, errors.New("systemd has not started")
}

func writeHostFiles(dir string, options HostOptions) error {
	wants := "systemd-journald.service systemd-journal-flush.service"
	// These would reach past the namespaces, to the machine's kernel.
	masked := []string{"systemd-sysctl.service", "systemd-modules-load.service", "systemd-binfmt.service", "systemd-remount-fs.service",
		"systemd-random-seed.service", "systemd-journald-audit.socket", "systemd-pstore.service", "proc-sys-fs-binfmt_misc.automount"}
	if options.NoDBus {
		masked = append(masked, "dbus.socket", "dbus.service")
	} else {
		wants += " dbus.socket dbus.service"
	}
	files := map[string]string{
		"/etc/systemd/system/lab.target":        fmt.Sprintf("[Unit]\nDefaultDependencies=no\nWants=%s\nAfter=%[1]s\n", wants),
		"/etc/systemd/journald.conf.d/lab.conf": "[Journal]\nReadKMsg=no\nRateLimitBurst=0\n",
	}
	for _, unit := range masked {
		files["/etc/systemd/system/"+unit] = "" // An empty unit file masks the unit.
	}
	maps.Copy(files, options.Files)
	return writeFiles(dir, files)
}

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		var err error
		if strings.HasPrefix(content, "#!") {
			err = WriteScript(path, content)
		} else {
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteScript writes a program with no risk of "text file busy". Linux gives that for writing
// a file that is being started, and for starting one that a forked child still has open.
func WriteScript(path, content string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path+".new", []byte(content), 0o755); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Sh runs a shell script as root on the host, and returns its output.
func (h *Host) Sh(ctx context.Context, script string) (string, error) {
	cmd := exec.CommandContext(ctx, "nsenter", "--target", strconv.Itoa(h.pid), "--all", "sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"}
	return output(cmd)
}

// WriteFiles puts files on the host, by absolute path.
func (h *Host) WriteFiles(files map[string]string) error { return writeFiles(h.Root, files) }

// Command runs one of this machine's programs where the host's systemd can see
// its process, as it can a pod's. Its private socket turns others away.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{"--target", strconv.Itoa(h.pid), "--pid", program}, args...)...)
}

// Signal signals the host's systemd from outside, where SIGSTOP works on it.
func (h *Host) Signal(signal syscall.Signal) error { return syscall.Kill(h.pid, signal) }

// PID is that of the host's systemd, on this machine.
func (h *Host) PID() int { return h.pid }
