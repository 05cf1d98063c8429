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
	// version is systemd's, as it was at versionRead. The bus outlasts an upgrade.
	version     string
	versionRead time.Time
}

// A bufferedConn spares the thirty system calls in which godbus reads a reply.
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
	err = conn.within(ctx, func(ctx context.Context, conn *connection) error {
		if err := bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
			return err
		}
		if socket == PrivateSocket {
			return conn.wake(ctx)
		}
		return bus.Hello()
	})
	if err == nil {
		return conn, nil
	}
	conn.close()
	if ctx.Err() == nil && !unreachable(err) {
		// A server that does not want us hangs up without a word.
		err = fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return nil, err
}

// wake pings until systemd answers. A message that systemd reads together with
// the end of the handshake lies in its buffer until another one arrives.
func (c *connection) wake(ctx context.Context) error {
	for patience := 5 * time.Millisecond; ; patience *= 4 {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := c.manager().CallWithContext(attempt, "org.freedesktop.DBus.Peer.Ping", 0).Err
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

func dialError(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // The caller names the path.
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, context.DeadlineExceeded):
		// EAGAIN is a full backlog: the server has stopped accepting.
		return fmt.Errorf("%w: %w", ErrTimeout, err)
	case errors.Is(err, context.Canceled):
		return err
	default:
		return fmt.Errorf("%w: %w", ErrNoSocket, err)
	}
}

func (c *connection) close() {
	_ = c.raw.Close() // First, to free a write that blocks.
	_ = c.bus.Close()
}

// within runs r, and hangs up when ctx ends: neither the handshake nor a
// blocked write heeds a context.
func (c *connection) within(ctx context.Context, r request) error {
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

// get asks for one property, and returns a wait for it. GetAll would cost
// systemd hundreds of them.
func get[T any](ctx context.Context, object dbus.BusObject, iface, name string, into *T) (wait func() error) {
	call := object.GoWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, nil, iface, name)
	return func() error { return (<-call.Done).Store(into) }
}

// all waits for several properties, which so share one round trip.
func all(waits ...func() error) (first error) {
	for _, wait := range waits {
		first = cmp.Or(first, wait())
	}
	return first
}

// awaitJob calls queue, whose reply says only that a job is queued, and waits
// for the job's result, such as "done".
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
