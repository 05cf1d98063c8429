//go:build linux

package agent

import (
	"bufio"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// freeStartsMemory gives back what only the start and the first look needed.
func (a *Agent) freeStartsMemory() {
	debug.FreeOSMemory()
	if err := releaseProgramPages(); err != nil {
		a.Log.Debug("keeping the pages that the start used", zap.Error(err))
	}
}

// releaseProgramPages lets go of the program's own file. The start touches much that watching does not need.
// The pages stay in the kernel's cache, and come back from there when they are used, but
// until then they are the first that a node short of memory can have.
func releaseProgramPages() error {
	file, err := os.Open("/proc/self/smaps")
	if err != nil {
		return err
	}
	defer file.Close()
	var start, end uintptr
	var readOnlyFile bool
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		switch fields := strings.Fields(lines.Text()); {
		// A mapping begins with START-END PERMISSIONS OFFSET DEVICE INODE PATH.
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			readOnlyFile = err == nil && (fields[1] == "r--p" || fields[1] == "r-xp") && fields[4] != "0"
		// A dynamic linker writes to some before it makes them read-only, and that would be lost.
		case len(fields) > 1 && (fields[0] == "Anonymous:" || fields[0] == "Swap:") && fields[1] != "0":
			readOnlyFile = false
		// This is a mapping's last line.
		case readOnlyFile && len(fields) > 0 && fields[0] == "VmFlags:":
			if _, _, errno := unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED); errno != 0 {
				return os.NewSyscallError("madvise", errno)
			}
		}
	}
	return lines.Err()
}
