package journal

import (
	"slices"
	"sort"
	"strings"
	"time"
)

// A Match selects the entries in which a field has one of the values.
type Match struct {
	Field  string
	Values []string
}

// A fieldWatch finds the values of one field as journald adds them.
type fieldWatch struct {
	Match
	object uint64 // the field's, once it exists
	newest uint64 // the data object at which the last search began
}

const (
	fieldHeaderSize = 40
	maxFieldTable   = 1 << 20
)

// findField walks the whole table, which is small, and so needs no hash.
func (f *file) findField(name string) (uint64, error) {
	if f.header.fieldTableSize > maxFieldTable {
		return 0, damaged("a wrong table size", 128)
	}
	table := make([]byte, f.header.fieldTableSize)
	if err := f.readInto(table, f.header.fieldTable); err != nil {
		return 0, err
	}
	for ; len(table) >= 16; table = table[16:] {
		for offset := u64(table, 0); offset != 0; {
			b, size, err := f.object(offset, objectField, fieldHeaderSize)
			if err != nil {
				return 0, err
			}
			next := u64(b, 24)
			if size == uint64(fieldHeaderSize+len(name)) {
				if b, err = f.read(offset+fieldHeaderSize, len(name)); err != nil || string(b) == name {
					return offset, err
				}
			}
			if next != 0 && next <= offset {
				return 0, damaged("a loop of fields", offset)
			}
			offset = next
		}
	}
	return 0, nil
}

// newValues returns cursors for the matching data objects that have appeared since the
// last call. journald puts each at the front of its field's list.
func (f *file) newValues(w *fieldWatch) (found []*cursor, err error) {
	if w.object == 0 {
		if w.object, err = f.findField(w.Field); w.object == 0 {
			return nil, err
		}
	}
	b, _, err := f.object(w.object, objectField, fieldHeaderSize)
	if err != nil {
		return nil, err
	}
	newest := u64(b, 32)
	for offset := newest; offset > w.newest; {
		var data dataObject
		if err := f.data(offset, &data); err != nil {
			return nil, err
		}
		if data.packing == 0 && data.size < blockSize {
			payload, err := f.payload(&data)
			if err != nil {
				return nil, err
			}
			if value, ok := strings.CutPrefix(string(payload), w.Field+"="); ok && slices.Contains(w.Values, value) {
				found = append(found, &cursor{offset: offset, value: string(payload)})
			}
		}
		if data.nextOfField >= offset {
			return nil, damaged("a loop of values", offset)
		}
		offset = data.nextOfField
	}
	w.newest = newest
	return found, nil
}

// A cursor walks the entries that have one data object.
type cursor struct {
	offset uint64
	value  string
	data   dataObject
	arrays []entryArray
	next   uint64
	// ahead holds the offsets of the entries from aheadOf on.
	ahead   []byte
	aheadOf uint64
}

// An entryArray holds the cursor's entries first to first+length-1.
type entryArray struct{ offset, first, length uint64 }

const (
	arrayHeaderSize = 24
	readAhead       = 512
)

// entryAt returns the offset of the cursor's i'th entry.
func (f *file) entryAt(c *cursor, i uint64) (uint64, error) {
	if i == 0 {
		return c.data.firstEntry, nil
	}
	width := uint64(8)
	if f.compact() {
		width = 4
	}
	for len(c.arrays) == 0 || i >= c.arrays[len(c.arrays)-1].end() {
		if err := f.addArray(c, width); err != nil {
			return 0, err
		}
	}
	array := c.arrays[len(c.arrays)-1]
	if i < array.first {
		array = c.arrays[sort.Search(len(c.arrays), func(n int) bool { return i < c.arrays[n].end() })]
	}
	// The array is read past the cache, since it and its entries are far apart and would evict each other.
	if i < c.aheadOf || (i-c.aheadOf)*width >= uint64(len(c.ahead)) {
		count := min(readAhead, array.end()-i, c.data.entries-i)
		c.ahead, c.aheadOf = append(c.ahead[:0], make([]byte, count*width)...), i
		if err := f.readInto(c.ahead, array.offset+arrayHeaderSize+(i-array.first)*width); err != nil {
			c.ahead = nil
			return 0, err
		}
	}
	b := c.ahead[(i-c.aheadOf)*width:]
	if f.pointer(b) == 0 {
		c.ahead = nil
		return 0, damaged("a hole in a list of entries", array.offset)
	}
	return f.pointer(b), nil
}

func (a entryArray) end() uint64 { return a.first + a.length }

func (f *file) addArray(c *cursor, width uint64) error {
	next := entryArray{offset: c.data.firstArray, first: 1}
	if len(c.arrays) > 0 {
		last := c.arrays[len(c.arrays)-1]
		b, _, err := f.object(last.offset, objectEntryArray, arrayHeaderSize)
		if err != nil {
			return err
		}
		if next = (entryArray{offset: u64(b, 16), first: last.end()}); next.offset <= last.offset {
			return damaged("a broken list of entries", last.offset)
		}
	}
	_, size, err := f.object(next.offset, objectEntryArray, arrayHeaderSize)
	if err != nil {
		return err
	}
	next.length = min(size-arrayHeaderSize, maxOffset) / width
	c.arrays = append(c.arrays, next)
	return nil
}

// seek moves the cursor to the first entry that is recent, by bisection.
func (f *file) seek(c *cursor, recent func(ID, time.Duration) bool) error {
	for end := c.data.entries; c.next < end; {
		middle := c.next + (end-c.next)/2
		offset, err := f.entryAt(c, middle)
		if err != nil {
			return err
		}
		var head entryHead
		if err := f.entryHead(offset, &head); err != nil {
			return err
		}
		if recent(head.boot, head.monotonic) {
			end = middle
		} else {
			c.next = middle + 1
		}
	}
	return nil
}
