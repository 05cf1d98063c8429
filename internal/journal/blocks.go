package journal

import (
	"errors"
	"io"
)

const (
	blockSize  = 32 << 10
	blockCount = 8
	// overlap is read past a block's end, for the object that lies across it.
	overlap   = 2 << 10
	maxOffset = 1 << 48
)

// blocks reads a file through a cache, which saves a system call for each of its many small objects.
type blocks struct {
	r io.ReaderAt
	*cache
}

// A cache serves all the files of one reader, so that their number does not decide its memory.
type cache struct {
	slots   [blockCount]block
	scratch []byte
	// bypass makes each read go to the file, for a few scattered objects that journald may be writing.
	bypass bool
	// uncached holds the offsets of the fields that the last entry had to read.
	uncached []uint64
	// lends means that each entry's Message is in message, and is overwritten by the next.
	lends   bool
	message []byte
}

type block struct {
	owner *blocks
	start uint64
	data  []byte
}

// forget drops what was read, since journald may have written over it.
func (b *cache) forget() {
	for i := range b.slots {
		b.slots[i].data = b.slots[i].data[:0]
	}
	if cap(b.scratch) > 4*blockSize {
		b.scratch = nil
	}
}

// read returns bytes that are good until the next read.
func (b *blocks) read(offset uint64, n int) ([]byte, error) {
	within := int(offset % blockSize)
	if b.bypass || within+n > blockSize+overlap || offset > maxOffset {
		if cap(b.scratch) < n {
			b.scratch = make([]byte, n)
		}
		return b.scratch[:n], b.readInto(b.scratch[:n], offset)
	}
	slot, start := &b.slots[offset/blockSize%blockCount], offset-uint64(within)
	if slot.owner != b || slot.start != start || len(slot.data) < within+n {
		if slot.data == nil {
			slot.data = make([]byte, blockSize+overlap)
		}
		got, err := b.r.ReadAt(slot.data[:blockSize+overlap], int64(start))
		slot.owner, slot.start, slot.data = b, start, slot.data[:got]
		if got < within+n {
			return nil, shortRead(err, offset)
		}
	}
	return slot.data[within : within+n], nil
}

// readInto goes past the cache.
func (b *blocks) readInto(into []byte, offset uint64) error {
	if offset > maxOffset {
		return damaged("a bad offset", offset)
	}
	if got, err := b.r.ReadAt(into, int64(offset)); got < len(into) {
		return shortRead(err, offset)
	}
	return nil
}

func shortRead(err error, offset uint64) error {
	if errors.Is(err, io.EOF) {
		return damaged("cut off", offset)
	}
	return err
}
