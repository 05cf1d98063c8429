package analyze

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A Quote is a line of evidence, with the file and line that it is from.
type Quote struct {
	Place string `json:"place"`
	Text  string `json:"text"`
}

func newQuote(place string, record kubeletlog.Record) Quote {
	said := record.Message
	if record.Err != "" {
		said += ": " + record.Err
	}
	return Quote{text.Escape(place), text.Quote(said)}
}

// A run is some lines of one kind, with no long silence between them.
type run struct {
	span
	lines int
	// quotes has a line for each of the first few wordings.
	quotes []wordingQuote
}

type wordingQuote struct {
	Quote
	wording string
}

// runGap ends a run. What it counts is logged again every 5 to 15 s while it lasts.
const runGap = 2 * time.Minute

func (r *run) quote(wording string, quote func() Quote) {
	const mostQuotes = 3
	if len(r.quotes) < mostQuotes && !slices.ContainsFunc(r.quotes, func(q wordingQuote) bool { return q.wording == wording }) {
		r.quotes = append(r.quotes, wordingQuote{quote(), wording})
	}
}

// runs are in order of time, though their lines can come in any.
type runs []*run

// add returns the run that now holds the line.
func (rs *runs) add(at logformat.Moment) *run { return rs.merge(run{span: span{at, at}, lines: 1}) }

func (rs *runs) merge(added run) *run {
	const mostRuns = 50
	i, _ := slices.BinarySearchFunc(*rs, added.first.Time, func(r *run, t time.Time) int { return r.last.Time.Add(runGap).Compare(t) })
	if i == len(*rs) || !(*rs)[i].meets(added.span, runGap) {
		kept := new(added)
		if *rs = slices.Insert(*rs, i, kept); len(*rs) > mostRuns {
			rs.dropShortest(kept)
		}
		return kept
	}
	r := (*rs)[i]
	r.absorb(&added)
	for i+1 < len(*rs) && r.meets((*rs)[i+1].span, runGap) {
		r.absorb((*rs)[i+1])
		*rs = slices.Delete(*rs, i+1, i+2)
	}
	return r
}

func (r *run) absorb(other *run) {
	r.join(other.span)
	r.lines += other.lines
	for _, q := range other.quotes {
		r.quote(q.wording, func() Quote { return q.Quote })
	}
}

func (rs *runs) dropShortest(except *run) {
	shortest := -1
	for i, r := range *rs {
		if r != except && (shortest < 0 || r.length() < (*rs)[shortest].length()) {
			shortest = i
		}
	}
	*rs = slices.Delete(*rs, shortest, shortest+1)
}

func (rs *runs) absorb(other runs) {
	for _, r := range other {
		rs.merge(*r)
	}
}
