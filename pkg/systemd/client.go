// Package systemd asks a host's systemd what it can do, over D-Bus.
//
// The caller needs uid 0. It needs no capabilities, and does not have to be in the host's PID namespace.
package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

// A Socket is a way to reach systemd, by its path on the host.
type Socket string

// The two ways to reach systemd.
const (
	SystemBus     Socket = "/run/dbus/system_bus_socket"
	PrivateSocket Socket = "/run/systemd/private"
)

// A Client's error wraps one of these if systemd could not be reached or did not answer.
var (
	ErrNoSocket = errors.New("nothing listens")
	ErrDenied   = errors.New("access denied")
	ErrTimeout  = errors.New("no answer in time")
)

// Options configure a Client. The zero value is right for a program that runs on the host.
type Options struct {
	// HostRoot is where the host's files are mounted. The default is "/".
	HostRoot string
	// Socket, if set, is the only one used. By default the Client uses the system bus, and falls back to the
	// private socket if the bus is absent or denies access. It does not fall back if the bus hangs: the kubelet
	// depends on the bus, so the caller needs to see that error.
	Socket Socket
	// Timeout limits each request, including the time to connect and to wait for a job. The default is 5 seconds.
	Timeout time.Duration
}

// A Client connects when it is first used, and again after a connection is
// lost. It is safe for concurrent use, and makes one request at a time.
type Client struct {
	options Options

	mu   sync.Mutex
	idle *connection
	// busDeniedAt is the last time that the bus denied access while the private socket worked.
	busDeniedAt time.Time
}

// New returns a Client that is not yet connected.
func New(options Options) *Client {
	options.HostRoot = cmp.Or(options.HostRoot, "/")
	options.Timeout = cmp.Or(options.Timeout, 5*time.Second)
	return &Client{options: options}
}

// Close closes the connection. The Client connects again if it is used again.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle != nil {
		c.idle.close()
		c.idle = nil
	}
}

// A request is one exchange with systemd.
type request func(context.Context, *connection) error

// do runs a request within the timeout. It tries the other socket only if the first one was unreachable or
// denied access.
func (c *Client) do(ctx context.Context, r request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	if c.options.Socket != "" {
		return c.doOver(ctx, c.options.Socket, r)
	}
	// SELinux and AppArmor log every denial, so after one the bus is left alone for a while.
	if time.Since(c.busDeniedAt) < 5*time.Minute {
		if err := c.doOver(ctx, PrivateSocket, r); !unreachable(err) {
			return err
		}
	}
	busErr := c.doOver(ctx, SystemBus, r)
	if !unreachable(busErr) {
		return busErr
	}
	err := c.doOver(ctx, PrivateSocket, r)
	if unreachable(err) {
		return fmt.Errorf("%w; %w", busErr, err)
	}
	// A restarting bus also closes the connection, but sends no D-Bus error. Only an explicit denial is
	// remembered.
	if errors.Is(busErr, ErrDenied) && errorName(busErr) != "" {
		c.busDeniedAt = time.Now()
	}
	return err
}

// doUnit runs a request about a loaded unit.
func (c *Client) doUnit(ctx context.Context, name string, r func(context.Context, dbus.BusObject) error) error {
	return c.do(ctx, func(ctx context.Context, conn *connection) error {
		unit, err := conn.unit(ctx, name)
		if err != nil {
			return err
		}
		return r(ctx, unit)
	})
}

// doOnce runs a request that must not be repeated. r reports whether systemd may have acted on it. If systemd
// cannot have, the error wraps ErrNotSent.
func (c *Client) doOnce(ctx context.Context, r func(context.Context, *connection) (sent bool, err error)) error {
	sent := false
	err := c.do(ctx, func(ctx context.Context, conn *connection) (err error) {
		if sent {
			return errors.New("the connection was lost")
		}
		sent, err = r(ctx, conn)
		return err
	})
	if err != nil && !sent {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return err
}

func unreachable(err error) bool { return errors.Is(err, ErrNoSocket) || errors.Is(err, ErrDenied) }

// doOver runs a request over one socket.
func (c *Client) doOver(ctx context.Context, socket Socket, r request) error {
	path := filepath.Join(c.options.HostRoot, string(socket))
	conn, err := c.idleOrDial(ctx, socket, path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	err = conn.run(ctx, r)
	// Only a bus connection is kept for reuse, because systemd sends every signal to every private connection.
	if socket == SystemBus && conn.bus.Connected() && ctx.Err() == nil {
		c.idle = conn
	} else {
		conn.close()
	}
	if unreachable(err) || errors.Is(err, ErrTimeout) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}

// idleOrDial returns the idle connection to the socket if it is still open, or else a new one.
func (c *Client) idleOrDial(ctx context.Context, socket Socket, path string) (*connection, error) {
	if conn := c.idle; conn != nil && conn.socket == socket {
		c.idle = nil
		if conn.bus.Connected() {
			return conn, nil
		}
		conn.close()
	}
	return dial(ctx, socket, path)
}
