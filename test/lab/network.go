//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// A network is a namespace that has only a loopback device. It has no name, so
// it cannot be left behind: one thread lives in it, and makes its sockets and
// processes. Those die with that thread.
type network struct {
	work   chan func()
	closed chan struct{}
}

func newNetwork() (*network, error) {
	n := &network{work: make(chan func()), closed: make(chan struct{})}
	ready := make(chan error)
	go n.serve(ready)
	if err := <-ready; err != nil {
		return nil, &MissingError{fmt.Sprintf("the lab cannot make a network namespace (%v): run it on a machine or in a privileged container", err)}
	}
	return n, nil
}

func (n *network) serve(ready chan<- error) {
	runtime.LockOSThread() // Never unlocked: the thread ends with the goroutine.
	if unix.Gettid() == unix.Getpid() {
		// Go never ends its main thread, and /proc/self describes that thread, so it must not enter the namespace.
		defer runtime.UnlockOSThread()
		elsewhere := make(chan error)
		go n.serve(elsewhere)
		ready <- <-elsewhere
		return
	}
	err := unix.Unshare(unix.CLONE_NEWNET)
	if err == nil {
		err = loopbackUp()
	}
	ready <- err
	for err == nil {
		select {
		case f := <-n.work:
			f()
		case <-n.closed:
			return
		}
	}
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func (n *network) close() { close(n.closed) }

func (n *network) do(f func() error) error {
	result := make(chan error, 1)
	select {
	case n.work <- func() { result <- f() }:
		return <-result
	case <-n.closed:
		return errors.New("the lab is closed")
	}
}

func (n *network) start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr.Setsid = true
	return n.do(cmd.Start)
}

// Dial connects to an IP address and port on the lab's loopback.
func (l *Lab) Dial(ctx context.Context, _, address string) (conn net.Conn, err error) {
	err = l.net.do(func() (err error) {
		conn, err = (&net.Dialer{}).DialContext(ctx, "tcp4", address)
		return err
	})
	return conn, err
}

// Serve answers HTTP on the lab's loopback until the lab closes, and returns the URL.
func (l *Lab) Serve(ctx context.Context, handler http.Handler) (string, error) {
	var listener net.Listener
	err := l.net.do(func() (err error) {
		listener, err = (&net.ListenConfig{}).Listen(ctx, "tcp4", "127.0.0.1:0")
		return err
	})
	if err != nil {
		return "", err
	}
	server := &http.Server{ReadHeaderTimeout: Patience, Handler: handler}
	go func() { _ = server.Serve(listener) }()
	l.onClose(func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}
