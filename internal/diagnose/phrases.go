package diagnose

import "strings"

// A phraseSet finds any of some hundred phrases in one pass over a line. It
// looks at each fourth byte only: a phrase of seven bytes or more has one of
// its last four runs of four bytes at such a place.
type phraseSet[T any] struct {
	// first and an entry's next are indexes of entries, plus one.
	first   *[1 << phraseHashBits]uint16
	entries []phraseEntry[T]
}

type phraseEntry[T any] struct {
	phrase string
	// offset is where in the phrase its run of four bytes is.
	offset int
	next   uint16
	value  T
}

const (
	stride         = 4
	shortestPhrase = 2*stride - 1
	phraseHashBits = 15
)

func fourBytes(s string) uint32 {
	return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
}

func phraseHash(run uint32) uint32 { return run * 0x9e3779b1 >> (32 - phraseHashBits) }

func (p *phraseSet[T]) add(phrase string, value T) {
	if len(phrase) < shortestPhrase {
		panic("too short to be found: " + phrase)
	}
	if p.first == nil {
		p.first = new([1 << phraseHashBits]uint16)
	}
	// The end of a phrase is rarer than its start, which is so often "failed to".
	for offset := len(phrase) - shortestPhrase; offset <= len(phrase)-stride; offset++ {
		first := &p.first[phraseHash(fourBytes(phrase[offset:]))]
		p.entries = append(p.entries, phraseEntry[T]{phrase, offset, *first, value})
		*first = uint16(len(p.entries))
	}
}

// find calls found for every occurrence, in no useful order.
func (p *phraseSet[T]) find(text string, found func(at int, value T)) {
	for i := 0; i+stride <= len(text); i += stride {
		for next := p.first[phraseHash(fourBytes(text[i:i+stride]))]; next != 0; {
			e := &p.entries[next-1]
			if at := i - e.offset; at >= 0 && text[at] == e.phrase[0] && strings.HasPrefix(text[at:], e.phrase) {
				found(at, e.value)
			}
			next = e.next
		}
	}
}
