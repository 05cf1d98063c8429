package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// The limits on input, each far above anything real.
const (
	MaxNesting  = 6
	MaxUnpacked = 64 << 30
	// maxSpooled is for a journal or a zip inside an archive. It is journald's own limit for a compact file.
	maxSpooled = 4 << 30
	maxWindow  = 128 << 20
	// MaxZipIndex is for the list of a zip's members, which is held whole. It has room for 100,000 long names.
	MaxZipIndex = 32 << 20
)

var (
	errTooDeep  = fmt.Errorf("it is packed more than %d times over: unpack it by hand", MaxNesting)
	errZipIndex = fmt.Errorf("the list of its members is over the limit of %d MiB: unpack it by hand", MaxZipIndex>>20)
	errTooLarge = fmt.Errorf("it unpacks to over the limit of %d GiB: split it", MaxUnpacked>>30)
)

// A limited reader fails past its limit, where io.LimitReader would seem to end.
// It repeats its first error, which a peek at a file's start would otherwise use up.
type limited struct {
	ctx context.Context
	r   io.Reader
	// left may be shared by the members of an archive.
	left *int64
	err  error
}

func (l *limited) Read(p []byte) (n int, _ error) {
	if l.err = cmp.Or(l.err, l.ctx.Err()); l.err != nil {
		return 0, l.err
	}
	n, l.err = l.r.Read(p)
	l.err = explain(l.err)
	if *l.left -= int64(n); *l.left < 0 {
		l.err = errTooLarge
	}
	return n, l.err
}

// A stoppable file fails once its context has ended.
type stoppable struct {
	ctx context.Context
	r   io.ReaderAt
	// reached hears how far into the file each read is.
	reached func(offset int64)
}

func (s stoppable) ReadAt(p []byte, offset int64) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.r.ReadAt(p, offset)
	if n > 0 {
		s.reached(offset)
	}
	return n, err
}

// A zipFile fails once too much has been read of it before its index is whole.
type zipFile struct {
	io.ReaderAt
	read    int
	indexed bool
}

func (z *zipFile) ReadAt(p []byte, offset int64) (int, error) {
	if !z.indexed {
		if z.read += len(p); z.read > MaxZipIndex {
			return 0, errZipIndex
		}
	}
	return z.ReaderAt.ReadAt(p, offset)
}

// explain puts a library's error in the user's terms.
func explain(err error) error {
	if errors.Is(err, xz.ErrMemlimit) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return fmt.Errorf("its dictionary is over the limit of %d MiB: unpack it by hand", maxWindow>>20)
	}
	return err
}
