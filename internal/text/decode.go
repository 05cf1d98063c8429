package text

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode removes a byte order mark, and converts UTF-16, which PowerShell writes, to UTF-8. Input with no mark
// is passed through unchanged, because journalctl's export format has binary fields.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
