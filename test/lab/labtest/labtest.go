//go:build linux

// Package labtest joins the lab to package testing.
package labtest

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/test/lab"
)

// Check ends the test on an error. Where the machine lacks something for the
// lab the test is skipped, but never in CI.
func Check(t testing.TB, err error) {
	t.Helper()
	if missing, ok := errors.AsType[*lab.MissingError](err); ok && os.Getenv("CI") == "" {
		t.Skip(missing)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Open opens a lab that closes with the test. -short skips the test.
func Open(t testing.TB) *lab.Lab {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the lab")
	}
	l, err := lab.Open(t.Output())
	Check(t, err)
	t.Cleanup(l.Close)
	return l
}

// Host boots a host in a lab of its own.
func Host(t testing.TB, options lab.HostOptions) *lab.Host {
	t.Helper()
	host, err := Open(t).StartHost(t.Context(), options)
	Check(t, err)
	return host
}

// A Shell is a host or a node.
type Shell interface {
	Sh(ctx context.Context, script string) (string, error)
}

// Sh runs a script that must succeed, and returns its output.
func Sh(t testing.TB, on Shell, script string) string {
	t.Helper()
	output, err := on.Sh(t.Context(), script)
	Check(t, err)
	return output
}

// Await fails the test unless check passes within the limit.
func Await(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	Check(t, lab.Await(t.Context(), limit, what, check))
}
