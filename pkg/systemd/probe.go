package systemd

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// Support is what a probe learned about one feature.
type Support string

// Only a success or a known refusal is conclusive.
const (
	Supported    Support = "supported"
	Unsupported  Support = "unsupported"
	Inconclusive Support = "inconclusive"
)

// An Answer is systemd's reply to one question.
type Answer struct {
	Support Support
	// Err is the refusal or the failure. It is nil when Supported.
	Err error
	// ErrName is the D-Bus name of Err, if systemd or the bus sent it.
	ErrName string
	Latency time.Duration
}

// A Report is the result of a probe.
type Report struct {
	// Slice says whether a transient slice can be made, and gets its cgroup.
	Slice Answer
	// SliceDelegate says whether a slice takes Delegate=. Every systemd since
	// 238 refuses: that is a fact, and no fault.
	SliceDelegate Answer
	// ScopeDelegate says whether a scope takes Delegate=, as runtimes require.
	ScopeDelegate Answer
}

// Probe asks systemd what a kubelet and a runtime ask of it. cgroupDir is the
// top of systemd's cgroup hierarchy as the caller sees it: /sys/fs/cgroup, or
// /sys/fs/cgroup/systemd on cgroup v1.
//
// It moves no process, and leaves no unit behind even if the caller is killed.
// It costs the host's journal two lines, for the slice's start and its stop.
func (c *Client) Probe(ctx context.Context, cgroupDir string) Report {
	report := Report{
		Slice:         c.ask(ctx, sliceSupport, makeSlice(cgroupDir)),
		SliceDelegate: c.ask(ctx, delegateSupport, askDelegate("slice")),
		ScopeDelegate: c.ask(ctx, delegateSupport, askDelegate("scope")),
	}
	if report.SliceDelegate.Support != Inconclusive {
		_ = c.do(ctx, sweep) // What this misses, the next probe gets.
	}
	return report
}

func (c *Client) ask(ctx context.Context, judge func(error) Support, question request) Answer {
	start := time.Now()
	err := c.do(ctx, question)
	answer := Answer{Support: judge(err), Latency: time.Since(start)}
	if answer.Support != Supported {
		answer.Err, answer.ErrName = err, errorName(err)
	}
	return answer
}

const probePrefix = "nodeagent_probe_"

// probeName is never the same twice: a name that is still loaded draws another
// reply, which is what misleads the old kubelet. It has no dash, since a dash
// makes a parent slice.
func probeName(kind string, now time.Time) string {
	return fmt.Sprintf("%s%d_%s.%s", probePrefix, now.Unix(), rand.Text()[:8], kind)
}

// stopHere is a property that no systemd knows. systemd checks properties in
// order, so a complaint about this one shows that those before it passed. The
// unit is then never made: a scope would need a process, and without one it
// would put an error in the journal.
const stopHere = "NodeagentProbeStopsHere"

func askDelegate(kind string) request {
	return func(ctx context.Context, conn *connection) error {
		return conn.startTransient(ctx, probeName(kind, time.Now()), enable("Delegate"), enable(stopHere)).Err
	}
}

func enable(name string) sdbus.Property {
	return sdbus.Property{Name: name, Value: dbus.MakeVariant(true)}
}

func (c *connection) startTransient(ctx context.Context, name string, properties ...sdbus.Property) *dbus.Call {
	return c.manager().CallWithContext(ctx, managerInterface+".StartTransientUnit", 0, name, "fail", properties, []sdbus.PropertyCollection{})
}
