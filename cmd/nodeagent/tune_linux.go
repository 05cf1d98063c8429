package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late the kernel may wake the agent from a sleep.
const timerSlack = 5 * time.Millisecond

// tuneRuntime fits Go's runtime to a small program that mostly sleeps. A refusal of the kernel's costs only memory or CPU.
func tuneRuntime(profiling bool) {
	if !profiling {
		runtime.MemProfileRate = 0
	}
	// This leaves just the room for an idle agent's garbage of two minutes, after which Go collects in any case.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(75)
	}
	// A second thread would spend more in waking and spinning than the agent does in work.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	// Where huge pages are always on, the kernel refills what Go has given back, 2 MB at a time.
	// See https://go.dev/doc/gc-guide#Linux_transparent_huge_pages.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	// Whenever the agent wakes, Go's monitor thread starts to poll it every 20 µs (sysmon in runtime/proc.go).
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0)
}
