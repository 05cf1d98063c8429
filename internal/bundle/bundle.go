// Package bundle finds the files in folders and archives, and knows from the
// layout of a must-gather or a sosreport what each one is.
package bundle

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/journal"
)

// A File is one file, perhaps inside others.
type File struct {
	Name string
	// Member is its path under the folder or archive that the user named. It is
	// empty for a file that the user named itself.
	Member  string
	Changed time.Time
	// Host, if set, is the host of the sosreport that the file is in, and outranks the name in its path.
	Host string

	// depth counts the layers of packing around it.
	depth int
	// unpacked means that its bytes come from a decompressor, so that its name's ending says nothing of them.
	unpacked bool
	// left is how many more bytes may be unpacked from the outermost file.
	left *int64
}

// A Visitor is told what becomes of every file.
type Visitor interface {
	// Content reads a file that is no archive and no journal.
	Content(f File, r io.Reader) error
	Journal(f File, r io.ReaderAt) error
	// Skip is for a file that is of no use, and Lose for one that could not be read whole.
	Skip(name, why string)
	Lose(name string, err error)
}

// StdinName stands for the path "-" in a report.
const StdinName = "standard input"

// A Reader hands a Visitor each file under some paths, once.
type Reader struct {
	// Progress, if set, hears which file is being read, and how many bytes of all the files are done.
	Progress func(name string, done, total int64)

	visitor     Visitor
	stdin       io.Reader
	walker      walker
	sequence    sequence
	done, total int64
}

// NewReader adds up the sizes for Progress, and so refuses a wrong path before any work is done.
func NewReader(ctx context.Context, visitor Visitor, stdin io.Reader, paths []string) (*Reader, error) {
	b := &Reader{visitor: visitor, stdin: stdin, walker: walker{visited: map[string]bool{}, skip: visitor.Skip, lose: visitor.Lose}}
	sizes := walker{
		visited: map[string]bool{}, skip: func(string, string) {}, lose: func(string, error) {},
		visit: func(_ context.Context, f File, info fs.FileInfo) {
			b.total += info.Size()
			b.sequence.add(f, info)
		},
	}
	for _, path := range paths {
		if path == "-" {
			b.sequence.broken = true
			continue
		}
		if err := sizes.walk(ctx, path); err != nil {
			return nil, err
		}
	}
	b.walker.visit = func(ctx context.Context, f File, info fs.FileInfo) {
		end := b.done + info.Size()
		b.check(ctx, f, b.readFile(ctx, f, info))
		b.done = end
	}
	return b, nil
}

// Read reads one of the paths, and reports whether it led to something that had been read already.
// A damaged file goes to the Visitor, and is no error.
func (b *Reader) Read(ctx context.Context, path string) (repeated bool, err error) {
	if path == "-" {
		f := File{Name: StdinName, Changed: time.Now(), left: new(int64(MaxUnpacked))}
		b.check(ctx, f, b.read(ctx, f, b.watch(ctx, f, b.stdin)))
		return false, nil
	}
	err = b.walker.walk(ctx, path)
	return b.walker.repeated, err
}

// check reports what went wrong with a file, unless the user has interrupted.
func (b *Reader) check(ctx context.Context, f File, err error) {
	if err != nil && ctx.Err() == nil {
		b.visitor.Lose(f.Name, err)
	}
}

func (b *Reader) readFile(ctx context.Context, f File, info fs.FileInfo) error {
	// A file of /proc has no size, and reading one can block.
	if f.Member != "" && info.Size() == 0 {
		return b.read(ctx, f, strings.NewReader(""))
	}
	file, err := os.Open(f.Name)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	f.left = new(int64(MaxUnpacked))
	start := make([]byte, len(journal.Signature))
	if _, err := file.ReadAt(start, 0); err == nil && info.Mode().IsRegular() {
		before := b.done
		byOffset := stoppable{ctx, file, func(offset int64) { b.advance(f, before+offset) }}
		if string(start) == journal.Signature {
			return b.visitor.Journal(f, byOffset)
		}
		if strings.HasPrefix(string(start), zipSignature) {
			return b.readZip(ctx, f, byOffset, info.Size())
		}
	}
	return b.read(ctx, f, b.watch(ctx, f, file))
}

// watch makes a reader report progress, and stop when ctx ends.
func (b *Reader) watch(ctx context.Context, f File, r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		b.advance(f, b.done+int64(n))
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

func (b *Reader) advance(f File, done int64) {
	if b.done = max(b.done, done); b.Progress != nil {
		b.Progress(f.Name, b.done, b.total)
	}
}
