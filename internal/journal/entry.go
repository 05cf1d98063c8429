package journal

import (
	"bytes"
	"fmt"
	"time"
	"unsafe"
)

// An Entry is one message, with the fields that say whose it is.
type Entry struct {
	Realtime  time.Time
	Monotonic time.Duration
	Boot      ID
	Message   string

	// journald sets these itself, so a program cannot forge them.
	Unit, Invocation, PID, Host string
	// Split means that the line was too long, and goes on in the next entry.
	Split bool
	// Kernel means that journald read it from the kernel's buffer.
	Kernel bool

	// Identifier is the name that the program gave itself.
	Identifier string
}

type fieldName byte

const (
	fieldOther fieldName = iota
	fieldMessage
	fieldUnit
	fieldInvocation
	fieldPID
	fieldHost
	fieldLineBreak
	fieldIdentifier
	fieldTransport
)

type field struct {
	name  fieldName
	value string
}

func nameOf(payload []byte) (fieldName, []byte) {
	if value, isMessage := bytes.CutPrefix(payload, []byte("MESSAGE=")); isMessage {
		return fieldMessage, value
	}
	name, value, _ := bytes.Cut(payload, []byte("="))
	switch string(name) {
	case "_SYSTEMD_UNIT":
		return fieldUnit, value
	case "_SYSTEMD_INVOCATION_ID":
		return fieldInvocation, value
	case "_PID":
		return fieldPID, value
	case "_HOSTNAME":
		return fieldHost, value
	case "_LINE_BREAK":
		return fieldLineBreak, value
	case "SYSLOG_IDENTIFIER":
		return fieldIdentifier, value
	case "_TRANSPORT":
		return fieldTransport, value
	default:
		return fieldOther, nil
	}
}

// Set gives the entry one field, written NAME=VALUE. It ignores unknown names.
func (e *Entry) Set(payload []byte) {
	name, value := nameOf(payload)
	e.set(field{name, string(value)})
}

func (e *Entry) set(f field) {
	switch f.name {
	case fieldMessage:
		e.Message = f.value
	case fieldUnit:
		e.Unit = f.value
	case fieldInvocation:
		e.Invocation = f.value
	case fieldPID:
		e.PID = f.value
	case fieldHost:
		e.Host = f.value
	case fieldLineBreak:
		e.Split = f.value == "line-max"
	case fieldIdentifier:
		e.Identifier = f.value
	case fieldTransport:
		e.Kernel = f.value == "kernel"
	case fieldOther:
	}
}

const (
	entryHeaderSize = 64
	maxItems        = 1 << 14 // journald allows 1024 fields
	maxCachedFields = 4096
)

// An entryHead is when an entry was written, and how long it is.
type entryHead struct {
	realtime  int64
	monotonic time.Duration
	boot      ID
	size      uint64
}

func (f *file) entryHead(offset uint64, into *entryHead) error {
	b, size, err := f.object(offset, objectEntry, entryHeaderSize)
	if err != nil {
		*into = entryHead{}
		return err
	}
	into.realtime, into.monotonic, into.boot, into.size = int64(u64(b, 24)), microseconds(u64(b, 32)), ID(b[40:]), size
	return nil
}

// entry reads an entry into e, if want accepts it. want sees all but long fields.
func (f *file) entry(offset uint64, e *Entry, want func(*Entry) bool) (bool, error) {
	var head entryHead
	if err := f.entryHead(offset, &head); err != nil {
		return false, err
	}
	width := 16
	if f.compact() {
		width = 4
	}
	size := head.size - entryHeaderSize
	if size < uint64(width) || size > maxItems*uint64(width) {
		return false, damaged("an entry with a wrong number of fields", offset)
	}
	items, err := f.read(offset+entryHeaderSize, int(size)&^(width-1))
	if err != nil {
		return false, err
	}
	// One program's entries start with the same twenty fields.
	shared := &f.shared
	if !bytes.HasPrefix(items, shared.items) {
		shared.items, shared.entry = shared.items[:0], Entry{}
	}
	*e, items = shared.entry, items[len(shared.items):]
	e.Realtime, e.Monotonic, e.Boot = time.UnixMicro(head.realtime), head.monotonic, head.boot
	uncached := f.uncached[:0]
	for ; len(items) > 0; items = items[width:] {
		data := f.pointer(items)
		known, ok := f.cachedField(data)
		if !ok {
			uncached = append(uncached, data)
			continue
		}
		if e.set(known); len(uncached) == 0 {
			shared.items = append(shared.items, items[:width]...)
			shared.entry.set(known)
		}
	}
	f.uncached = uncached
	packed := uncached[:0]
	for _, data := range uncached {
		if read, err := f.addField(e, data, want == nil); err != nil {
			return false, err
		} else if !read {
			packed = append(packed, data)
		}
	}
	if want != nil && !want(e) {
		return false, nil
	}
	for _, data := range packed {
		if _, err := f.addField(e, data, true); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (f *file) cachedField(offset uint64) (field, bool) {
	// A new message comes after every cached field, so it needs no lookup.
	if offset > f.lastCached {
		return field{}, false
	}
	known, ok := f.fields[offset]
	return known, ok
}

func (f *file) addField(e *Entry, offset uint64, evenIfPacked bool) (read bool, err error) {
	var data dataObject
	if err := f.data(offset, &data); err != nil || !evenIfPacked && (data.packing != 0 || data.size > MaxField) {
		return false, err
	}
	payload, err := f.payload(&data)
	if err != nil {
		return false, err
	}
	name, value := nameOf(payload)
	if name == fieldMessage {
		e.Message = f.messageOf(value)
		return true, nil
	}
	found := field{name, string(value)}
	if data.entries > 1 && len(value) < 512 {
		if len(f.fields) >= maxCachedFields {
			clear(f.fields)
		}
		f.fields[offset], f.lastCached = found, max(f.lastCached, offset)
	}
	e.set(found)
	return true, nil
}

// messageOf copies a message out of the cache. Messages are most of a reader's garbage, so a reader that lends them reuses one buffer.
func (c *cache) messageOf(value []byte) string {
	if !c.lends || len(value) > blockSize {
		return string(value)
	}
	c.message = append(c.message[:0], value...)
	return unsafe.String(unsafe.SliceData(c.message), len(c.message)) //nolint:gosec // The caller keeps none of it past the next entry.
}

// A dataObject is one NAME=VALUE, and the list of the entries that have it.
type dataObject struct {
	packing                         byte
	start, size                     uint64 // of the payload
	nextOfField                     uint64
	firstEntry, firstArray, entries uint64
}

func (f *file) data(offset uint64, into *dataObject) error {
	head := 64
	if f.compact() {
		head = 72
	}
	b, size, err := f.object(offset, objectData, head)
	if err != nil {
		return err
	}
	into.packing, into.start, into.size = b[1], offset+uint64(head), size-uint64(head)
	into.nextOfField, into.firstEntry, into.firstArray, into.entries = u64(b, 32), u64(b, 40), u64(b, 48), u64(b, 56)
	return nil
}

func (f *file) payload(data *dataObject) ([]byte, error) {
	if data.size > MaxField {
		return nil, fmt.Errorf("at byte %d: %w", data.start, errTooLarge)
	}
	payload, err := f.read(data.start, int(data.size))
	if err != nil || data.packing == 0 {
		return payload, err
	}
	if payload, err = f.codecs.unpack(data.packing, payload); err != nil {
		return nil, fmt.Errorf("%w: at byte %d: %w", ErrDamaged, data.start, err)
	}
	return payload, nil
}
