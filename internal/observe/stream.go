//go:build linux

package observe

import (
	"time"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// burst is the longest gap between the lines of one record, which the kubelet
// writes at once.
const burst = time.Second

// A kubeletStream makes records of the kubelet's lines. A line with no header
// is dropped: it can only be the rest of some text that was quoted.
type kubeletStream struct {
	worth  func(text string) bool
	record func(kubeletlog.Record, time.Time)

	joiner kubeletlog.Joiner
	last   time.Time
}

func (k *kubeletStream) add(line string, at time.Time) {
	k.idle(at)
	k.last = at
	k.joiner.Add(line, k.emit)
}

// idle ends a record whose last line never came.
func (k *kubeletStream) idle(now time.Time) {
	if k.open() && now.Sub(k.last) > burst {
		k.flush()
	}
}

func (k *kubeletStream) flush() {
	k.joiner.Flush(k.emit)
}

func (k *kubeletStream) open() bool { return k.joiner.Open() }

func (k *kubeletStream) emit(text string) {
	if !k.worth(text) {
		return
	}
	if record, ok := kubeletlog.Parse(text); ok {
		k.record(record, k.last)
	}
}
