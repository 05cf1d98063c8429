package bundle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A walker finds the files under a path. It follows links, and visits nothing twice.
type walker struct {
	visit func(context.Context, File, fs.FileInfo)
	skip  func(name, why string)
	lose  func(name string, err error)

	// visited holds real paths, and top that of the path being walked.
	visited map[string]bool
	top     string
	// repeated means that the last walk met something that was already read.
	repeated bool
}

func (w *walker) walk(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w: name a log, a folder, an archive, or - for standard input", path, errors.Unwrap(err))
	}
	w.top, w.repeated = realPath(path), false
	f := File{Name: path}
	if info.IsDir() {
		f.Member = filepath.Base(w.top)
	}
	w.enter(ctx, f, w.top, info)
	return nil
}

// realPath resolves links. A pipe such as /dev/fd/63 has no real path, and is returned as it is.
func realPath(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		path = whole
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func (w *walker) enter(ctx context.Context, f File, resolved string, info fs.FileInfo) {
	if w.visited[resolved] {
		w.skip(f.Name, readAlready)
		w.repeated = true
		return
	}
	w.visited[resolved] = true
	if !info.IsDir() {
		f.Changed = info.ModTime()
		w.visit(ctx, f, info)
		return
	}
	entries, err := os.ReadDir(f.Name)
	if err != nil {
		w.lose(f.Name, errors.Unwrap(err))
	}
	for _, entry := range entries {
		if ctx.Err() == nil {
			child := File{Name: filepath.Join(f.Name, entry.Name()), Member: f.Member + "/" + entry.Name()}
			w.consider(ctx, child, filepath.Join(resolved, entry.Name()), entry)
		}
	}
}

func (w *walker) consider(ctx context.Context, f File, resolved string, entry fs.DirEntry) {
	isLink := entry.Type()&fs.ModeSymlink != 0
	info, err := os.Stat(f.Name)
	member := "/" + f.Member
	if err == nil && info.IsDir() {
		member += "/"
	}
	why := whySkipped(member)
	if isLink && why == "" {
		resolved = realPath(f.Name)
	}
	separator := string(filepath.Separator)
	switch {
	case why != "":
		w.skip(f.Name, why)
	case err != nil && isLink && !namedAsLog(f.Member):
		w.skip(f.Name, errDanglingLink.Error())
	case err != nil && isLink:
		w.lose(f.Name, errDanglingLink)
	case err != nil:
		w.lose(f.Name, errors.Unwrap(err))
	case !info.IsDir() && !info.Mode().IsRegular():
		w.skip(f.Name, notAFile)
	case isLink && strings.HasPrefix(w.top, strings.TrimSuffix(resolved, separator)+separator):
		w.skip(f.Name, "a link to a folder above the one that was named")
	default:
		w.enter(ctx, f, resolved, info)
	}
}

var errDanglingLink = errors.New("a link to something that is not there")
