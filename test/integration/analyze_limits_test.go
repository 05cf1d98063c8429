//go:build linux

package integration

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// An analysis is the released program at work.
type analysis struct {
	*exec.Cmd
	printed bytes.Buffer
}

func newAnalysis(t *testing.T, path string) *analysis {
	a := &analysis{Cmd: exec.CommandContext(t.Context(), released, "analyze", path)}
	a.Stdout, a.Stderr = &a.printed, &a.printed
	return a
}

// proc reads a number from one of the process's files, or gives zero once it has ended.
func (a *analysis) proc(file, field string) int64 {
	number, _ := procNumber(a.Process.Pid, file, field)
	return number
}

// wait polls for the peak, since the one that wait(2) gives starts from this process's own.
func (a *analysis) wait(t *testing.T, limit time.Duration) (peakMB float64) {
	ended := make(chan error, 1)
	go func() { ended <- a.Wait() }()
	for deadline := time.After(limit); ; {
		peakMB = max(peakMB, float64(a.proc("status", "VmHWM"))*1024/1e6)
		select {
		case <-ended:
			return peakMB
		case <-deadline:
			t.Fatalf("it still runs after %s", limit)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func sparseTar(t *testing.T, size string) string {
	const script = `truncate --size "$0" kubelet.log && tar --create --sparse --file sparse.tar kubelet.log && rm kubelet.log`
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script, size)
	cmd.Dir = t.TempDir()
	labtest.Check(t, cmd.Run())
	return filepath.Join(cmd.Dir, "sparse.tar")
}

func TestAnalyzeRefusesAHugeHoleAtOnce(t *testing.T) {
	a := newAnalysis(t, sparseTar(t, "1T"))
	labtest.Check(t, a.Start())
	a.wait(t, 10*time.Second)
	contains(t, a.printed.String(), "over the limit of 64 GiB")
}

func TestAnalyzeEndsAtSIGTERM(t *testing.T) {
	const tarRecord = 10 << 10 // The least that tar writes.
	silent, writer, err := os.Pipe()
	labtest.Check(t, err)
	defer silent.Close()
	defer writer.Close()
	for _, path := range []string{sparseTar(t, "60G"), "-"} {
		a := newAnalysis(t, path)
		a.Stdin = silent
		labtest.Check(t, a.Start())
		// It handles the signal from before it reads. A write of more than the pipe holds returns only after that.
		if path == "-" {
			_, err = writer.Write(make([]byte, 1<<20))
			labtest.Check(t, err)
		}
		labtest.Await(t, soon, "it to read", func() error {
			if read := a.proc("io", "rchar"); read < tarRecord {
				return fmt.Errorf("it has read %d bytes", read)
			}
			return nil
		})
		labtest.Check(t, a.Process.Signal(syscall.SIGTERM))
		a.wait(t, 5*time.Second)
		contains(t, a.printed.String(), "it was interrupted")
	}
}

func TestAnalyzeOfAThousandSickNodesStaysSmall(t *testing.T) {
	const nodes, pods, mostMB = 1000, 100, 200
	var log strings.Builder
	for pod := range pods {
		fmt.Fprintf(&log, `E0102 03:04:05.000000 7 pod_workers.go:1] Error syncing pod %x ("web-%[1]d_shop(%[1]x)"), skipping: `+
			`failed to ensure that the pod: %[1]x cgroups exist and are correctly applied: failed to create container for `+
			`[kubepods besteffort pod%[1]x] : Delegation not available for unit type`+"\n", pod)
	}
	bundle := t.TempDir()
	for node := range nodes {
		folder := filepath.Join(bundle, "nodes", fmt.Sprint("worker-", node))
		labtest.Check(t, os.MkdirAll(folder, 0o700))
		labtest.Check(t, os.WriteFile(filepath.Join(folder, "kubelet.log"), []byte(log.String()), 0o600))
	}
	a := newAnalysis(t, bundle)
	labtest.Check(t, a.Start())
	peak := a.wait(t, 3*time.Minute)
	if t.Logf("the peak is %.0f MB", peak); peak > mostMB || !strings.Contains(a.printed.String(), "on 1000 of 1000 nodes") {
		t.Errorf("that is over %d MB, or it missed a node:\n%.500s", mostMB, a.printed.String())
	}
}
