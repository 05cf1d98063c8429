//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Patience bounds a wait on the node, which is slow under emulation.
const Patience = 4 * time.Minute

const shellAddress = "127.0.0.1:2323"

// A Node is a virtual machine with systemd, containerd and a kubelet, and the
// control plane that it has joined. A lab has room for one.
type Node struct {
	*Cluster
	vm *Process
}

// StartNode boots a node with that kubelet, and waits until it is Ready. The
// old kubelets get cgroup v1, in hybrid mode.
func (l *Lab) StartNode(ctx context.Context, kubelet Program) (*Node, error) {
	disk, err := l.nodeDisk(ctx)
	if err != nil {
		return nil, err
	}
	defer l.step("booting a control plane, and a node with " + string(kubelet))()
	vm, err := l.Start(l.qemu(ctx, disk, kubelet))
	if err != nil {
		return nil, err
	}
	cluster, err := l.StartCluster(ctx)
	if err != nil {
		return nil, err
	}
	if err := cluster.StartControllers(ctx); err != nil {
		return nil, err
	}
	n := &Node{cluster, vm}
	if err := vm.await(ctx, Patience, "the node to boot", func() error { return n.Do(ctx, "test -S /run/containerd/containerd.sock") }); err != nil {
		return nil, err
	}
	err = n.WriteFiles(ctx, map[string]string{
		"/etc/kubernetes/kubelet.conf": cluster.kubeconfig(APIServerFromNode, cluster.nodeToken),
		"/var/lib/lab/kubelet-version": strings.TrimPrefix(string(kubelet), "kubelet-"),
	})
	if err != nil {
		return nil, err
	}
	if err := n.Do(ctx, "systemctl enable --now kubelet; ctr -n k8s.io images import /opt/workload.tar"); err != nil {
		return nil, err
	}
	if _, err := n.AwaitCondition(ctx, Patience, "Ready", corev1.ConditionTrue, ""); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, n.Logs(ctx))
	}
	return n, nil
}

func (l *Lab) qemu(ctx context.Context, disk string, kubelet Program) *exec.Cmd {
	boot := "root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0"
	if kubelet != Kubelet134 {
		boot += " systemd.unified_cgroup_hierarchy=0"
	}
	// With two emulated processors the node can hang for good on a busy machine.
	accelerator, cpu, count := "tcg", "qemu64", "1"
	if hasKVM() {
		accelerator, cpu, count = "kvm", "host", "2"
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "qemu-system-x86_64", "-accel", accelerator, "-cpu", cpu, "-smp", count, "-m", "3072",
		"-display", "none", "-monitor", "none", "-serial", "stdio", "-kernel", "kernel", "-initrd", "initrd", "-append", boot,
		"-drive", "file=disk,if=virtio,format=raw,snapshot=on", "-nic", "user,model=virtio-net-pci,hostfwd=tcp:"+shellAddress+"-:2323")
	cmd.Dir, cmd.Env = disk, append(os.Environ(), "TMPDIR="+l.scratch)
	return cmd
}

// hasKVM also asks the CPU: some virtual machines have a /dev/kvm on which a
// stock kernel hangs.
func hasKVM() bool {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	_, err := os.Stat("/dev/kvm")
	return err == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpu)
}

// An ExitError is a script's failure on the node.
type ExitError struct{ Script, Code, Output string }

func (e *ExitError) Error() string {
	return fmt.Sprintf("on the node, %.200q exited with %s:\n%s", e.Script, e.Code, tail(e.Output, 25))
}

// Sh runs a shell script as root on the node, and returns all that it printed.
func (n *Node) Sh(ctx context.Context, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	conn, err := n.lab.Dial(ctx, "tcp", shellAddress)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	const marker = "lab-exit-code="
	if _, err := fmt.Fprintf(conn, "sh -ec %s </dev/null 2>&1; echo %s$?; exit\n", quote(script), marker); err != nil {
		return "", err
	}
	reply, _ := io.ReadAll(conn)
	printed, code, finished := strings.Cut(string(reply), marker)
	if !finished {
		return printed, fmt.Errorf("the node hung up during %.200q", script)
	}
	if code = strings.TrimSpace(code); code != "0" {
		return printed, &ExitError{script, code, printed}
	}
	return printed, nil
}

// Do is Sh for a script whose output matters only if it fails.
func (n *Node) Do(ctx context.Context, script string) error {
	_, err := n.Sh(ctx, script)
	return err
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// WriteFiles puts small text files on the node, by absolute path.
func (n *Node) WriteFiles(ctx context.Context, files map[string]string) error {
	var script strings.Builder
	for path, content := range files {
		fmt.Fprintf(&script, "printf %%s %s | install -D -m 644 /dev/stdin %s\n", quote(content), quote(path))
	}
	return n.Do(ctx, script.String())
}

// Put copies a file of any size to the node, and makes it executable.
func (n *Node) Put(ctx context.Context, local, remote string) error {
	url, err := n.lab.Serve(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, local) }))
	if err != nil {
		return err
	}
	return n.Do(ctx, fmt.Sprintf("busybox wget -q -O %[1]s %s/file; chmod +x %[1]s", quote(remote), strings.Replace(url, "127.0.0.1", gatewayIP, 1)))
}

// Logs returns the last of what the kubelet and the agent said, or of the
// console if the node does not answer.
func (n *Node) Logs(ctx context.Context) string {
	logs, err := n.Sh(context.WithoutCancel(ctx), `
		echo '--- kubelet'; journalctl --unit kubelet --lines 40 --output cat | cut -c 1-500
		echo '--- agent'; journalctl --quiet --unit nodeagent --lines 60 --output cat; cat /var/log/pods/nodeagent_*/*/*.log | tail -n 60`)
	if logs == "" && err != nil {
		return err.Error() + "\n--- console\n" + tail(n.vm.Log(), 60)
	}
	return logs
}
