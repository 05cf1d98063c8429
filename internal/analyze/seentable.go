package analyze

// A seenTable maps hashes to lines. Nearly every line of a log is looked up in it and is absent, and the first
// maxSeen are added. A map would miss the processor's cache several times for each, and copy itself as it grows.
type seenTable struct {
	// filter has a bit for each key, and fits the processor's cache.
	filter [filterBits / 64]uint64
	// slots hold the numbers of the entries, from 1. A key's is the first from its own slot on.
	slots []uint32
	// chunks hold the entries in the order in which they came.
	chunks []*[chunkSize]seenEntry
	count  int
}

type seenEntry struct {
	key uint64
	seenLine
}

const (
	filterBits = 1 << 21
	// slotCount must be more than maxSeen.
	slotCount = 1 << 18
	chunkSize = 1 << 10
)

func (t *seenTable) entry(number uint32) *seenEntry {
	return &t.chunks[(number-1)/chunkSize][(number-1)%chunkSize]
}

func firstSlot(key uint64) uint64 { return key / filterBits % slotCount }

// find returns nil for a key that has not been added.
func (t *seenTable) find(key uint64) *seenLine {
	if t.filter[key%filterBits/64]>>(key%64)&1 == 0 {
		return nil
	}
	for slot := firstSlot(key); t.slots[slot] != 0; slot = (slot + 1) % slotCount {
		if e := t.entry(t.slots[slot]); e.key == key {
			return &e.seenLine
		}
	}
	return nil
}

// add takes a key that find does not know.
func (t *seenTable) add(key uint64, line seenLine) {
	if t.slots == nil {
		t.slots = make([]uint32, slotCount)
	}
	if t.count%chunkSize == 0 {
		t.chunks = append(t.chunks, new([chunkSize]seenEntry))
	}
	slot := firstSlot(key)
	for t.slots[slot] != 0 {
		slot = (slot + 1) % slotCount
	}
	t.count++
	t.slots[slot] = uint32(t.count) //nolint:gosec // It is at most maxSeen.
	*t.entry(t.slots[slot]) = seenEntry{key, line}
	t.filter[key%filterBits/64] |= 1 << (key % 64)
}
