//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// output runs cmd to its end, and returns its standard output. An error
// carries the command line and the end of what it printed.
func output(cmd *exec.Cmd) (string, error) {
	return collect(cmd, cmd.Start)
}

func collect(cmd *exec.Cmd, start func() error) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = 5 * time.Second
	err := start()
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%.300s: %w\n%s", strings.Join(cmd.Args, " "), err, tail(stdout.String()+stderr.String(), 25))
	}
	return stdout.String(), err
}

func run(ctx context.Context, program string, args ...string) error {
	_, err := output(exec.CommandContext(ctx, program, args...))
	return err
}

// contained runs a program with mounts and processes of its own, so that
// killing it leaves neither behind.
func contained(ctx context.Context, program string, args ...string) *exec.Cmd {
	// The shell stays as PID 1, a role that few programs are written for.
	wrapper := []string{"--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", `"$@"; exit $?`, "contained", program}
	cmd := exec.CommandContext(ctx, "unshare", append(wrapper, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

func tail(text string, lines int) string {
	all := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// Output runs cmd to its end in the lab's network.
func (l *Lab) Output(cmd *exec.Cmd) (string, error) {
	return collect(cmd, func() error { return l.net.start(cmd) })
}

// A Process runs in the background, in the lab's network.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start runs cmd in the background until the lab closes.
func (l *Lab) Start(cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(l.scratch, filepath.Base(cmd.Path)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := l.net.start(cmd); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log.Name(), done: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	l.onClose(p.Kill)
	return p, nil
}

// PID is the process's ID on this machine.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the process has printed.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log)
	return string(log)
}

// Kill ends the process at once, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Stop asks the process to end, and returns its exit code.
func (p *Process) Stop(limit time.Duration) (int, error) {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return 0, err
	}
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-time.After(limit):
		return 0, fmt.Errorf("%s still runs %s after SIGTERM", p.cmd.Path, limit)
	}
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// await is Await for something that p provides: it gives up when p exits, and
// adds the end of p's output to the error.
func (p *Process) await(ctx context.Context, limit time.Duration, what string, check func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := Await(ctx, limit, what, check)
	switch {
	case err == nil:
		return nil
	case !p.Running():
		err = errors.New(what + ": its process exited")
	case errors.Is(err, context.Canceled):
		return err
	}
	return fmt.Errorf("%w\n%s", err, tail(p.Log(), 15))
}
