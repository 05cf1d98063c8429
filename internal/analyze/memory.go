package analyze

import (
	"fmt"
	"runtime/metrics"
	"slices"

	"github.com/nodeagent/nodeagent/internal/engine"
)

// maxMemory is for all that is kept of logs and objects.
const maxMemory = 1 << 30

var errTooMuchKept = fmt.Errorf("what was read before it needs over %d GiB of memory, so more errors are passed over: use --node or --since",
	maxMemory>>30)

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// keeper bounds the memory of what the nodes' lines have shown.
type keeper struct {
	packer engine.Packer
	// unpacked holds the nodes whose timelines are ready for more.
	unpacked []*node
	asked    int
	limit    uint64
	full     bool
}

// hasRoom reports whether more may be kept, and records the loss if not.
func (s *source) hasRoom() bool {
	const askedEvery = 1024
	k := &s.keeper
	if k.asked++; k.asked%askedEvery == 0 && !k.full {
		k.full = liveHeap() > k.limit
	}
	if k.full && !s.refused {
		s.refused = true
		s.lose(s.name, errTooMuchKept)
	}
	return !k.full
}

// openTimeline returns a node's timeline, for the file that is being read to add to.
func (a *Analyzer) openTimeline(n *node) *engine.Timeline {
	p := &n.problems
	if p.timeline == nil {
		p.timeline = p.takeTimeline(&a.settings)
		a.keeper.unpacked = append(a.keeper.unpacked, n)
	}
	p.lastFile = a.files.begun
	return p.timeline
}

// takeTimeline leaves p with none.
func (p *problems) takeTimeline(settings *engine.Settings) *engine.Timeline {
	timeline, packed := p.timeline, p.packed
	p.timeline, p.packed = nil, nil
	switch {
	case timeline != nil:
		return timeline
	case packed != nil:
		return packed.Unpack()
	default:
		return engine.NewTimeline(settings)
	}
}

// packIdleNodes puts aside the nodes that the last file had nothing of. A bundle has each node's files together.
func (a *Analyzer) packIdleNodes() {
	const fewNodes = 16
	k := &a.keeper
	if len(k.unpacked) <= fewNodes || k.unpacked[len(k.unpacked)-1].problems.lastFile != a.files.begun {
		return
	}
	k.unpacked = slices.DeleteFunc(k.unpacked, func(n *node) bool {
		p := &n.problems
		if p.lastFile != a.files.begun {
			p.timeline, p.packed = nil, k.packer.Pack(p.timeline)
		}
		return p.timeline == nil
	})
}
