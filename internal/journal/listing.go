package journal

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// MaxArchives is how many archives a Follower reads at once. It passes over the
// oldest of any more. journald keeps 100 files, unless it is told otherwise.
const MaxArchives = 256

// A folderState is a folder as it was listed. Its info is nil if the folder is not there.
type folderState struct {
	path string
	info fs.FileInfo
}

func (s folderState) unchanged() bool {
	now, err := os.Stat(s.path)
	if s.info == nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return err == nil && os.SameFile(s.info, now) && s.info.ModTime().Equal(now.ModTime()) && s.info.Mode() == now.Mode()
}

// mayChangeUnseen reports whether a change after a time could get the stamp that the folder already has.
// Stamps move with the kernel's tick, and on some old filesystems by whole seconds.
func (s folderState) mayChangeUnseen(after time.Time) bool {
	if s.info == nil {
		return false
	}
	stamp, step := s.info.ModTime(), 50*time.Millisecond
	if stamp.Nanosecond() == 0 {
		step = 2 * time.Second
	}
	return stamp.After(after.Add(-step)) && time.Until(stamp) < step
}

// listIfChanged lists the folders only if one has changed, since a node can have thousands of archives.
func (f *Follower) listIfChanged() error {
	if f.listing != nil && !slices.ContainsFunc(f.listing, func(s folderState) bool { return !s.unchanged() }) {
		return nil
	}
	began := time.Now()
	// A rotation during the listing could hide the file that came between.
	opened, problem := f.list()
	for tries := 0; opened && tries < 3; tries++ {
		opened, problem = f.list()
	}
	fresh := func(s folderState) bool { return s.mayChangeUnseen(began) }
	if opened || problem != nil || f.headerless || slices.ContainsFunc(f.listing, fresh) {
		f.listing = nil
	}
	return problem
}

// list opens the files that are new, and marks those that are still there.
func (f *Follower) list() (opened bool, problem error) {
	for _, t := range f.tails {
		t.listed = false
	}
	known, knownIDs := f.done, f.doneIDs
	f.done, f.doneIDs, f.folders = map[string]ID{}, map[ID]bool{}, nil
	f.listing, f.headerless = nil, false
	crowded := 2 * MaxArchives
	for root, top := range f.roots {
		for _, path := range f.journalFiles(top, &problem) {
			// An archive keeps its name for good, but an active file's name passes to its successor.
			id, isDone := known[path]
			if !isDone || !namedAsArchive(path) {
				t, err := f.open(path, root)
				if t == nil {
					problem = errors.Join(problem, err)
					continue
				}
				if id = t.header.id; !knownIDs[id] {
					opened = f.adopt(t) || opened
					if len(f.tails) >= crowded {
						f.dropOldestArchives()
						crowded = len(f.tails) + MaxArchives
					}
					continue
				}
				_ = t.handle.Close()
			}
			f.done[path], f.doneIDs[id] = id, true
		}
	}
	f.dropOldestArchives()
	// A file that was renamed under the listing may be in the next one.
	for id := range knownIDs {
		if len(knownIDs) < 2*len(f.doneIDs)+1024 {
			f.doneIDs[id] = true
		}
	}
	return opened, problem
}

func (f *Follower) dropOldestArchives() {
	if len(f.tails) <= MaxArchives {
		return
	}
	// Nothing is lost with a file of another boot, so those go first.
	lastEntry := func(t *tail) time.Duration {
		if t.header.lastBoot != f.options.Boot {
			return -1
		}
		return t.header.lastMonotonic
	}
	archives := slices.DeleteFunc(slices.Clone(f.tails), func(t *tail) bool { return !t.archived() })
	slices.SortStableFunc(archives, func(a, b *tail) int { return cmp.Compare(lastEntry(b), lastEntry(a)) })
	for _, t := range archives[min(len(archives), MaxArchives):] {
		// The first poll reads only so much of the past in any case.
		if f.polled && lastEntry(t) >= f.options.Since {
			f.Unreadable++
		}
		f.done[t.handle.Name()], f.doneIDs[t.header.id] = t.header.id, true
		_ = t.handle.Close()
		t.handle = nil
	}
	f.tails = slices.DeleteFunc(f.tails, func(t *tail) bool { return t.handle == nil })
}

func (f *Follower) journalFiles(top string, problem *error) (paths []string) {
	readDir := func(dir string) []os.DirEntry {
		info, _ := os.Stat(dir) // ReadDir gives the error too.
		f.listing = append(f.listing, folderState{dir, info})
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
	t := &tail{file: newFile(handle, &f.cache, &f.codecs), handle: handle, root: root, listed: true}
	if _ = t.readHeader(); t.header.id == (ID{}) {
		f.headerless = f.headerless || !namedAsArchive(path)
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
			old.handle, old.r = t.handle, t.handle // The new handle has the file's new name.
			return false
		}
	}
	for _, match := range f.options.Matches {
		t.watches = append(t.watches, fieldWatch{Match: match})
	}
	f.tails = append(f.tails, t)
	return true
}
