//go:build linux

package host

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const mebibyte = 1 << 20

func blockSize(fs unix.Statfs_t) uint64 { return uint64(max(0, fs.Frsize)) }

// shortage says what a filesystem has run out of, for root. A few free blocks
// or inodes count as none: files come and go, and a pod needs dozens.
func shortage(fs unix.Statfs_t) string {
	// Root may use the blocks that are free but not available, less up to 4,096
	// that ext4 keeps for itself (ext4_set_resv_clusters in fs/ext4/super.c).
	keptBack := min(fs.Blocks/50, 4096, fs.Bfree)
	free := max(fs.Bavail, fs.Bfree-keptBack) * blockSize(fs)
	size := fs.Blocks * blockSize(fs)
	switch {
	// A filesystem with no limit counts no blocks, or no inodes.
	case size > 0 && free <= min(mebibyte, size/100):
		return fmt.Sprintf("has no space left (%d KiB of %d MiB are free)", free>>10, size/mebibyte)
	case fs.Files > 0 && fs.Ffree <= min(16, fs.Files/100):
		return fmt.Sprintf("has no inodes left (%d of %d are free)", fs.Ffree, fs.Files)
	default:
		return ""
	}
}

const (
	growthWindow = 2 * time.Minute
	// journalStep is what journald adds to a file at a time.
	journalStep = 8 * mebibyte
)

// growth tracks when a filesystem last grew by a mebibyte within growthWindow.
type growth struct {
	// lows holds the recent samples that no later one is as low as, oldest first.
	lows    []sample
	grew    time.Time
	stepped time.Time
}

type sample struct {
	at   time.Time
	used uint64
}

// add takes a sample, and returns when the filesystem last grew, or was first measured.
func (g *growth) add(now time.Time, used uint64) time.Time {
	g.lows = slices.DeleteFunc(g.lows, func(s sample) bool { return now.Sub(s.at) > growthWindow })
	g.discountJournal(now, used)
	// With no recent sample, it may have grown unseen.
	if len(g.lows) == 0 || used >= g.lows[0].used+mebibyte {
		g.lows, g.grew = nil, now
	}
	g.lows = slices.DeleteFunc(g.lows, func(s sample) bool { return s.used >= used })
	g.lows = append(g.lows, sample{now, used})
	return g.grew
}

// discountJournal leaves out one of journald's steps in a window. A pull at that very pace shows in the next sample.
func (g *growth) discountJournal(now time.Time, used uint64) {
	if len(g.lows) == 0 || now.Sub(g.stepped) < growthWindow {
		return
	}
	// Small files come and go in the same sample, so a step can look a little short as well as a little long.
	afterStep := g.lows[len(g.lows)-1].used + journalStep
	if used <= afterStep-mebibyte || used >= afterStep+mebibyte {
		return
	}
	g.stepped = now
	for i := range g.lows {
		g.lows[i].used += journalStep
	}
}
