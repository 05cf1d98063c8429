package bundle

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	zipSignature = "PK\x03\x04"
	longestPath  = 4096
)

// read goes by content and not by name, since attachments get renamed.
func (b *Reader) read(ctx context.Context, f File, raw io.Reader) error {
	r := bufio.NewReaderSize(raw, 32<<10)
	start, err := r.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) && len(start) == 0 {
		return err
	}
	is := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	isUTF16 := is("\xff\xfe") || is("\xfe\xff")
	switch {
	case is(journal.Signature):
		return spool(ctx, f, r, func(file io.ReaderAt, _ int64) error { return b.visitor.Journal(f, file) })
	case is(zipSignature):
		return spool(ctx, f, r, func(file io.ReaderAt, size int64) error { return b.readZip(ctx, f, file, size) })
	case len(start) > 262 && string(start[257:262]) == "ustar":
		return b.readTar(ctx, f, r)
	case is("\x1f\x8b"):
		unpacked, err := gzip.NewReader(r)
		return b.readUnpacked(ctx, f, unpacked, err)
	case is("\xfd7zXZ\x00"):
		unpacked, err := xz.NewReader(r, maxWindow)
		return b.readUnpacked(ctx, f, unpacked, err)
	case is("\x28\xb5\x2f\xfd"):
		unpacked, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err == nil {
			defer unpacked.Close()
		}
		return b.readUnpacked(ctx, f, unpacked, err)
	case is("BZh") && len(start) > 10 && string(start[4:10]) == "1AY&SY":
		return b.readUnpacked(ctx, f, bzip2.NewReader(r), nil)
	case is("7z\xbc\xaf\x27\x1c"), is("Rar!\x1a\x07"), is("\x04\x22\x4d\x18"):
		return errors.New("it is packed by 7-Zip, RAR or LZ4: unpack it by hand")
	case strings.HasSuffix(strings.TrimSuffix(f.Name, "~"), ".journal") && bytes.Contains(start, make([]byte, 8)):
		return fmt.Errorf("%w: its journal header is gone", journal.ErrDamaged)
	case !f.unpacked && namedAsArchive(f.Name) && (len(start) == 0 || bytes.IndexByte(start, 0) >= 0 && !isUTF16):
		return errors.New("it is named as an archive, but does not start as one: copy it again")
	case f.depth > 0:
		return b.visitor.Content(f, &limited{ctx: ctx, r: r, left: f.left})
	default:
		return b.visitor.Content(f, r)
	}
}

func (b *Reader) readUnpacked(ctx context.Context, f File, unpacked io.Reader, err error) error {
	if err != nil {
		return fmt.Errorf("cannot unpack it: %w", explain(err))
	}
	f.unpacked = true
	if f.depth++; f.depth > MaxNesting {
		return errTooDeep
	}
	return b.readWhole(ctx, f, unpacked)
}

// readWhole goes on to the end of packed data, where its checksum is.
func (b *Reader) readWhole(ctx context.Context, f File, unpacked io.Reader) error {
	r := &limited{ctx: ctx, r: unpacked, left: new(int64(MaxUnpacked))}
	if err := b.read(ctx, f, r); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, &limited{ctx: ctx, r: r, left: f.left}); err != nil {
		return fmt.Errorf("its packing is damaged: %w", err)
	}
	return nil
}

