package diagnose

// A phraseSet finds any of some hundred phrases in one pass over a line. It
// looks at each fourth byte only: a phrase of seven bytes or more has one of
// its last four runs of four bytes at such a place.
type phraseSet[T any] struct {
	maybe   []bool
	entries map[uint32][]phraseEntry[T]
}

type phraseEntry[T any] struct {
	phrase string
	// offset is where in the phrase its run of four bytes is.
	offset int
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
	if p.entries == nil {
		p.maybe, p.entries = make([]bool, 1<<phraseHashBits), map[uint32][]phraseEntry[T]{}
	}
	// The end of a phrase is rarer than its start, which is so often "failed to".
	for offset := len(phrase) - shortestPhrase; offset <= len(phrase)-stride; offset++ {
		run := fourBytes(phrase[offset:])
		p.maybe[phraseHash(run)] = true
		p.entries[run] = append(p.entries[run], phraseEntry[T]{phrase, offset, value})
	}
}

// find calls found for every occurrence, in no useful order.
func (p *phraseSet[T]) find(text string, found func(at int, value T)) {
	for i := 0; i+stride <= len(text); i += stride {
		run := fourBytes(text[i:])
		if !p.maybe[phraseHash(run)] {
			continue
		}
		for _, e := range p.entries[run] {
			if at := i - e.offset; at >= 0 && at+len(e.phrase) <= len(text) && text[at:at+len(e.phrase)] == e.phrase {
				found(at, e.value)
			}
		}
	}
}
