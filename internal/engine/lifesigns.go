package engine

import (
	"hash/maphash"
	"maps"
	"math"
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
	latest map[signInStretch]uint32
	// coarseness is how often the stretches have doubled.
	coarseness int
	// lastLine is the second of the last line, which most lines share with the one before.
	lastLine uint32
}

// A lifeSign is a hash of a workload and of how far its pod got, or anyLine.
type lifeSign uint32

const anyLine lifeSign = 0

type signInStretch struct {
	sign    lifeSign
	stretch uint32
}

var signSeed = maphash.MakeSeed()

func startOf(namespace, pod string, whole bool) lifeSign {
	hash := maphash.String(signSeed, namespace) + 3*maphash.String(signSeed, evidence.WorkloadByName(pod))
	sign := lifeSign(hash>>32) << 1
	if whole {
		sign |= 1
	}
	return sign
}

// AddLine takes the time of any line of the kubelet's.
func (t *Timeline) AddLine(at time.Time) {
	if second := secondOf(at); second != t.life.lastLine {
		t.life.lastLine = second
		t.life.add(anyLine, second)
	}
}

// AddStart takes a line that tells of a pod's start.
func (t *Timeline) AddStart(start kubeletlog.Start, at time.Time) {
	t.life.add(startOf(start.Namespace, start.Name, start.Whole), secondOf(at))
}

// secondOf gives zero for a line with no time, which is then after nothing.
func secondOf(at time.Time) uint32 {
	return uint32(min(max(at.Unix(), 0), math.MaxUint32)) //nolint:gosec // It is in range.
}

func (l *lifeSigns) add(sign lifeSign, second uint32) {
	// A map of this many takes 13 KiB.
	const most = 896
	stretch := second >> l.coarseness
	if sign == anyLine {
		stretch >>= 3 // These are most of the signs, and need to be less exact.
	}
	if l.latest == nil {
		l.latest = map[signInStretch]uint32{}
	}
	if key := (signInStretch{sign, stretch}); second > l.latest[key] {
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
		coarser := make(map[signInStretch]uint32, room)
		for key, second := range l.latest {
			key.stretch >>= 1
			coarser[key] = max(coarser[key], second)
		}
		l.latest, l.coarseness = coarser, l.coarseness+1
	}
	if len(l.latest) > room {
		oldest := slices.Sorted(maps.Values(l.latest))[len(l.latest)-room]
		maps.DeleteFunc(l.latest, func(_ signInStretch, second uint32) bool { return second <= oldest })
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
		if known, seen := first[key.sign]; second > secondOf(then) && (!seen || second < secondOf(known)) {
			first[key.sign] = time.Unix(int64(second), 0).In(then.Location())
		}
	}
	return first
}
