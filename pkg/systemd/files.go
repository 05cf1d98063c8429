package systemd

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// maxReply is the most bytes that files.sh reads from a file.
const maxReply = 4 << 20

// Files reads the host's files through the service that Inspect starts. Paths must be absolute. Errors never
// include a file's content.
type Files struct {
	requests io.Writer
	replies  *bufio.Reader
	// endMarker starts the line that ends each reply. It is random, so that no file contains it.
	endMarker string
	// broken is set once a reply could not be read to its end. Every later request then fails with it.
	broken error
}

// A FileInfo describes a file, or a symbolic link itself.
type FileInfo struct {
	// Type is fs.ModeDir, fs.ModeSymlink, fs.ModeIrregular, or zero for a plain file.
	Type  fs.FileMode
	Links int
	Size  int64
	// Modified is the mtime, which a copy can preserve. Changed is the ctime, which only the kernel sets.
	Modified, Changed time.Time
}

// Lstat describes each path without following symbolic links. Paths that do not exist are left out.
func (f *Files) Lstat(paths ...string) (map[string]FileInfo, error) {
	reply, _, err := f.request("stat", paths...)
	if err != nil {
		return nil, err
	}
	found, described := map[string]FileInfo{}, 0
	for line := range strings.Lines(reply) {
		line = strings.TrimSuffix(line, "\n")
		absent := strings.Contains(line, "No such file or directory") || strings.Contains(line, "Not a directory")
		if path, info, ok := parseStat(line); ok {
			found[path] = info
		} else if !absent {
			return nil, fmt.Errorf("stat on the host said %q", line)
		}
		described++
	}
	if described != len(paths) {
		return nil, fmt.Errorf("stat on the host described %d of %d files", described, len(paths))
	}
	return found, nil
}

func parseStat(line string) (path string, _ FileInfo, ok bool) {
	const layout = "2006-01-02 15:04:05.999999999 -0700"
	fields := strings.SplitN(line, "|", 6)
	if len(fields) != 6 {
		return "", FileInfo{}, false
	}
	mode, modeErr := strconv.ParseUint(fields[0], 16, 32)
	links, linksErr := strconv.Atoi(fields[1])
	size, sizeErr := strconv.ParseInt(fields[2], 10, 64)
	modified, modifiedErr := time.Parse(layout, fields[3])
	changed, changedErr := time.Parse(layout, fields[4])
	// The top four bits are S_IFMT: see inode(7).
	kind, known := map[uint64]fs.FileMode{0x4: fs.ModeDir, 0x8: 0, 0xa: fs.ModeSymlink}[mode>>12]
	if !known {
		kind = fs.ModeIrregular
	}
	return fields[5], FileInfo{kind, links, size, modified, changed}, errors.Join(modeErr, linksErr, sizeErr, modifiedErr, changedErr) == nil
}

// ReadLink returns the target of a symbolic link.
func (f *Files) ReadLink(path string) (string, error) {
	target, err := f.requestOne("link", path)
	return strings.TrimSuffix(target, "\n"), err
}

// ReadDir returns the names in a folder.
func (f *Files) ReadDir(path string) ([]string, error) {
	names, err := f.requestOne("list", path)
	return strings.FieldsFunc(names, func(r rune) bool { return r == '\n' }), err
}

// ReadFile returns the content of a file of under 4 MiB.
func (f *Files) ReadFile(path string) (string, error) { return f.requestOne("read", path) }

func (f *Files) requestOne(verb, path string) (string, error) {
	reply, succeeded, err := f.request(verb, path)
	if err == nil && !succeeded {
		return "", fmt.Errorf("cannot read %s", path)
	}
	return reply, err
}

func (f *Files) request(verb string, paths ...string) (reply string, succeeded bool, _ error) {
	invalid := func(path string) bool { return !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "\n\x00") }
	if at := slices.IndexFunc(paths, invalid); at >= 0 {
		return "", false, fmt.Errorf("%q is not an absolute path on one line", paths[at])
	}
	if f.broken == nil {
		_, f.broken = fmt.Fprintf(f.requests, "%s\n%s\n\n", verb, strings.Join(paths, "\n"))
	}
	var read []byte
	for end := []byte(f.endMarker + " "); f.broken == nil; {
		line, err := f.replies.ReadSlice('\n')
		if status, last := bytes.CutPrefix(line, end); last && err == nil {
			return strings.TrimSuffix(string(read), "\n"), string(status) == "0\n", nil
		}
		if read = append(read, line...); len(read) > maxReply {
			f.broken = fmt.Errorf("%s is too large", paths[0])
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			f.broken = err
		}
	}
	switch {
	case errors.Is(f.broken, os.ErrDeadlineExceeded):
		return "", false, fmt.Errorf("the unit that reads the host's files gave %w", ErrTimeout)
	case errors.Is(f.broken, io.EOF), errors.Is(f.broken, syscall.EPIPE):
		return "", false, errors.New("the unit that reads the host's files ended early: the host may have no /bin/sh")
	}
	return "", false, f.broken
}
