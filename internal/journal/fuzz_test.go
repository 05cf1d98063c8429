package journal

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// FuzzFile overwrites bytes in files that real journalds wrote. Whole files
// would be too large for the fuzzer to change to any purpose.
func FuzzFile(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.journal.gz")
	var seeds [][]byte
	for i, path := range paths {
		packed, _ := os.ReadFile(path)
		r, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			f.Fatal(err)
		}
		content, _ := io.ReadAll(r)
		seeds = append(seeds, content)
		for _, at := range []int{88, 120, 136, bytes.Index(content, []byte("MESSAGE=line 1")), bytes.Index(content, []byte("_SYSTEMD_UNIT=talker")) - 32, len(content) - 200} {
			f.Add(uint8(i), uint32(at), []byte{0xf8, 0xff}, uint32(len(content)-8), []byte{1})
		}
	}
	if len(seeds) == 0 {
		f.Fatal("testdata holds no journal")
	}
	root := f.TempDir()
	if err := os.MkdirAll(root+"/run/log/journal/id", 0o755); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, seed uint8, at uint32, patch []byte, alsoAt uint32, alsoPatch []byte) {
		original := seeds[int(seed)%len(seeds)]
		content := bytes.Clone(original)
		copy(content[int(at)%len(content):], patch)
		copy(content[int(alsoAt)%len(content):], alsoPatch)
		see := func(e Entry) {
			if len(e.Message) > MaxField {
				t.Errorf("got %d bytes", len(e.Message))
			}
		}
		_ = Scan(bytes.NewReader(content), nil, func(e *Entry) { see(*e) }) // Any error will do, where a panic or a hang will not.
		if err := os.WriteFile(root+"/run/log/journal/id/system.journal", content, 0o600); err != nil {
			t.Fatal(err)
		}
		follower := Follow(Options{HostRoot: root, Boot: ID(original[56:]), Matches: []Match{{"_SYSTEMD_UNIT", []string{"talker.service"}}}})
		defer follower.Close()
		_ = follower.Poll(t.Context(), see)
	})
}
