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

// maxAnswer is the most that files.sh reads of a file.
const maxAnswer = 4 << 20

// Files are the host's files, as a service of the host's sees them. Paths are
// absolute. No error holds any of a file's content.
type Files struct {
	questions io.Writer
	answers   *bufio.Reader
	mark      string
	// broken is set once an answer was not read to its end.
	broken error
}

// A FileInfo describes a file, or a symbolic link itself.
type FileInfo struct {
	// Type is fs.ModeDir, fs.ModeSymlink, fs.ModeIrregular, or zero for a plain file.
	Type  fs.FileMode
	Links int
	Size  int64
	// Modified is the mtime, which a copy can keep. Changed is the ctime, which only the kernel sets.
	Modified, Changed time.Time
}

// Lstat describes those of the paths that exist.
func (f *Files) Lstat(paths ...string) (map[string]FileInfo, error) {
	answer, _, err := f.ask("stat", paths...)
	if err != nil {
		return nil, err
	}
	found, answered := map[string]FileInfo{}, 0
	for line := range strings.Lines(answer) {
		line = strings.TrimSuffix(line, "\n")
		absent := strings.Contains(line, "No such file or directory") || strings.Contains(line, "Not a directory")
		if path, info, ok := parseStat(line); ok {
			found[path] = info
		} else if !absent {
			return nil, fmt.Errorf("stat on the host said %q", line)
		}
		answered++
	}
	if answered != len(paths) {
		return nil, fmt.Errorf("stat on the host described %d of %d files", answered, len(paths))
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
	target, err := f.askOne("link", path)
	return strings.TrimSuffix(target, "\n"), err
}

// ReadDir returns the names in a folder.
func (f *Files) ReadDir(path string) ([]string, error) {
	names, err := f.askOne("list", path)
	return strings.FieldsFunc(names, func(r rune) bool { return r == '\n' }), err
}

// ReadFile returns the content of a file of under 4 MiB.
func (f *Files) ReadFile(path string) (string, error) { return f.askOne("read", path) }

func (f *Files) askOne(verb, path string) (string, error) {
	answer, succeeded, err := f.ask(verb, path)
	if err == nil && !succeeded {
		return "", fmt.Errorf("cannot read %s", path)
	}
	return answer, err
}

func (f *Files) ask(verb string, paths ...string) (answer string, succeeded bool, _ error) {
	unfit := func(path string) bool { return !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "\n\x00") }
	if at := slices.IndexFunc(paths, unfit); at >= 0 {
		return "", false, fmt.Errorf("%q is not an absolute path on one line", paths[at])
	}
	if f.broken == nil {
		_, f.broken = fmt.Fprintf(f.questions, "%s\n%s\n\n", verb, strings.Join(paths, "\n"))
	}
	var read []byte
	for end := []byte(f.mark + " "); f.broken == nil; {
		line, err := f.answers.ReadSlice('\n')
		if status, last := bytes.CutPrefix(line, end); last && err == nil {
			return strings.TrimSuffix(string(read), "\n"), string(status) == "0\n", nil
		}
		if read = append(read, line...); len(read) > maxAnswer {
			f.broken = fmt.Errorf("%s is too large", paths[0])
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			f.broken = err
		}
	}
	switch {
	case errors.Is(f.broken, os.ErrDeadlineExceeded):
		return "", false, fmt.Errorf("the unit that reads the host's files gave %w", ErrTimeout)
	case errors.Is(f.broken, io.EOF), errors.Is(f.broken, syscall.EPIPE):
		return "", false, errors.New("the unit that reads the host's files ended early, as on a host with no /bin/sh")
	}
	return "", false, f.broken
}
