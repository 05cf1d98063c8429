package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// list opens the files that are new, and marks those that are still there.
func (f *Follower) list() (opened bool, problem error) {
	for _, t := range f.tails {
		t.listed = false
	}
	known, knownIDs := f.done, f.doneIDs
	f.done, f.doneIDs, f.folders = map[string]ID{}, map[ID]bool{}, nil
	for root, top := range f.roots {
		for _, path := range f.journalFiles(top, &problem) {
			// An archive's name is its own for good; others pass from file to file.
			id, isDone := known[path]
			if !isDone || !strings.Contains(filepath.Base(path), "@") {
				t, err := f.open(path, root)
				if t == nil {
					problem = errors.Join(problem, err)
					continue
				}
				if id = t.header.id; !knownIDs[id] {
					opened = f.adopt(t) || opened
					continue
				}
				_ = t.handle.Close()
			}
			f.done[path], f.doneIDs[id] = id, true
		}
	}
	// A file that was renamed under the listing may be in the next one.
	for id := range knownIDs {
		if len(knownIDs) < 2*len(f.doneIDs)+1024 {
			f.doneIDs[id] = true
		}
	}
	return opened, problem
}

func (f *Follower) journalFiles(top string, problem *error) (paths []string) {
	readDir := func(dir string) []os.DirEntry {
		entries, err := os.ReadDir(dir)
		if err == nil {
			f.folders = append(f.folders, dir)
		} else if !errors.Is(err, fs.ErrNotExist) {
			*problem = errors.Join(*problem, err)
		}
		return entries
	}
	for _, machine := range readDir(top) {
		if !machine.IsDir() {
			continue
		}
		for _, entry := range readDir(filepath.Join(top, machine.Name())) {
			if entry.Type().IsRegular() && strings.HasSuffix(strings.TrimSuffix(entry.Name(), "~"), ".journal") {
				paths = append(paths, filepath.Join(top, machine.Name(), entry.Name()))
			}
		}
	}
	return paths
}

// open returns neither a tail nor an error for a file that has just gone, or
// has no header yet.
func (f *Follower) open(path string, root int) (*tail, error) {
	handle, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	t := &tail{file: newFile(handle, &f.codecs), handle: handle, root: root, listed: true}
	if _ = t.readHeader(); t.header.id == (ID{}) {
		return nil, handle.Close()
	}
	return t, nil
}

// adopt starts to follow a file, unless that is done under this or another name.
func (f *Follower) adopt(t *tail) bool {
	for _, old := range f.tails {
		if old.header.id == t.header.id {
			old.listed = true
			_ = old.handle.Close()
			old.handle, old.r = t.handle, t.handle // For its new name.
			return false
		}
	}
	for _, match := range f.options.Matches {
		t.watches = append(t.watches, fieldWatch{Match: match})
	}
	f.tails = append(f.tails, t)
	return true
}
