//go:build linux

// Package labtest joins the lab to package testing.
package labtest

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/test/lab"
)

// Check ends the test on an error. Where the machine lacks something for the
// lab the test is skipped. In CI that holds only for what cannot be installed.
func Check(t testing.TB, err error) {
	t.Helper()
	if missing, ok := errors.AsType[*lab.MissingError](err); ok && (missing.Optional || os.Getenv("CI") == "") {
		t.Skip(missing)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Open opens a lab that closes with the test, and is saved if that has failed. -short skips the test.
func Open(t testing.TB) *lab.Lab {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the lab")
	}
	l, err := lab.Open(t.Output())
	Check(t, err)
	t.Cleanup(l.Close)
	t.Cleanup(func() { SaveIfFailed(t, l) })
	return l
}

// saved holds the names of the tests that SaveIfFailed has saved.
var saved sync.Map

// SaveIfFailed keeps the journals and the cluster's objects of a failed test, the first time that it is
// called for that test. So a subtest can call it before it takes away its fault and its pods.
func SaveIfFailed(t testing.TB, l *lab.Lab) {
	t.Helper()
	if !t.Failed() {
		return
	}
	if _, again := saved.LoadOrStore(t.Name(), true); again {
		return
	}
	if dir, err := l.Save(t.Context(), strings.ReplaceAll(t.Name(), "/", "-")); err != nil {
		t.Log("cannot save the lab:", err)
	} else {
		t.Log("the journals and the cluster's objects are in", dir)
	}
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
