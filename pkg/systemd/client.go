// Package systemd asks a host's systemd what it can do, over D-Bus.
//
// It needs uid 0, but no capability and no share in the host's PID namespace.
package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"
)

// A Socket is a way to reach systemd, by its path on the host.
type Socket string

// The two ways to reach systemd.
const (
	SystemBus     Socket = "/run/dbus/system_bus_socket"
	PrivateSocket Socket = "/run/systemd/private"
)

// Errors from a Client wrap one of these where it applies.
var (
	ErrNoSocket = errors.New("nothing listens")
	ErrDenied   = errors.New("access denied")
	ErrTimeout  = errors.New("no answer in time")
)

// Options configure a Client. The zero value suits a program on the host.
type Options struct {
	// HostRoot is where the host's files are mounted. The default is "/".
	HostRoot string
	// Socket, if set, is the only one used. The default is the system bus, and
	// the private socket where the bus is absent or refuses the caller. A bus
	// that hangs is reported, not avoided: the kubelet depends on it.
	Socket Socket
	// Timeout bounds each request, with its connecting and its job. The
	// default is 5 seconds.
	Timeout time.Duration
}

// A Client connects when it is first used, and again after a connection is
// lost. It is safe for concurrent use, and makes one request at a time.
type Client struct {
	options Options

	mu   sync.Mutex
	idle *connection
	// denied is when the bus last refused, while the private socket did not.
	denied time.Time
}

// New returns a Client that is not yet connected.
func New(options Options) *Client {
	options.HostRoot = cmp.Or(options.HostRoot, "/")
	options.Timeout = cmp.Or(options.Timeout, 5*time.Second)
	return &Client{options: options}
}

// Close hangs up. The Client connects again if it is used again.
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

// do runs a request under the deadline. It is sent a second time only where
// the first try is known not to have reached systemd.
func (c *Client) do(ctx context.Context, r request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	if c.options.Socket != "" {
		return c.over(ctx, c.options.Socket, r)
	}
	// SELinux and AppArmor log each refusal, so the bus is not asked every time.
	if time.Since(c.denied) < 5*time.Minute {
		if err := c.over(ctx, PrivateSocket, r); !unreachable(err) {
			return err
		}
	}
	busErr := c.over(ctx, SystemBus, r)
	if !unreachable(busErr) {
		return busErr
	}
	err := c.over(ctx, PrivateSocket, r)
	if unreachable(err) {
		return fmt.Errorf("%w; %w", busErr, err)
	}
	// A bus that is restarting hangs up too, but gives no reason.
	if errors.Is(busErr, ErrDenied) && errorName(busErr) != "" {
		c.denied = time.Now()
	}
	return err
}

func unreachable(err error) bool { return errors.Is(err, ErrNoSocket) || errors.Is(err, ErrDenied) }

func (c *Client) over(ctx context.Context, socket Socket, r request) error {
	path := filepath.Join(c.options.HostRoot, string(socket))
	conn, err := c.take(ctx, socket, path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	err = conn.within(ctx, r)
	// systemd sends every signal to each private connection, wanted or not.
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

func (c *Client) take(ctx context.Context, socket Socket, path string) (*connection, error) {
	if conn := c.idle; conn != nil && conn.socket == socket {
		c.idle = nil
		if conn.bus.Connected() {
			return conn, nil
		}
		conn.close()
	}
	return dial(ctx, socket, path)
}
