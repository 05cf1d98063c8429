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

// A result is Inconclusive unless systemd accepted the request or rejected it with a known error.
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
	// Slice says whether systemd can start a transient slice and create its cgroup.
	Slice Answer
	// SliceDelegate says whether a slice accepts Delegate=. Every systemd since 238 rejects it, so Unsupported is
	// normal.
	SliceDelegate Answer
	// ScopeDelegate says whether a scope accepts Delegate=, as runtimes require.
	ScopeDelegate Answer
}

// Probe makes the requests that a kubelet and a runtime make of systemd. cgroupDir is the top of systemd's
// cgroup hierarchy as the caller sees it: /sys/fs/cgroup, or /sys/fs/cgroup/systemd on cgroup v1.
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
		_ = c.do(ctx, stopAbandonedSlices) // If this fails, the next probe tries again.
	}
	return report
}

func (c *Client) ask(ctx context.Context, classify func(error) Support, question request) Answer {
	start := time.Now()
	err := c.do(ctx, question)
	answer := Answer{Support: classify(err), Latency: time.Since(start)}
	if answer.Support != Supported {
		answer.Err, answer.ErrName = err, errorName(err)
	}
	return answer
}

const probePrefix = "nodeagent_probe_"

// probeName returns a unique unit name. systemd answers UnitExists for a name that is still loaded, which is
// the reply that misleads old kubelets. The name has no dash, because a dash would create a parent slice.
func probeName(kind string, now time.Time) string {
	return fmt.Sprintf("%s%d_%s.%s", probePrefix, now.Unix(), rand.Text()[:8], kind)
}

// sentinelProperty is a property that no systemd knows. systemd checks properties in order, so an error about
// this one shows that it accepted those before it. The error also keeps the unit from being created: a scope
// needs a process, and without one it would put an error in the journal.
const sentinelProperty = "NodeagentProbeStopsHere"

func askDelegate(kind string) request {
	return func(ctx context.Context, conn *connection) error {
		return conn.startTransient(ctx, probeName(kind, time.Now()), enable("Delegate"), enable(sentinelProperty)).Err
	}
}

func enable(name string) sdbus.Property {
	return sdbus.Property{Name: name, Value: dbus.MakeVariant(true)}
}

func (c *connection) startTransient(ctx context.Context, name string, properties ...sdbus.Property) *dbus.Call {
	return c.manager().CallWithContext(ctx, managerInterface+".StartTransientUnit", 0, name, "fail", properties, []sdbus.PropertyCollection{})
}
