package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

// ErrNoJournal means that no journal file of this boot was found.
var ErrNoJournal = errors.New("no journal of this boot")

// Options say what a Follower reads.
type Options struct {
	// HostRoot is where the host's /run/log and /var/log are.
	HostRoot string
	Boot     ID
	// Since is the oldest entry wanted, on the monotonic clock.
	Since time.Duration
	// Backlog, if set, bounds how many entries of each value the first Poll
	// gives, so that a past flood does not delay the present.
	Backlog uint64
	// An entry is read if any of Matches selects it.
	Matches []Match
	// Lend makes the bytes of each Message good only until the next entry, which saves allocating them.
	Lend bool
}

// A Follower reads each selected entry of one boot once, in order, as journald
// rotates its files and moves from /run to /var.
type Follower struct {
	// Unreadable counts entries that were passed over as damaged or too large.
	Unreadable int

	options Options
	roots   [2]string
	cache   cache
	codecs  codecs
	tails   []*tail
	// done holds the archives that have been read, by path and by ID.
	done    map[string]ID
	doneIDs map[ID]bool
	// reached is the newest entry given from each root.
	reached [2]time.Duration
	folders []string
	// listing is the folders as they were at the last listing, or nil if another is due whatever they say.
	listing []folderState
	// headerless means that the last listing met a file which journald has yet to fill.
	headerless bool
	polled     bool
}

// Follow returns a Follower that has yet to read.
func Follow(options Options) *Follower {
	return &Follower{
		options: options, cache: cache{lends: options.Lend}, done: map[string]ID{}, doneIDs: map[ID]bool{},
		roots: [2]string{filepath.Join(options.HostRoot, "run/log/journal"), filepath.Join(options.HostRoot, "var/log/journal")},
	}
}

// Close closes the files.
func (f *Follower) Close() {
	for _, t := range f.tails {
		_ = t.handle.Close()
	}
	f.tails = nil
}

// Folders returns the folders in which the last Poll looked. A change in one
// of them is a reason to poll again.
func (f *Follower) Folders() []string { return f.folders }

// Poll gives see the entries that are new. After an error it has still given
// all that it could read, and the next Poll tries the rest again.
func (f *Follower) Poll(ctx context.Context, see func(Entry)) error {
	problem := f.listIfChanged()
	f.polled = true
	// /var first: whatever journald has copied there is then known from /run too.
	slices.SortStableFunc(f.tails, func(a, b *tail) int { return b.root - a.root })
	for _, t := range f.tails {
		t.err = t.snapshot(f.options.Boot, f.recent)
	}
	if f.options.Backlog > 0 {
		f.trim()
	}
	if err := f.merge(ctx, see); err != nil {
		return err
	}
	current := false
	f.tails = slices.DeleteFunc(f.tails, func(t *tail) bool {
		current = current || !t.finished && t.header.lastBoot == f.options.Boot
		switch {
		case t.err != nil && (!t.finished || t.listed && errors.Is(t.err, ErrUnknownFeature)):
			problem = t.problem()
			return false
		case !t.finished:
			return false
		case t.err != nil && t.listed: // journald empties a file that it deletes.
			f.Unreadable++
		}
		f.doneIDs[t.header.id] = true
		_ = t.handle.Close()
		return true
	})
	if problem == nil && !current {
		problem = fmt.Errorf("%w in %s or %s", ErrNoJournal, f.roots[0], f.roots[1])
	}
	return problem
}

// trim passes over all but the newest entries, once.
func (f *Follower) trim() {
	taken := map[string]uint64{}
	newestFirst := func(a, b *tail) int { return cmp.Compare(b.header.lastMonotonic, a.header.lastMonotonic) }
	for _, t := range slices.SortedFunc(slices.Values(f.tails), newestFirst) {
		if t.offset == 0 {
			continue
		}
		for _, c := range t.cursors {
			kept := min(c.data.entries-c.next, f.options.Backlog-taken[c.value])
			c.next, taken[c.value] = c.data.entries-kept, taken[c.value]+kept
		}
		t.offset = 0
		t.err = t.advance()
	}
	f.options.Backlog = 0
}

func (f *Follower) recent(boot ID, at time.Duration) bool {
	return boot == f.options.Boot && at >= f.options.Since
}

func (f *Follower) merge(ctx context.Context, see func(Entry)) error {
	waiting := slices.DeleteFunc(slices.Clone(f.tails), func(t *tail) bool { return t.offset == 0 })
	var e Entry
	for count := 0; ; count++ {
		if count%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		var next *tail
		for _, t := range waiting {
			if t.offset != 0 && (next == nil || t.before(next)) {
				next = t
			}
		}
		if next == nil {
			return nil
		}
		// A flush copies /run to /var, with the times that the entries had.
		if copied := next.head.monotonic != 0 && next.head.monotonic <= f.reached[1-next.root]; !copied {
			if _, err := next.entry(next.offset, &e, nil); err != nil {
				f.Unreadable++
			} else if f.recent(e.Boot, e.Monotonic) {
				f.reached[next.root] = e.Monotonic
				see(e)
			}
		}
		if next.err = next.advance(); next.offset == 0 && next.finished {
			next.fields = map[uint64]field{} // This frees the memory while the other files are still being read.
		}
	}
}
