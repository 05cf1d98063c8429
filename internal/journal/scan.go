package journal

import (
	"cmp"
	"fmt"
	"io"
	"time"
)

// Scan gives see every entry of one file that want accepts. want sees an entry
// before its long fields are unpacked. Each Entry is overwritten by the next,
// and so are the bytes of its Message: clone what is to be kept.
//
// It goes by the objects and not by the indexes, so it reads past damage. It
// then returns an error that says what it could not read.
func Scan(r io.ReaderAt, want func(*Entry) bool, see func(*Entry)) error {
	f := newFile(r, &cache{lends: true}, &codecs{})
	if err := f.readHeader(); err != nil {
		return err
	}
	var e Entry
	var read uint64
	var firstDamage error
	note := func(err error) { firstDamage = cmp.Or(firstDamage, err) }
	for offset, lost := f.header.size, false; offset <= f.header.lastObject; {
		b, err := f.read(offset, objectHeaderSize)
		if err != nil {
			note(err)
			break
		}
		kind, size := b[0], u64(b, 8)
		// Bytes 2 to 7 are reserved, and zero.
		plausible := kind >= objectData && kind <= objectLast && u64(b, 0)>>16 == 0 && size >= objectHeaderSize &&
			(offset == f.header.lastObject || size <= f.header.lastObject-offset)
		// After damage, the scan resumes only at an entry that reads whole.
		if !plausible || lost && kind != objectEntry {
			if !lost {
				note(damaged("no object", offset))
			}
			offset, lost = offset+8, true
			continue
		}
		if kind == objectEntry {
			wanted, err := f.entry(offset, &e, want)
			if err != nil {
				note(err)
				offset, lost = offset+8, true
				continue
			}
			if read, lost = read+1, false; wanted {
				see(&e)
			}
		}
		offset += (min(size, maxOffset) + 7) &^ 7
	}
	// A file that was copied in mid-write may end in half an entry.
	if read >= f.header.entries {
		return nil
	}
	return fmt.Errorf("%d of %d entries could not be read: %w", f.header.entries-read, f.header.entries, cmp.Or(firstDamage, ErrDamaged))
}

// A Span is the times of a file's first and last entries.
type Span struct {
	File        ID
	First, Last time.Time
}

// ReadSpan reads only the file's header.
func ReadSpan(r io.ReaderAt) (Span, error) {
	f := newFile(r, &cache{}, nil)
	err := f.readHeader()
	at := func(offset int) time.Time { return time.UnixMicro(int64(u64(f.rawHeader[:], offset))) }
	return Span{f.header.id, at(184), at(192)}, err
}
