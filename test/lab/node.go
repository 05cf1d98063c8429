//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Patience bounds a wait on the node, which is slow under emulation.
const Patience = 4 * time.Minute

// A Node is a virtual machine with systemd, a container runtime and a kubelet, and the control plane that it has joined.
type Node struct {
	*Cluster
	NodeObject
	Kind Kind

	number int
	system nodeOS
	disk   string
	vm     *Process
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
	conn, err := n.lab.Dial(ctx, "tcp", n.forwarded(shellPort))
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
		script.WriteString(writeScript(path, content))
	}
	return n.Do(ctx, script.String())
}

func writeScript(path, content string) string {
	return fmt.Sprintf("printf %%s %s | install -D -m 644 /dev/stdin %s\n", quote(content), quote(path))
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
