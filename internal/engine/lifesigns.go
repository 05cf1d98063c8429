package engine

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// lifeSigns remembers when a saved log shows the kubelet at work, in any order and in bounded memory.
// It keeps the latest of each sign in each stretch of time, and makes the stretches longer when it is full.
// So it can give too late a time, but never too early a one.
type lifeSigns struct {
	// latest is in seconds since 1970.
	latest map[signInStretch]int64
	// coarseness is how often the stretches have doubled.
	coarseness int
	// lastLine is the second of the last line, which most lines share with the one before.
	lastLine int64
}

// A lifeSign is a hash of a workload and of how far its pod got, or anyLine.
type lifeSign uint64

const anyLine lifeSign = 0

type signInStretch struct {
	sign    lifeSign
	stretch int64
}

var signSeed = maphash.MakeSeed()

func startOf(namespace, pod string, whole bool) lifeSign {
	sign := lifeSign(maphash.String(signSeed, namespace)+3*maphash.String(signSeed, evidence.WorkloadByName(pod))) << 1
	if whole {
		sign |= 1
	}
	return sign
}

// AddLine takes the time of any line of the kubelet's.
func (t *Timeline) AddLine(at time.Time) {
	if second := at.Unix(); second != t.life.lastLine && !at.IsZero() {
		t.life.lastLine = second
		t.life.add(anyLine, second)
	}
}

// AddStart takes a line that tells of a pod's start.
func (t *Timeline) AddStart(start kubeletlog.Start, at time.Time) {
	if !at.IsZero() {
		t.life.add(startOf(start.Namespace, start.Name, start.Whole), at.Unix())
	}
}

func (l *lifeSigns) add(sign lifeSign, second int64) {
	const most = 1024
	if l.latest == nil {
		l.latest = map[signInStretch]int64{}
	}
	if key := (signInStretch{sign, second >> l.coarseness}); second > l.latest[key] {
		l.latest[key] = second
	}
	if len(l.latest) >= most {
		l.thin(most * 3 / 4)
	}
}

// thin doubles the stretches. Once they are some hours long it drops the oldest signs instead.
func (l *lifeSigns) thin(room int) {
	const coarsest = 14
	for len(l.latest) > room && l.coarseness < coarsest {
		coarser := make(map[signInStretch]int64, room)
		for key, second := range l.latest {
			key.stretch >>= 1
			coarser[key] = max(coarser[key], second)
		}
		l.latest, l.coarseness = coarser, l.coarseness+1
	}
	if len(l.latest) > room {
		oldest := slices.Sorted(maps.Values(l.latest))[len(l.latest)-room]
		maps.DeleteFunc(l.latest, func(_ signInStretch, second int64) bool { return second <= oldest })
	}
}

func (l *lifeSigns) absorb(other *lifeSigns) {
	for key, second := range other.latest {
		l.add(key.sign, second)
	}
}

// firstAfter returns the first time of each sign in a later second than then.
func (l *lifeSigns) firstAfter(then time.Time) map[lifeSign]time.Time {
	first := map[lifeSign]time.Time{}
	for key, second := range l.latest {
		if known, seen := first[key.sign]; second > then.Unix() && (!seen || second < known.Unix()) {
			first[key.sign] = time.Unix(second, 0).In(then.Location())
		}
	}
	return first
}
