package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// tuneRuntime keeps the agent's cost the same on every kind of node.
func tuneRuntime() {
	// The agent has no CPU limit, so Go would keep threads and caches for every core of the node.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	// In a flood of errors the heap would grow to twice what is in use, and further while a collection lasts.
	// This and the program's own pages keep the agent under 64 MB. It is a soft limit: past it Go only collects more often.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(32 << 20)
	}
	// Where huge pages are always on, the kernel refills what Go has given back, 2 MB at a time.
	// See https://go.dev/doc/gc-guide#Linux_transparent_huge_pages. A refusal costs only memory.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
}