func (f File) inner(name string, changed time.Time) File {
	name = text.Clip(strings.ReplaceAll(name, `\`, "/"), longestPath)
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	return File{Name: f.Name + ":" + name, Member: f.Member + "/" + name, Changed: changed, depth: f.depth + 1, left: f.left}
}

// wantMember reports whether a member of an archive is to be read, and records why if it is not.
func (b *Reader) wantMember(f File, mode fs.FileMode, size int64) bool {
	switch why := whySkipped(f.Member); {
	case mode.IsDir():
	case why != "":
		b.visitor.Skip(f.Name, why)
	case !mode.IsRegular() && mode&fs.ModeSymlink == 0:
		b.visitor.Skip(f.Name, notAFile)
	case size > *f.left || size < 0:
		b.visitor.Lose(f.Name, errTooLarge)
	default:
		return true
	}
	return false
}

func (b *Reader) readTar(ctx context.Context, outer File, r *bufio.Reader) error {
	if outer.depth >= MaxNesting {
		return errTooDeep
	}
	links := archiveLinks{visitor: b.visitor, read: map[string]bool{}}
	defer links.report()
	for archive := tar.NewReader(r); ctx.Err() == nil; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && SkipZeros(r):
			archive = tar.NewReader(r) // 'cat' has joined two archives.
			continue
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("the rest of the archive cannot be read: %w", err)
		}
		f := outer.inner(header.Name, header.ModTime)
		switch {
		case header.Typeflag == tar.TypeXGlobalHeader:
		case !b.wantMember(f, header.FileInfo().Mode(), header.Size):
		case header.Typeflag == tar.TypeLink:
			links.add(f, outer.inner(header.Linkname, time.Time{}).Member)
		case header.Typeflag == tar.TypeSymlink:
			links.add(f, path.Join(path.Dir(f.Member), header.Linkname))
		default:
			links.markRead(f)
			b.check(ctx, f, b.read(ctx, f, archive))
		}
	}
	return ctx.Err()
}

func (b *Reader) readZip(ctx context.Context, outer File, r io.ReaderAt, size int64) error {
	if outer.depth >= MaxNesting {
		return errTooDeep
	}
	file := &zipFile{ReaderAt: r}
	archive, err := zip.NewReader(file, size)
	if file.indexed = true; errors.Is(err, errZipIndex) {
		return errZipIndex
	} else if err != nil {
		return fmt.Errorf("it is a zip archive that is damaged or cut off: %w", err)
	}
	links := archiveLinks{visitor: b.visitor, read: map[string]bool{}}
	defer links.report()
	for _, member := range archive.File {
		f := outer.inner(member.Name, member.Modified)
		if ctx.Err() == nil && b.wantMember(f, member.Mode(), int64(member.UncompressedSize64)) {
			b.check(ctx, f, b.readZipMember(ctx, f, member, &links))
		}
	}
	return ctx.Err()
}

func (b *Reader) readZipMember(ctx context.Context, f File, member *zip.File, links *archiveLinks) error {
	const encrypted = 0x1
	if member.Flags&encrypted != 0 {
		return errors.New("it has a password: unpack it by hand")
	}
	r, err := member.Open()
	if err != nil {
		return fmt.Errorf("%w: unpack it by hand", err)
	}
	defer r.Close()
	if member.Mode()&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(r, longestPath))
		links.add(f, path.Join(path.Dir(f.Member), string(target)))
		return err
	}
	links.markRead(f)
	return b.readWhole(ctx, f, r)
}

// spool copies a journal or a zip to a temporary file, as they must be read by offset.
func spool(ctx context.Context, f File, r io.Reader, read func(file io.ReaderAt, size int64) error) error {
	file, err := os.CreateTemp("", "nodeagent-*")
	if err != nil {
		return fmt.Errorf("%w: set TMPDIR to a folder with room for it", err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	size, copyErr := io.Copy(file, io.LimitReader(&limited{ctx: ctx, r: r, left: f.left}, maxSpooled+1))
	if size > maxSpooled {
		copyErr = fmt.Errorf("it is over the limit of %d GiB for a file that is read by offset: unpack it by hand", maxSpooled>>30)
	}
	return errors.Join(read(stoppable{ctx, file, func(int64) {}}, size), copyErr)
}

// SkipZeros passes over NUL bytes, and reports whether anything follows them.
func SkipZeros(r *bufio.Reader) bool {
	for {
		if _, err := r.Peek(1); err != nil {
			return false
		}
		buffered, _ := r.Peek(r.Buffered())
		rest := len(bytes.TrimLeft(buffered, "\x00"))
		_, _ = r.Discard(len(buffered) - rest)
		if rest > 0 {
			return true
		}
	}
}
