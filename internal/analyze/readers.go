package analyze

import (
	"context"
	"fmt"
	"io"
)

// A watched reader reports progress, and stops when its context does.
type watched struct {
	ctx  context.Context
	a    *Analyzer
	name string
	r    io.Reader
}

func (a *Analyzer) watch(ctx context.Context, name string, r io.Reader) io.Reader {
	return watched{ctx, a, name, r}
}

func (w watched) Read(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.r.Read(p)
	w.a.advance(w.name, w.a.done+int64(n))
	return n, err
}

type watchedFile struct {
	ctx   context.Context
	a     *Analyzer
	name  string
	r     io.ReaderAt
	start int64
}

func (w *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.r.ReadAt(p, offset)
	if n > 0 {
		w.a.advance(w.name, w.start+offset)
	}
	return n, err
}

func (a *Analyzer) advance(name string, done int64) {
	if a.done = max(a.done, done); a.Progress != nil {
		a.Progress(name, a.done)
	}
}

// A limited reader fails past its limit, where io.LimitReader would seem to end.
type limited struct {
	ctx  context.Context
	r    io.Reader
	left int64
}

func (l *limited) Read(p []byte) (int, error) {
	if err := l.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := l.r.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return n, fmt.Errorf("it unpacks to over the limit of %d GiB: split it", MaxUnpacked>>30)
	}
	return n, err
}
