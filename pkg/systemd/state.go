package systemd

import (
	"context"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

// Manager is the state of systemd itself.
type Manager struct {
	Socket  Socket // the one that answered
	Version string
	Units   int // how many unit names are loaded
	Jobs    int // how many jobs are queued or running
}

// Manager reads systemd's state. It changes nothing and logs nothing.
func (c *Client) Manager(ctx context.Context) (Manager, error) {
	var m Manager
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		var units, jobs uint32
		err := waitAll(
			get(ctx, conn.manager(), managerInterface, "Version", &m.Version),
			get(ctx, conn.manager(), managerInterface, "NNames", &units),
			get(ctx, conn.manager(), managerInterface, "NJobs", &jobs),
		)
		m.Socket, m.Units, m.Jobs = conn.socket, int(units), int(jobs)
		return err
	})
	return m, err
}

// ErrNoUnit means that systemd has no unit of that name loaded.
var ErrNoUnit = errors.New("no such unit")

// Service is the state of a service unit.
type Service struct {
	Name string
	// State is systemd's ActiveState, such as "active" or "failed".
	State string
	// Invocation identifies this run of the service, and matches the journal's _SYSTEMD_INVOCATION_ID. It is empty
	// before systemd 232.
	Invocation string
	// Started is when the main process last started, on the monotonic clock
	// that the journal uses.
	Started time.Duration
	// Restarts counts automatic restarts. It is zero before systemd 235.
	Restarts int
}

// Service reads a service's state, without making systemd load it.
func (c *Client) Service(ctx context.Context, name string) (Service, error) {
	s := Service{Name: name}
	err := c.doUnit(ctx, name, func(ctx context.Context, unit dbus.BusObject) error {
		var load string
		var invocation []byte
		var started uint64
		var restarts uint32
		err := waitAll(
			get(ctx, unit, unitInterface, "LoadState", &load),
			get(ctx, unit, unitInterface, "ActiveState", &s.State),
			optional(get(ctx, unit, unitInterface, "InvocationID", &invocation)),
			get(ctx, unit, serviceInterface, "ExecMainStartTimestampMonotonic", &started),
			optional(get(ctx, unit, serviceInterface, "NRestarts", &restarts)),
		)
		if err != nil {
			return err
		}
		if load == "not-found" && s.State == "inactive" {
			return ErrNoUnit // systemd knows the name only because another unit refers to it.
		}
		s.Invocation, s.Restarts = hex.EncodeToString(invocation), int(restarts)
		s.Started = time.Duration(started) * time.Microsecond
		return nil
	})
	return s, err
}

// ServiceCgroup returns the path of a service's cgroup, or "" if the service is not running.
func (c *Client) ServiceCgroup(ctx context.Context, name string) (string, error) {
	var cgroup string
	err := c.doUnit(ctx, name, func(ctx context.Context, unit dbus.BusObject) error {
		return get(ctx, unit, serviceInterface, "ControlGroup", &cgroup)()
	})
	return cgroup, err
}

// MountOptions returns the current options of a mount unit, such as "var-lib.mount", or none if it is not
// mounted.
func (c *Client) MountOptions(ctx context.Context, name string) ([]string, error) {
	var state, options string
	err := c.doUnit(ctx, name, func(ctx context.Context, unit dbus.BusObject) error {
		return waitAll(get(ctx, unit, unitInterface, "ActiveState", &state), get(ctx, unit, busName+".Mount", "Options", &options))
	})
	if err != nil || state != "active" {
		return nil, err
	}
	return strings.Split(options, ","), nil
}

const (
	unitInterface    = busName + ".Unit"
	serviceInterface = busName + ".Service"
)

func (c *connection) unit(ctx context.Context, name string) (dbus.BusObject, error) {
	var path dbus.ObjectPath
	err := c.manager().CallWithContext(ctx, managerInterface+".GetUnit", 0, name).Store(&path)
	if errorName(err) == errNoSuchUnit {
		err = ErrNoUnit
	}
	return c.bus.Object(busName, path), err
}

// optional ignores the error for a property that this version of systemd does not have.
func optional(wait func() error) func() error {
	return func() error {
		if err := wait(); errorName(err) != errUnknownProperty {
			return err
		}
		return nil
	}
}
