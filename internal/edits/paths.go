package edits

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// A need says what it means that a file is absent.
type need int

const (
	// required files were there at the start, or the service would not run.
	required need = iota
	// optional ones may have been, if their folder has changed since.
	optional
	// ifPresent leaves an absent file to the caller.
	ifPresent
)

// mostFiles bounds a search, and so ends a loop of folders or imports.
const mostFiles = 1000

// load asks at once about the paths that are not yet known, and about every folder above them.
func (s *search) load(paths ...string) error {
	var unknown []string
	for _, file := range paths {
		for file = path.Clean(file); path.IsAbs(file); file = path.Dir(file) {
			if _, known := s.known[file]; known || slices.Contains(unknown, file) {
				break
			}
			unknown = append(unknown, file)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	if len(s.known)+len(unknown) > mostFiles {
		return fmt.Errorf("its config takes more than %d files", mostFiles)
	}
	found, err := s.files.Lstat(unknown...)
	for _, file := range unknown {
		s.known[file] = nil
		if info, exists := found[file]; exists {
			s.known[file] = &info
		}
	}
	return err
}

// resolve follows a path as the kernel does, and fails with an edit if a link or a folder
// on the way was replaced. If the path leads nowhere, it returns the last folder that exists.
func (s *search) resolve(file string) (resolved string, exists bool, _ error) {
	const mostLinks = 40
	if !path.IsAbs(file) {
		return "", false, fmt.Errorf("%q is not an absolute path", file)
	}
	resolved, rest := "/", strings.Split(file, "/")
	for links := 0; len(rest) > 0; {
		if err := s.load(path.Join(resolved, rest[0]), path.Join(resolved, path.Join(rest...))); err != nil {
			return "", false, err
		}
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		switch info := s.known[next]; {
		case info == nil:
			return resolved, false, nil
		case info.Type == fs.ModeSymlink:
			if links++; links > mostLinks {
				return "", false, fmt.Errorf("%s leads through too many links", file)
			}
			if err := s.changed(next, next, "has changed"); err != nil {
				return "", false, err
			}
			target, err := s.files.ReadLink(next)
			if err != nil {
				return "", false, err
			}
			if rest = append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
				resolved = "/"
			}
			continue
		case info.Type == fs.ModeDir && s.renamed(next):
			if err := s.changed(next, next, "was replaced"); err != nil {
				return "", false, err
			}
		}
		resolved = next
	}
	return resolved, true, nil
}

// renamed tells a folder that was moved into place from one that is merely written in, as the
// kubelet's is all the time. A write sets both of its times. A move sets its ctime and its parent's mtime.
func (s *search) renamed(folder string) bool {
	info, parent := s.known[folder], s.known[path.Dir(folder)]
	return !info.Changed.Equal(info.Modified) && s.service.Run.mayInclude(parent.Modified)
}

// changed judges a resolved path, and tells of it by its name.
func (s *search) changed(resolved, name, what string) error {
	info, parent := s.known[resolved], s.known[path.Dir(resolved)]
	if inReadOnlyStore(*info) && !s.service.Run.mayInclude(parent.Modified) {
		return nil
	}
	return s.service.Run.judge(name, info.Changed, what)
}

// inReadOnlyStore recognises a file of OSTree's or Nix's. These share files by hard links and date
// them 1970, so that adding or removing another version of the system sets the ctime of each.
func inReadOnlyStore(info systemd.FileInfo) bool {
	return info.Type != fs.ModeDir && info.Links > 1 && info.Modified.Unix() <= 1
}

// file checks one file, or the list of what is in one folder.
func (s *search) file(file string, need need) error {
	_, _, err := s.find(file, need)
	return err
}

// find is file for a caller that goes on to read it. The info is nil if it is absent.
func (s *search) find(file string, need need) (resolved string, _ *systemd.FileInfo, _ error) {
	resolved, exists, err := s.resolve(file)
	switch {
	case err != nil:
		return "", nil, err
	case exists && s.known[resolved].Type == fs.ModeDir:
		return resolved, s.known[resolved], s.changed(resolved, file, "has gained or lost a file")
	case exists:
		return resolved, s.known[resolved], s.changed(resolved, file, "has changed")
	case need == required:
		return "", nil, &edit{file + " has gone"}
	case need == optional && s.service.Run.mayInclude(s.known[resolved].Changed):
		return "", nil, fmt.Errorf("%s is absent and may have been removed, since %s has changed", file, resolved)
	}
	return resolved, nil, nil
}

// list checks a folder, and returns the paths in it.
func (s *search) list(folder string, need need) (files []string, _ error) {
	resolved, info, err := s.find(folder, need)
	if err != nil || info == nil || info.Type != fs.ModeDir {
		return nil, err
	}
	names, err := s.files.ReadDir(resolved)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		files = append(files, path.Join(folder, name))
	}
	return files, s.load(files...)
}

// tree checks a folder of drop-ins: the files with that suffix, at any depth.
func (s *search) tree(folder, suffix string, need need) error {
	files, err := s.list(folder, need)
	for _, file := range files {
		if err != nil {
			break
		}
		if info := s.known[file]; strings.HasSuffix(file, suffix) || info == nil || info.Type == fs.ModeDir {
			err = s.tree(file, suffix, required)
		}
	}
	return err
}

func isPattern(file string) bool { return strings.ContainsAny(file, "*?[") }

// glob checks the folders that a shell pattern searches, and returns what it matches.
func (s *search) glob(pattern string) (matches []string, err error) {
	folders := []string{path.Dir(pattern)}
	if isPattern(folders[0]) {
		if folders, err = s.glob(folders[0]); err != nil {
			return nil, err
		}
	}
	for _, folder := range folders {
		files, err := s.list(folder, optional)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if matched, _ := path.Match(path.Base(pattern), path.Base(file)); matched {
				matches = append(matches, file)
			}
		}
	}
	return matches, nil
}
