package analyze

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/nodeagent/nodeagent/internal/journal"
)

// The limits on input, each far above anything real.
const (
	MaxNesting  = 6
	MaxUnpacked = 64 << 30
	MaxJournal  = 4 << 30 // journald's own limit for a compact file
	maxWindow   = 128 << 20
)

// An input is one file, perhaps inside others.
type input struct {
	name string
	// member is its path under the folder or archive that was named. It is
	// empty for a file that was named itself.
	member  string
	changed time.Time
	depth   int
}

// Size returns the bytes that ReadPath would read.
func Size(path string) (total int64, err error) {
	err = walk(path, func(_ input, info fs.FileInfo) { total += info.Size() }, func(string, error) {})
	return total, err
}

func walk(top string, visit func(input, fs.FileInfo), failed func(string, error)) error {
	info, err := os.Stat(top)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w: name a log, a folder, an archive, or - for standard input", top, errors.Unwrap(err))
	}
	if !info.IsDir() {
		visit(input{name: top, changed: info.ModTime()}, info)
		return nil
	}
	whole, err := filepath.Abs(top)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(top), ".", func(member string, entry fs.DirEntry, err error) error {
		in := input{name: filepath.Join(top, member), member: filepath.Base(whole) + "/" + member}
		switch {
		case err != nil:
			failed(in.name, err)
		case entry.IsDir() && member != "." && skipped(in.member+"/"):
			return fs.SkipDir
		case entry.Type().IsRegular() && !skipped(in.member):
			if info, err := entry.Info(); err != nil {
				failed(in.name, err)
			} else {
				in.changed = info.ModTime()
				visit(in, info)
			}
		}
		return nil
	})
}

// ReadPath reads a file, or all that matters in a folder. What is damaged goes
// into the report, and is no error.
func (a *Analyzer) ReadPath(ctx context.Context, path string) error {
	before, warned := a.kubeletLines, len(a.warnings)
	err := walk(path, func(in input, info fs.FileInfo) {
		end := a.done + info.Size()
		if err := a.readFile(ctx, in, info); err != nil && ctx.Err() == nil {
			a.lose(in.name, err)
		}
		a.done = end
	}, a.lose)
	if err == nil && a.kubeletLines == before && len(a.warnings) == warned {
		a.warn(path, "it holds no line of a kubelet's")
	}
	return errors.Join(err, ctx.Err())
}

// ReadStream reads standard input, or the like.
func (a *Analyzer) ReadStream(ctx context.Context, name string, r io.Reader) error {
	before := a.kubeletLines
	if err := a.read(ctx, input{name: name, changed: time.Now()}, a.watch(ctx, name, r)); err != nil && ctx.Err() == nil {
		a.lose(name, err)
	} else if a.kubeletLines == before {
		a.warn(name, "it holds no line of a kubelet's")
	}
	return ctx.Err()
}

func (a *Analyzer) readFile(ctx context.Context, in input, info fs.FileInfo) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	file, err := os.Open(in.name)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	start := make([]byte, len(journal.Signature))
	if _, err := file.ReadAt(start, 0); err == nil && info.Mode().IsRegular() && string(start) == journal.Signature {
		return a.readJournal(in, &watchedFile{ctx, a, in.name, file, a.done})
	}
	return a.read(ctx, in, a.watch(ctx, in.name, file))
}

// read goes by content and not by name, since attachments get renamed.
func (a *Analyzer) read(ctx context.Context, in input, raw io.Reader) error {
	r := bufio.NewReaderSize(raw, 64<<10)
	start, err := r.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) && len(start) == 0 {
		return err
	}
	is := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	var unpacked io.Reader
	switch {
	case is(journal.Signature):
		return a.spoolJournal(in, r)
	case len(start) > 262 && string(start[257:262]) == "ustar":
		return a.readTar(ctx, in, r)
	case is("\x1f\x8b"):
		unpacked, err = gzip.NewReader(r)
	case is("\xfd7zXZ\x00"):
		unpacked, err = openXZ(r, start)
	case is("\x28\xb5\x2f\xfd"):
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err == nil {
			defer decoder.Close()
		}
		unpacked = decoder
	case is("BZh") && len(start) > 10 && string(start[4:10]) == "1AY&SY":
		unpacked, err = bzip2.NewReader(r), nil
	case is("PK\x03\x04") && in.member == "":
		return errors.New("it is a zip archive: unpack it, and name the folder")
	case strings.Contains(in.name, ".journal") && !is(journal.Signature) && bytes.Contains(start, make([]byte, 8)):
		return fmt.Errorf("%w: its journal header is gone", journal.ErrDamaged)
	default:
		return a.readText(in, r)
	}
	if in.depth++; err != nil {
		return fmt.Errorf("cannot unpack it: %w", err)
	} else if in.depth > MaxNesting {
		return errTooDeep
	}
	return a.read(ctx, in, &limited{ctx, unpacked, MaxUnpacked})
}

var errTooDeep = fmt.Errorf("it is packed more than %d times over: unpack it by hand", MaxNesting)

func openXZ(r io.Reader, start []byte) (io.Reader, error) {
	// The reader allocates whatever dictionary the first block asks for.
	const dictionaryOf128MiB = 30
	if _, filter, found := bytes.Cut(start[min(12, len(start)):min(64, len(start))], []byte{0x21, 0x01}); found && len(filter) > 0 && filter[0] > dictionaryOf128MiB {
		return nil, errors.New("its dictionary is over the limit of 128 MiB")
	}
	return xz.ReaderConfig{DictCap: 1 << 16}.NewReader(r)
}

func (a *Analyzer) readTar(ctx context.Context, outer input, r io.Reader) error {
	if outer.depth >= MaxNesting {
		return errTooDeep
	}
	for archive := tar.NewReader(r); ctx.Err() == nil; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the rest of the archive cannot be read: %w", err)
		}
		in := input{name: outer.name + ":" + header.Name, member: outer.member + "/" + header.Name, changed: header.ModTime, depth: outer.depth + 1}
		if header.Typeflag == tar.TypeReg && !skipped("top/"+header.Name) {
			if err := a.read(ctx, in, archive); err != nil && ctx.Err() == nil {
				a.lose(in.name, err)
			}
		}
	}
	return ctx.Err()
}

// spoolJournal copies a journal to a temporary file, as it must be read by offset.
func (a *Analyzer) spoolJournal(in input, r io.Reader) error {
	spool, err := os.CreateTemp("", "nodeagent-*.journal")
	if err != nil {
		return fmt.Errorf("%w: set TMPDIR to a folder with room for one journal file", err)
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	_, copyErr := io.Copy(spool, io.LimitReader(r, MaxJournal))
	return errors.Join(a.readJournal(in, spool), copyErr)
}
