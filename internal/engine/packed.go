package engine

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"io"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A PackedTimeline is a Timeline that has been put aside, at a tenth of its size.
type PackedTimeline struct {
	// rest has all but the series.
	rest   Timeline
	series []byte
	zones  []*time.Location
}

// A Packer packs timelines, one at a time. The zero value is ready.
type Packer struct {
	plain, packed bytes.Buffer
	writer        *flate.Writer
}

// seriesFields lists all that a series holds but its stage and its needs.
type seriesFields struct {
	texts   [8]*string
	numbers [3]*int
	flags   [6]*bool
	times   [4]*time.Time
}

func fieldsOf(s *evidence.Series) seriesFields {
	return seriesFields{
		[...]*string{(*string)(&s.Reason), (*string)(&s.Scope), &s.Cause, &s.Pod.Namespace, &s.Pod.Name, &s.Pod.UID, &s.Text, &s.Place},
		[...]*int{&s.Trusted, &s.Lines, &s.Tries},
		[...]*bool{&s.Conclusive, &s.Generic, &s.Timeout, &s.Frequent, &s.FromEvent, &s.MaybeQuoted},
		[...]*time.Time{&s.Time, &s.First, &s.LastTry, &s.PreviousTry},
	}
}

// Pack loses nothing. t must not be used after it.
func (p *Packer) Pack(t *Timeline) *PackedTimeline {
	packed := &PackedTimeline{rest: *t}
	packed.rest.series = nil
	p.plain.Reset()
	for _, list := range t.series {
		for _, s := range list {
			p.plain.Write(packed.appendSeries(p.plain.AvailableBuffer(), s))
		}
	}
	// Writing to memory cannot fail, and the level is a good one.
	if p.packed.Reset(); p.writer == nil {
		p.writer, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	p.writer.Reset(&p.packed)
	_, _ = p.writer.Write(p.plain.Bytes())
	_ = p.writer.Close()
	packed.series = bytes.Clone(p.packed.Bytes())
	return packed
}

func (p *PackedTimeline) appendSeries(b []byte, s *evidence.Series) []byte {
	put := func(number int64) { b = binary.AppendVarint(b, number) }
	put(int64(s.Stage))
	put(int64(s.Needs))
	fields := fieldsOf(s)
	for _, text := range fields.texts {
		put(int64(len(*text)))
		b = append(b, *text...)
	}
	for _, number := range fields.numbers {
		put(int64(*number))
	}
	for _, flag := range fields.flags {
		if put(0); *flag {
			b[len(b)-1] = 1
		}
	}
	for _, at := range fields.times {
		if len(p.zones) == 0 || p.zones[len(p.zones)-1] != at.Location() {
			p.zones = append(p.zones, at.Location())
		}
		put(at.Unix())
		put(int64(at.Nanosecond()))
		put(int64(len(p.zones) - 1))
	}
	return b
}

// Unpack returns the timeline as it was.
func (p *PackedTimeline) Unpack() *Timeline {
	t := p.rest
	t.series = map[evidence.SeriesKey][]*evidence.Series{}
	content, _ := io.ReadAll(flate.NewReader(bytes.NewReader(p.series))) // It holds what Pack wrote.
	for plain := bytes.NewBuffer(content); plain.Len() > 0; {
		s := p.readSeries(plain)
		t.series[s.Key()] = append(t.series[s.Key()], s)
	}
	return &t
}

func (p *PackedTimeline) readSeries(plain *bytes.Buffer) *evidence.Series {
	get := func() int64 {
		number, _ := binary.ReadVarint(plain)
		return number
	}
	s := &evidence.Series{Match: evidence.Match{Stage: evidence.Stage(get()), Needs: evidence.Feature(get())}}
	fields := fieldsOf(s)
	for _, text := range fields.texts {
		*text = string(plain.Next(int(get())))
	}
	for _, number := range fields.numbers {
		*number = int(get())
	}
	for _, flag := range fields.flags {
		*flag = get() != 0
	}
	for _, at := range fields.times {
		*at = time.Unix(get(), get()).In(p.zones[get()])
	}
	return s
}

// ForReport drops what only the engine and the plan read, which is most of a finding's memory.
func (f Finding) ForReport() Finding {
	f.Victims, f.result.Victims, f.result.Series, f.result.Evidence = nil, nil, nil, nil
	return f
}
