package logmatch

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// A phrase is some words, and what they stand for.
type phrase[T any] struct {
	text  string
	value T
}

// A phraseSet finds any of some thousand phrases in one pass over a line. It
// looks at each fourth byte only, and so knows four runs of bytes from each
// phrase: one for each way in which the phrase can lie across those positions.
type phraseSet[T any] struct {
	phrases []phrase[T]
	runTables
}

// A run is eight bytes where the phrase is long enough, since runs of four match too much.
type runTables struct{ byFour, byEight runTable }

// A runTable finds runs by their hashes.
type runTable struct {
	// runs are in order of their hashes, and those of a bucket start at its index in starts.
	runs   []phraseRun
	starts [buckets + 1]uint16
	// known has a bit for each hash, and turns most of a line away.
	known [1 << hashBits / 64]uint64
}

// A phraseRun is small, and has enough of its phrase to rule out most false candidates.
type phraseRun struct {
	hash uint32
	// start is the phrase's first four bytes, and offset where in the phrase the run is.
	start          uint32
	offset, phrase uint16
}

const (
	stride       = 4
	hashBits     = 18
	bucketHashes = 64
	buckets      = 1 << hashBits / bucketHashes

	// These are the limits of a phraseSet.
	shortestPhrase = 4 + stride - 1
	mostPhrases    = math.MaxUint16 / stride
	// Runs are taken from so much of a phrase's start.
	longestOffset = 256
)

// newPhraseSet panics beyond its limits.
func newPhraseSet[T any](phrases []phrase[T]) *phraseSet[T] {
	p := &phraseSet[T]{phrases: phrases}
	var said usage
	for i, phrase := range phrases {
		if len(phrase.text) < shortestPhrase || i >= mostPhrases {
			panic("a phraseSet cannot take " + phrase.text)
		}
		said.count(phrase.text)
	}
	for i, phrase := range phrases {
		table, width, hashOf := &p.byEight, 8, hashOfEight
		if len(phrase.text) < width+stride-1 {
			table, width, hashOf = &p.byFour, 4, hashOfFour
		}
		for first := range stride {
			offset := said.rarestRun(phrase.text, first, width)
			table.runs = append(table.runs, phraseRun{hashOf(phrase.text[offset:]), fourBytes(phrase.text), uint16(offset), uint16(i)})
		}
	}
	p.byFour.index()
	p.byEight.index()
	return p
}

// usage counts how often the phrases have each four bytes, by hash. Words that many phrases share, such as "failed to", are common in logs too.
type usage [1 << 14]uint32

func (u *usage) of(text string) *uint32 { return &u[hashOfFour(text)%uint32(len(u))] }

func (u *usage) count(text string) {
	for offset := range min(len(text), longestOffset) - 3 {
		*u.of(text[offset:])++
	}
}

// rarestRun chooses among the runs at first and at each stride after it. A run is no more common than its rarest part.
func (u *usage) rarestRun(text string, first, width int) (rarest int) {
	least := uint32(math.MaxUint32)
	for offset := first; offset+width <= min(len(text), longestOffset); offset += stride {
		for part := offset; part+4 <= offset+width; part++ {
			if count := *u.of(text[part:]); count < least {
				rarest, least = offset, count
			}
		}
	}
	return rarest
}

func (t *runTable) index() {
	slices.SortFunc(t.runs, func(a, b phraseRun) int { return cmp.Compare(a.hash, b.hash) })
	for _, run := range t.runs {
		t.known[run.hash/64] |= 1 << (run.hash % 64)
		t.starts[run.hash/bucketHashes+1]++
	}
	for bucket := range buckets {
		t.starts[bucket+1] += t.starts[bucket]
	}
}

func (t *runTable) knows(hash uint32) bool { return t.known[hash/64]&(1<<(hash%64)) != 0 }

// find calls found for every occurrence, in no useful order.
func (p *phraseSet[T]) find(text string, found func(at, end int, value *T)) {
	i := p.nextCandidate(text, 0)
	for ; i+8 <= len(text); i = p.nextCandidate(text, i+stride) {
		ofFour, ofEight := runHashes(eightBytes(text[i:]))
		if p.byFour.knows(ofFour) {
			p.try(&p.byFour, ofFour, text, i, found)
		}
		if p.byEight.knows(ofEight) {
			p.try(&p.byEight, ofEight, text, i, found)
		}
	}
	if i+4 <= len(text) && p.byFour.knows(hashOfFour(text[i:])) {
		p.try(&p.byFour, hashOfFour(text[i:]), text, i, found)
	}
}

// nextCandidate returns the first position from i on that may start a phrase's run, or that has under eight bytes left.
// This loop sees nearly all of a log's bytes. It is a function of its own, since a loop that calls nothing keeps its values in registers.
//
//go:noinline
func (t *runTables) nextCandidate(text string, i int) int {
	byFour, byEight := &t.byFour, &t.byEight
	for i = max(i, 0); i < len(text)-7; i += stride {
		if ofFour, ofEight := runHashes(eightBytes(text[i : i+8])); byFour.knows(ofFour) || byEight.knows(ofEight) {
			break
		}
	}
	return i
}

// try checks the phrases that may have a run at i.
func (p *phraseSet[T]) try(t *runTable, hash uint32, text string, i int, found func(at, end int, value *T)) {
	for _, run := range t.runs[t.starts[hash/bucketHashes]:t.starts[hash/bucketHashes+1]] {
		if at := i - int(run.offset); run.hash == hash && at >= 0 && fourBytes(text[at:]) == run.start {
			if phrase := &p.phrases[run.phrase]; strings.HasPrefix(text[at:], phrase.text) {
				found(at, at+len(phrase.text), &phrase.value)
			}
		}
	}
}

// runHashes needs one product for both, since its low half depends only on the first four bytes.
func runHashes(run uint64) (ofFour, ofEight uint32) {
	product := run * 0x9e3779b97f4a7c15
	return uint32(product) >> (32 - hashBits), uint32(product >> (64 - hashBits))
}

func hashOfFour(s string) uint32 {
	hash, _ := runHashes(uint64(fourBytes(s)))
	return hash
}

func hashOfEight(s string) uint32 {
	_, hash := runHashes(eightBytes(s))
	return hash
}

func fourBytes(s string) uint32 {
	_ = s[3] // With one check of the length, the compiler makes one load of the four.
	return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
}

func eightBytes(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 | uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}
