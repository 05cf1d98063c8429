//go:build linux

package agent

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyPagesThatTheFileCanGiveBackAreReleased(t *testing.T) {
	const size = 1 << 20
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	mapFile := func(written bool) []byte {
		file, err := os.CreateTemp(t.TempDir(), "")
		check(err)
		defer file.Close()
		_, err = file.WriteString(strings.Repeat("a", size))
		check(err)
		pages, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
		check(err)
		t.Cleanup(func() { check(unix.Munmap(pages)) })
		if written {
			pages[0] = 'b'
		}
		check(unix.Mprotect(pages, unix.PROT_READ))
		return pages
	}
	residentKiB := func(pages []byte) (size int) {
		smaps, err := os.ReadFile("/proc/self/smaps")
		check(err)
		_, mapping, _ := strings.Cut(string(smaps), "\n"+strings.TrimPrefix(fmt.Sprintf("%p-", pages), "0x"))
		_, rest, _ := strings.Cut(mapping, "Rss:")
		_, err = fmt.Sscan(rest, &size)
		check(err)
		return size
	}
	clean, relocated := mapFile(false), mapFile(true)
	if clean[0] != 'a' || residentKiB(clean) == 0 {
		t.Fatal("the file is not in memory")
	}
	check(releaseProgramPages())
	if left := residentKiB(clean); left != 0 || clean[0] != 'a' || relocated[0] != 'b' {
		t.Errorf("%d KiB are left, and the files start with %c and %c", left, clean[0], relocated[0])
	}
}
