//go:build linux

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
		return nil, &MissingError{Advice: fmt.Sprintf("the lab cannot make a network namespace (%v): run it on a machine or in a privileged container", err)}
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

// loopbackUp also gives the device the nodes' addresses, at which the API server looks for their kubelets.
func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	device, deviceErr := unix.NewIfreq("lo")
	alias, aliasErr := unix.NewIfreq("lo:nodes")
	if err := cmp.Or(deviceErr, aliasErr); err != nil {
		return err
	}
	device.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	set := func(what uint, value []byte) error {
		return cmp.Or(alias.SetInet4Addr(value), unix.IoctlIfreq(fd, what, alias))
	}
	// A loopback device answers for its whole subnet, which by default would be all of 10.0.0.0/8.
	return cmp.Or(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, device),
		set(unix.SIOCSIFADDR, net.ParseIP(nodeIP(1)).To4()), set(unix.SIOCSIFNETMASK, net.CIDRMask(24, 32)))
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

func (l *Lab) listen(ctx context.Context, address string) (listener net.Listener, err error) {
	err = l.net.do(func() (err error) {
		listener, err = (&net.ListenConfig{}).Listen(ctx, "tcp4", address)
		return err
	})
	return listener, err
}

// forward passes each caller on to an address on the lab's loopback, until the lab closes.
// On any failure it hangs up, which the caller reports.
func (l *Lab) forward(ctx context.Context, listener net.Listener, address string) {
	l.onClose(func() { _ = listener.Close() })
	pass := func(caller net.Conn) {
		defer caller.Close()
		callee, err := l.Dial(context.WithoutCancel(ctx), "tcp", address)
		if err != nil {
			return
		}
		go func() {
			defer callee.Close()
			_, _ = io.Copy(callee, caller)
		}()
		_, _ = io.Copy(caller, callee)
	}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go pass(caller)
		}
	}()
}

// Serve answers HTTP on the lab's loopback until the lab closes, and returns the URL.
func (l *Lab) Serve(ctx context.Context, handler http.Handler) (string, error) {
	return l.serveAt(ctx, "0", handler)
}

func (l *Lab) serveAt(ctx context.Context, port string, handler http.Handler) (string, error) {
	listener, err := l.listen(ctx, "127.0.0.1:"+port)
	if err != nil {
		return "", err
	}
	server := &http.Server{ReadHeaderTimeout: Patience, Handler: handler}
	go func() { _ = server.Serve(listener) }()
	l.onClose(func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}
