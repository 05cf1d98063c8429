// Package journal reads and follows systemd's journal files, in pure Go. The
// format is at https://systemd.io/JOURNAL_FILE_FORMAT/.
//
// journald takes no locks, and shrinks files that it archives. So every offset
// is checked, and files are read with pread and never mapped.
package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// Signature starts every journal file.
const Signature = "LPKSHHRH"

// An ID names a boot or a file.
type ID [16]byte

var (
	// ErrDamaged means that a file does not hold what the format says.
	ErrDamaged = errors.New("damaged")
	// ErrUnknownFeature means that a newer systemd wrote the file.
	ErrUnknownFeature = errors.New("it uses a journal feature that this build does not know")
)

func damaged(what string, offset uint64) error {
	return fmt.Errorf("%w: %s at byte %d", ErrDamaged, what, offset)
}

const (
	flagXZ = 1 << iota
	flagLZ4
	flagKeyedHash // No hash is ever computed here, so either kind will do.
	flagZstd
	flagCompact
	knownFlags = flagXZ | flagLZ4 | flagKeyedHash | flagZstd | flagCompact
)

const (
	objectData       = 1
	objectField      = 2
	objectEntry      = 3
	objectEntryArray = 6
	objectLast       = 7

	objectHeaderSize = 16
	oldestHeaderSize = 208
	stateArchived    = 2
)

type header struct {
	flags          uint32
	archived       bool
	id, lastBoot   ID
	size           uint64
	fieldTable     uint64
	fieldTableSize uint64
	lastObject     uint64
	entries        uint64
	firstSequence  uint64
	lastMonotonic  time.Duration
}

type file struct {
	blocks
	header    header
	rawHeader [oldestHeaderSize]byte
	fields    map[uint64]field // by the offset of their data objects
	// lastCached is the greatest of those offsets.
	lastCached uint64
	codecs     *codecs
	// shared is the cached fields with which the last entry began.
	shared struct {
		items []byte
		entry Entry
	}
}

func u64(b []byte, at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }

func microseconds(n uint64) time.Duration { return time.Duration(n) * time.Microsecond }

func newFile(r io.ReaderAt, shared *cache, c *codecs) *file {
	return &file{blocks: blocks{r, shared}, fields: map[uint64]field{}, codecs: c}
}

// readHeader fills the header even for a file with an unknown feature.
func (f *file) readHeader() error {
	b := f.rawHeader[:]
	if err := f.readInto(b, 0); err != nil {
		return err
	}
	if string(b[:len(Signature)]) != Signature {
		return damaged("no journal header", 0)
	}
	f.header = header{
		flags: binary.LittleEndian.Uint32(b[12:]), archived: b[16] == stateArchived, id: ID(b[24:]), lastBoot: ID(b[56:]),
		size: u64(b, 88), fieldTable: u64(b, 120), fieldTableSize: u64(b, 128),
		lastObject: u64(b, 136), entries: u64(b, 152), firstSequence: u64(b, 168), lastMonotonic: microseconds(u64(b, 200)),
	}
	if unknown := f.header.flags &^ knownFlags; unknown != 0 {
		return fmt.Errorf("%w (incompatible flag %#x)", ErrUnknownFeature, unknown)
	}
	if f.header.size < oldestHeaderSize || f.header.size%8 != 0 {
		return damaged("a bad header size", 88)
	}
	return nil
}

func (f *file) compact() bool { return f.header.flags&flagCompact != 0 }

// object returns the first want bytes of an object of that kind, and its size.
func (f *file) object(offset uint64, kind byte, want int) ([]byte, uint64, error) {
	if offset%8 != 0 || offset < f.header.size {
		return nil, 0, damaged("a bad offset", offset)
	}
	b, err := f.read(offset, want)
	if err != nil {
		return nil, 0, err
	}
	if b[0] != kind || u64(b, 8) < uint64(want) {
		return nil, 0, damaged("a wrong object", offset)
	}
	return b, u64(b, 8), nil
}

// pointer reads an offset as entries and their arrays store it.
func (f *file) pointer(b []byte) uint64 {
	if f.compact() {
		return uint64(binary.LittleEndian.Uint32(b))
	}
	return u64(b, 0)
}
