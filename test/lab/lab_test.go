//go:build linux

package lab

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAReleaseMustMatchItsChecksum(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{"/tool": "a program", "/sums": fmt.Sprintf("00 other\n%x  tool\n", sha256.Sum256([]byte("a program")))}[r.URL.Path])
	}))
	defer server.Close()
	to := filepath.Join(t.TempDir(), "tool")
	if err := (release{url: server.URL + "/tool", sha256: "00"}).download(t.Context(), to); err == nil || isFile(to) {
		t.Errorf("with a wrong checksum, got %v", err)
	}
	if err := (release{url: server.URL + "/tool", sums: server.URL + "/sums"}).download(t.Context(), to); err != nil || !isFile(to) {
		t.Errorf("with the right one, got %v", err)
	}
}

func TestAKilledLabLeavesNothing(t *testing.T) {
	const asChild = "LAB_TEST_CHILD"
	if os.Getenv(asChild) != "" {
		l, err := Open(io.Discard)
		var host *Host
		if err == nil {
			host, err = l.StartHost(context.Background(), HostOptions{})
		}
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println(l.scratch, l.cgroup, host.Root)
		time.Sleep(time.Minute)
	}
	if testing.Short() || os.Getenv("CI") == "" && (os.Geteuid() != 0 || need(HostTools) != nil) {
		t.Skip("needs the lab")
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), asChild+"=1")
	output, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(output).ReadString('\n')
	_, _ = child.Process.Kill(), child.Wait()
	if !strings.HasPrefix(line, "/") {
		t.Fatal(line)
	}
	for path := range strings.FieldsSeq(line) {
		err := Await(t.Context(), 20*time.Second, path+" to go", func() error {
			if _, err := os.Stat(path); err == nil {
				return os.ErrExist
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
}
