package systemd

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	busName          = "org.freedesktop.systemd1"
	managerPath      = "/org/freedesktop/systemd1"
	managerInterface = busName + ".Manager"
)

type connection struct {
	socket Socket
	raw    net.Conn
	bus    *dbus.Conn
}

// A bufferedConn buffers reads. Without it godbus makes about thirty system calls to read one reply.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func dial(ctx context.Context, socket Socket, path string) (*connection, error) {
	return dialWith(ctx, socket, path, func(raw net.Conn) (*dbus.Conn, error) {
		return dbus.NewConn(bufferedConn{raw, bufio.NewReader(raw)})
	})
}

func dialWith(ctx context.Context, socket Socket, path string, transport func(net.Conn) (*dbus.Conn, error)) (*connection, error) {
	raw, err := (&net.Dialer{}).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, dialError(err)
	}
	bus, err := transport(raw)
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	conn := &connection{socket: socket, raw: raw, bus: bus}
	err = conn.run(ctx, func(ctx context.Context, conn *connection) error {
		if err := bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
			return err
		}
		if socket == PrivateSocket {
			return conn.pingUntilAnswered(ctx)
		}
		return bus.Hello()
	})
	if err == nil {
		return conn, nil
	}
	conn.close()
	if ctx.Err() == nil && !unreachable(err) {
		// A server that rejects the caller closes the connection without sending an error.
		err = fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return nil, err
}

// pingUntilAnswered works around a race on the private socket. If systemd reads the first message together with
// the end of the handshake, it leaves that message in its buffer until another one arrives.
func (c *connection) pingUntilAnswered(ctx context.Context) error {
	for timeout := 5 * time.Millisecond; ; timeout *= 4 {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := c.manager().CallWithContext(attempt, "org.freedesktop.DBus.Peer.Ping", 0).Err
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

func dialError(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // Drop the path, which the caller adds.
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, context.DeadlineExceeded):
		// EAGAIN means that the listen backlog is full, so the server has stopped accepting connections.
		return fmt.Errorf("%w: %w", ErrTimeout, err)
	case errors.Is(err, context.Canceled):
		return err
	default:
		return fmt.Errorf("%w: %w", ErrNoSocket, err)
	}
}

func (c *connection) close() {
	_ = c.raw.Close() // Closing the socket first interrupts a blocked write.
	_ = c.bus.Close()
}

// run runs r, and wraps its error in ErrDenied, ErrNoSocket or ErrTimeout where one applies. It closes the
// connection when ctx ends, because godbus ignores the context during the handshake and in a blocked write.
func (c *connection) run(ctx context.Context, r request) error {
	defer context.AfterFunc(ctx, c.close)()
	err := r(ctx, c)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return ErrTimeout
	case ctx.Err() != nil:
		return ctx.Err()
	}
	switch errorName(err) {
	case errAccessDenied, errNeedsAuthorization:
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case errServiceUnknown, errNameHasNoOwner:
		return fmt.Errorf("%w: %w", ErrNoSocket, err)
	case errTimedOut, errTimeout:
		return fmt.Errorf("%w: %w", ErrTimeout, err)
	}
	return err
}

func (c *connection) manager() dbus.BusObject { return c.bus.Object(busName, managerPath) }

// get requests one property, and returns a function that waits for the reply. GetAll is not used, because it
// makes systemd compute hundreds of properties.
func get[T any](ctx context.Context, object dbus.BusObject, iface, name string, into *T) (wait func() error) {
	call := object.GoWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, nil, iface, name)
	return func() error { return (<-call.Done).Store(into) }
}

// waitAll waits for the replies to several calls of get, which share one round trip, and returns the first
// error.
func waitAll(waits ...func() error) (first error) {
	for _, wait := range waits {
		first = cmp.Or(first, wait())
	}
	return first
}

// awaitJob calls queue to queue a job for the unit, and waits for the job's result, such as "done".
func (c *connection) awaitJob(ctx context.Context, unit string, queue func() *dbus.Call) (string, error) {
	signals := make(chan *dbus.Signal, 64)
	c.bus.Signal(signals)
	defer c.bus.RemoveSignal(signals)
	if c.socket == SystemBus {
		match := []dbus.MatchOption{dbus.WithMatchSender(busName), dbus.WithMatchMember("JobRemoved"), dbus.WithMatchArg(2, unit)}
		if err := c.bus.AddMatchSignalContext(ctx, match...); err != nil {
			return "", err
		}
		defer func() { _ = c.bus.RemoveMatchSignalContext(ctx, match...) }()
	}
	var queued dbus.ObjectPath
	if err := queue().Store(&queued); err != nil {
		return "", err
	}
	for signal := range signals {
		var id uint32
		var job dbus.ObjectPath
		var name, result string
		if signal.Name == managerInterface+".JobRemoved" && dbus.Store(signal.Body, &id, &job, &name, &result) == nil && job == queued {
			return result, nil
		}
	}
	return "", fmt.Errorf("the connection closed before the job for %s ended", unit)
}
