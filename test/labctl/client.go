//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nodeagent/nodeagent/test/lab"
)

var errNotRunning = errors.New("no cluster is running: start one with 'make lab'")

// ask has the server run a command, and returns what it printed.
func ask(ctx context.Context, args ...string) (string, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", socketFile)
	}
	body, err := json.Marshal(args)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://lab/", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Transport: &http.Transport{DialContext: dial}}).Do(request)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return "", errNotRunning
	} else if err != nil {
		return "", err
	}
	defer response.Body.Close()
	printed, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", errors.New(string(bytes.TrimSpace(printed)))
	}
	return string(printed), err
}

// up starts the server apart from this terminal, and shows its log until the cluster works.
func up(ctx context.Context, program string, args []string) error {
	if _, err := parseOptions(args); err != nil {
		return err
	}
	lock, err := takeLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	server := exec.Command(program, append([]string{"serve"}, args...)...) //nolint:noctx // It must outlive this program.
	server.Stdout, server.Stderr, server.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	server.ExtraFiles = []*os.File{lock} // The lock is then held for as long as the server runs.
	if err := server.Start(); err != nil {
		return err
	}
	if err := follow(ctx, server); err != nil {
		return err
	}
	dir := filepath.Dir(program)
	fmt.Printf(`
The cluster is running, and the agent has every action on. To use it:

  export KUBECONFIG=%q PATH=%q
  kubectl get pods --all-namespaces --output wide
  bin/lab break network
  kubectl get events --watch --field-selector source=nodeagent
  nodeagent status
  bin/lab mend

All its commands:

%s`, filepath.Join(dir, kubeconfigFile), dir+":$PATH", usage)
	return nil
}

// follow shows the server's log until it answers or ends. Ctrl-C ends it.
func follow(ctx context.Context, server *exec.Cmd) error {
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	log, err := os.Open(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	for {
		_, _ = io.Copy(os.Stderr, log)
		select {
		case <-ctx.Done():
			_ = server.Process.Signal(syscall.SIGTERM)
			<-ended
			return errors.New("stopped before the cluster was up")
		case err := <-ended:
			_, _ = io.Copy(os.Stderr, log)
			return errors.Join(errors.New("the cluster did not start"), err)
		case <-time.After(500 * time.Millisecond):
			if _, err := ask(ctx, "faults"); err == nil {
				return nil
			}
		}
	}
}

// down returns when the server has cleaned up.
func down(ctx context.Context) error {
	if _, err := ask(ctx, "down"); err != nil {
		return err
	}
	return lab.Await(ctx, time.Minute, "the cluster to stop", func() error {
		lock, err := takeLock()
		if err == nil {
			err = lock.Close()
		}
		return err
	})
}

func takeLock() (*os.File, error) {
	lock, err := os.OpenFile(lockFile, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(errors.New("a cluster is running already: stop it with 'bin/lab down'"), lock.Close())
	}
	return lock, nil
}
