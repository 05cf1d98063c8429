package systemd

import (
	"context"
	"slices"
	"strings"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
)

// An Impact describes what a restart of a service would stop besides its main process.
type Impact struct {
	// KillMode is the KillMode= setting. With "process" or "none" the service's other processes keep running.
	KillMode string
	// Frozen means that someone has run 'systemctl freeze'.
	Frozen bool
	// Dependents are the services with a running main process that systemd would restart too, sorted.
	Dependents []string
}

// Impact reads the Impact of restarting a loaded service. It includes units that depend on the service
// indirectly.
func (c *Client) Impact(ctx context.Context, name string) (Impact, error) {
	var impact Impact
	err := c.do(ctx, func(ctx context.Context, conn *connection) error {
		unit, err := conn.unit(ctx, name)
		if err != nil {
			return err
		}
		var freezer string
		err = waitAll(
			get(ctx, unit, serviceInterface, "KillMode", &impact.KillMode),
			optional(get(ctx, unit, unitInterface, "FreezerState", &freezer)),
		)
		if err != nil {
			return err
		}
		impact.Frozen = freezer != "" && freezer != "running"
		impact.Dependents, err = conn.dependents(ctx, name)
		return err
	})
	return impact, err
}

// dependents follows the dependencies that have UNIT_ATOM_PROPAGATE_RESTART in systemd's
// src/core/unit-dependency-atom.c. A restart does not propagate through an inactive or failed unit.
func (c *connection) dependents(ctx context.Context, name string) (running []string, _ error) {
	queue := []string{name}
	for i := 0; i < len(queue); i++ {
		unit, err := c.unit(ctx, queue[i])
		if err != nil {
			return nil, err
		}
		var state string
		var pid uint32
		var requiredBy, requisiteOf, boundBy, consistsOf []string
		waits := []func() error{
			get(ctx, unit, unitInterface, "ActiveState", &state),
			get(ctx, unit, unitInterface, "RequiredBy", &requiredBy),
			optional(get(ctx, unit, unitInterface, "RequisiteOf", &requisiteOf)),
			get(ctx, unit, unitInterface, "BoundBy", &boundBy),
			get(ctx, unit, unitInterface, "ConsistsOf", &consistsOf),
		}
		if i > 0 && strings.HasSuffix(queue[i], ".service") {
			waits = append(waits, get(ctx, unit, serviceInterface, "MainPID", &pid))
		}
		if err := waitAll(waits...); err != nil {
			return nil, err
		}
		if state == "inactive" || state == "failed" {
			continue
		}
		if pid != 0 {
			running = append(running, queue[i])
		}
		for _, next := range slices.Concat(requiredBy, requisiteOf, boundBy, consistsOf) {
			if !slices.Contains(queue, next) {
				queue = append(queue, next)
			}
		}
	}
	slices.Sort(running)
	return running, nil
}

// CountActive counts the active units whose names match a shell pattern. It needs systemd 230 or later.
func (c *Client) CountActive(ctx context.Context, pattern string) (int, error) {
	var units []sdbus.UnitStatus
	err := c.do(ctx, func(ctx context.Context, conn *connection) (err error) {
		units, err = conn.listActive(ctx, pattern)
		return err
	})
	return len(units), err
}

func (c *connection) listActive(ctx context.Context, pattern string) (units []sdbus.UnitStatus, err error) {
	const method = managerInterface + ".ListUnitsByPatterns"
	err = c.manager().CallWithContext(ctx, method, 0, []string{"active"}, []string{pattern}).Store(&units)
	return units, err
}
