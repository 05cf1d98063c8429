package analyze

import (
	"fmt"
	"runtime/metrics"
)

// maxMemory is for all that is kept of logs and objects.
const maxMemory = 1 << 30

// leastHeap is set aside, and never touched, while no lines are kept for comparing. The collector paces
// itself by the live heap, which is then so small that it would run for a fifth of the time.
const leastHeap = 12 << 20

var (
	errTooMuchKept = fmt.Errorf("what was read before it needs over %d GiB of memory, so more errors are passed over: use --node or --since",
		maxMemory>>30)
	errTooManyObjects = fmt.Errorf("the objects need over %d GiB of memory: read fewer namespaces at a time", maxMemory>>30)
)

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// A memoryLimit bounds the live heap.
type memoryLimit struct {
	limit uint64
	// asked counts the lines that wanted room. The heap is measured only for some of them.
	asked int
	full  bool
}

// hasRoom reports whether another error may be kept, and records the loss if not.
func (s *source) hasRoom() bool {
	const measuredEvery = 1024
	m := &s.memory
	if m.asked++; m.asked%measuredEvery == 0 && !m.full {
		m.full = liveHeap() > m.limit
	}
	if m.full && !s.refused {
		s.refused = true
		s.lose(s.file.Name, errTooMuchKept)
	}
	return !m.full
}

// RoomForObject measures the heap each time, since one object can be large.
func (s *source) RoomForObject() error {
	if liveHeap() > s.memory.limit {
		return errTooManyObjects
	}
	return nil
}
