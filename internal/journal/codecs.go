package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
)

// MaxField is the most bytes in one field, packed or not. journald splits a
// service's lines at 48 KiB.
const MaxField = 4 << 20

var errTooLarge = fmt.Errorf("a field is over the limit of %d MiB", MaxField>>20)

const (
	packedXZ   = 1
	packedLZ4  = 2
	packedZstd = 4
)

// codecs holds what the files of one reader share.
type codecs struct {
	zstd   *zstd.Decoder
	buffer []byte
}

// unpack returns bytes that are good until the next call.
func (c *codecs) unpack(method byte, packed []byte) (_ []byte, err error) {
	switch method {
	case packedZstd:
		if c.zstd == nil {
			if c.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxField)); err != nil {
				return nil, err
			}
		}
		c.buffer, err = c.zstd.DecodeAll(packed, c.buffer[:0])
		if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			err = errTooLarge
		}
		return c.buffer, err
	case packedLZ4:
		if len(packed) < 8 {
			return nil, io.ErrUnexpectedEOF
		}
		if u64(packed, 0) > MaxField {
			return nil, errTooLarge
		}
		c.buffer = append(c.buffer[:0], make([]byte, u64(packed, 0))...)
		n, err := lz4.UncompressBlock(packed[8:], c.buffer)
		return c.buffer[:max(n, 0)], err
	case packedXZ:
		return unpackXZ(packed)
	default:
		return nil, fmt.Errorf("unknown compression %#x", method)
	}
}

func unpackXZ(packed []byte) ([]byte, error) {
	// The reader allocates whatever dictionary the block's header asks for.
	const streamHeader, dictionaryOf8MiB = 12, 22
	_, filter, found := bytes.Cut(packed[min(streamHeader, len(packed)):], []byte{0x21, 0x01})
	if !found || len(filter) == 0 || filter[0] > dictionaryOf8MiB {
		return nil, errors.New("a bad xz header")
	}
	r, err := xz.ReaderConfig{DictCap: 1 << 12, SingleStream: true}.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(r, MaxField+1))
	if len(plain) > MaxField {
		return nil, errTooLarge
	}
	return plain, err
}
