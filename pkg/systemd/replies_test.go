package systemd

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
)

func reply(name, text string) error {
	return fmt.Errorf("wrapped: %w", *dbus.NewError(name, []any{text}))
}

func TestOnlyAKnownReplyIsConclusive(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want Support
	}{
		"the property passed":    {reply(errPropertyReadOnly, "Cannot set property "+sentinelProperty+", or unknown property."), Supported},
		"slice, 238 and later":   {reply(errInvalidArgs, "Delegation not available for unit type"), Unsupported},
		"before 218":             {reply(errPropertyReadOnly, "Cannot set property Delegate, or unknown property."), Unsupported},
		"no transient slices":    {reply(errInvalidArgs, "Unit type slice does not support transient units."), Unsupported},
		"the old kubelet's race": {reply(busName+".UnitExists", "Unit x.slice was already loaded or has a fragment file."), Inconclusive},
		"a bad name":             {reply(errInvalidArgs, "Invalid unit name or type."), Inconclusive},
		"denied":                 {reply(errAccessDenied, "Access denied"), Inconclusive},
		"timeout":                {ErrTimeout, Inconclusive},
		"hung up":                {io.EOF, Inconclusive},
	} {
		if got := delegateSupport(c.err); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyOldProbeSlicesAreAbandoned(t *testing.T) {
	now := time.Now()
	for unit, want := range map[string]bool{
		probeName("slice", now.Add(-2*time.Minute)): true,
		probeName("slice", now.Add(time.Hour)):      true, // The clock was set back.
		probeName("slice", now.Add(-time.Second)):   false,
		probeName("service", now.Add(-time.Hour)):   false,
		probePrefix + "mine.slice":                  false,
		"1_kubepods.slice":                          false,
	} {
		if got := abandoned(unit, now); got != want {
			t.Errorf("%s: got %t, want %t", unit, got, want)
		}
	}
}
