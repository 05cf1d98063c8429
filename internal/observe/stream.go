//go:build linux

package observe

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/diagnose"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// burst is the longest gap between the lines of one record, which the kubelet
// writes at once.
const burst = time.Second

// sameWrite is a gap that journald seldom leaves between the lines of one write.
const sameWrite = 50 * time.Millisecond

// A kubeletStream makes records of the kubelet's lines. A line with no header
// is dropped: it can only be the rest of some text that was quoted.
type kubeletStream struct {
	recogniser *diagnose.Recogniser
	sighted    func(diagnose.Sighting)

	joiner kubeletlog.Joiner
	last   time.Time
	// From rawBegan to raw, the lines may have been a pod's own text.
	rawBegan, raw time.Time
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
	worth, rawText := k.recogniser.Skim(text)
	doubtful := k.last.Sub(k.raw) < sameWrite
	if rawText {
		k.raw, k.rawBegan = k.last, k.last
	} else if doubtful && k.last.Sub(k.rawBegan) < burst {
		k.raw = k.last
	}
	if !worth {
		return
	}
	if record, ok := kubeletlog.Parse(text); ok {
		if sighting, ok := k.recogniser.Recognise(record); ok {
			sighting.Time, sighting.Doubtful = k.last, doubtful
			k.sighted(sighting)
		}
	}
}
