package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A tail is one file that is being followed.
type tail struct {
	*file
	handle  *os.File
	root    int
	watches []fieldWatch
	cursors []*cursor

	// finished means that journald writes to it no more.
	finished bool
	listed   bool
	err      error

	// The next entry, where offset is not zero.
	offset uint64
	head   entryHead
}

func (t *tail) problem() error { return fmt.Errorf("%s: %w", t.handle.Name(), t.err) }

// archived goes by the name too. journald renames a file when it has done with it, and sets the state
// only after a sync, or never if the file is unclean (journal_file_archive and journal_file_dispose).
func (t *tail) archived() bool { return t.header.archived || namedAsArchive(t.handle.Name()) }

func namedAsArchive(path string) bool { return strings.Contains(filepath.Base(path), "@") }

// snapshot fixes how far this poll reads. The counts come first, so that all
// they count is in the file by the time it is read.
func (t *tail) snapshot(boot ID, recent func(ID, time.Duration) bool) error {
	t.offset = 0
	t.forget()
	err := t.readHeader()
	t.finished = t.archived() || !t.listed
	if t.header.id != (ID{}) && t.header.lastBoot != boot {
		return nil // A file of another boot is no error, even if its flags are unknown.
	}
	if err != nil || t.finished && !recent(boot, t.header.lastMonotonic) {
		return err
	}
	if err := t.count(recent); err != nil {
		return err
	}
	return t.advance()
}

// count finds the cursors, and how many entries each has.
func (t *tail) count(recent func(ID, time.Duration) bool) error {
	t.bypass = true
	defer func() { t.bypass = false }()
	for i := range t.watches {
		found, err := t.newValues(&t.watches[i])
		if err != nil {
			return err
		}
		t.cursors = append(t.cursors, found...)
	}
	for _, c := range t.cursors {
		if err := t.data(c.offset, &c.data); err != nil {
			return err
		}
		if c.next == c.data.entries {
			continue
		}
		// The count is written last, and one read may see it and not the rest.
		var linked dataObject
		if err := t.data(c.offset, &linked); err != nil {
			return err
		}
		c.data.firstEntry, c.data.firstArray = linked.firstEntry, linked.firstArray
		if c.next == 0 {
			if err := t.seek(c, recent); err != nil {
				return err
			}
		}
	}
	return nil
}

// advance steps past the entry at t.offset, which several cursors may share.
func (t *tail) advance() error {
	passed := t.offset
	t.offset = 0
	for _, c := range t.cursors {
		for ; c.next < c.data.entries; c.next++ {
			offset, err := t.entryAt(c, c.next)
			if err != nil {
				t.offset = 0
				return err
			}
			if offset > passed {
				if t.offset == 0 || offset < t.offset {
					t.offset = offset
				}
				break
			}
		}
	}
	if t.offset != 0 {
		// A bad entry sorts first, and is then counted as unreadable.
		_ = t.entryHead(t.offset, &t.head)
	}
	return nil
}

// before orders the next entries of two files. The lines of one write share a
// time, so /run goes before its copy, and a rotated file before the next.
func (t *tail) before(other *tail) bool {
	switch {
	case t.head.monotonic != other.head.monotonic:
		return t.head.monotonic < other.head.monotonic
	case t.root != other.root:
		return t.root < other.root
	default:
		return t.header.firstSequence < other.header.firstSequence
	}
}
