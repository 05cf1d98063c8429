package text

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
)

// Decode gives UTF-8 with no BOM, from that or from UTF-16 as PowerShell writes it.
func Decode(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(4) // A read error comes back at the next read.
	latin := func(low, high int) bool {
		return len(start) == 4 && start[low] != 0 && start[high] == 0 && start[low+2] != 0 && start[high+2] == 0
	}
	switch {
	case bytes.HasPrefix(start, []byte("\xef\xbb\xbf")):
		_, _ = buffered.Discard(3)
	case bytes.HasPrefix(start, []byte("\xff\xfe")), latin(0, 1):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(buffered)
	case bytes.HasPrefix(start, []byte("\xfe\xff")), latin(1, 0):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(buffered)
	}
	return buffered
}
