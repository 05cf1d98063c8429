//go:build linux

package log

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeagent/nodeagent/internal/source"
)

// journaldPatience is how long journald may leave a ping unread.
const journaldPatience = 3 * time.Second

var errJournald = errors.New("journald")

// A pinger tells a journald that is stopped or frozen from a kubelet with nothing
// to say. It sends an empty datagram, which journald reads and does not log, and
// asks the kernel whether that still waits. A stream would not do: journald stops
// accepting streams after one from a process that is outside its PID namespace.
type pinger struct {
	fd   int
	open bool
	sent time.Time
}

// check returns an error if the last ping is overdue, and sends the next only once that one has been read.
func (p *pinger) check(socket string) error {
	first := !p.open
	if first {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return os.NewSyscallError("socket", err)
		}
		*p = pinger{fd: fd, open: true}
	}
	if p.unread() {
		return p.overdue(socket)
	}
	if time.Since(p.sent) < source.Period/2 {
		return nil
	}
	switch err := unix.Sendto(p.fd, nil, 0, &unix.SockaddrUnix{Name: socket}); {
	case errors.Is(err, unix.ECONNREFUSED):
		return fmt.Errorf("%w is stopped: %s: %w", errJournald, socket, err)
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("%w is frozen or overloaded: the queue of %s is full", errJournald, socket)
	}
	// Any other error is not journald's, and an agent that cannot reach the socket may still read a whole journal.
	p.sent = time.Now()
	// Only the first answer is waited for, since 'nodeagent check' may poll only once.
	for first && p.unread() {
		if err := p.overdue(socket); err != nil {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}

func (p *pinger) unread() bool {
	queued, _ := unix.IoctlGetInt(p.fd, unix.SIOCOUTQ) // It cannot fail on a Unix socket that is open.
	return queued > 0
}

func (p *pinger) overdue(socket string) error {
	if time.Since(p.sent) < journaldPatience {
		return nil
	}
	return fmt.Errorf("%w is frozen or overloaded: it does not read %s", errJournald, socket)
}

func (p *pinger) close() {
	if p.open {
		_ = unix.Close(p.fd)
		p.open = false
	}
}
