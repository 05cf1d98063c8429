package edits

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// A presence says how to treat a file that is absent.
type presence int

const (
	// A required file existed when the service started, or it would not be running. Its absence is an edit.
	required presence = iota
	// An optional file may never have existed. If its folder has changed since the service was ready, the search cannot tell.
	optional
	// An ifPresent file is checked only if it exists.
	ifPresent
)

// maxFiles limits the size of a search, which also ends any loop of folders or imports.
const maxFiles = 1000

// lstat adds the paths and all their ancestors to s.known, in one request.
func (s *search) lstat(paths ...string) error {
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
	if len(s.known)+len(unknown) > maxFiles {
		return fmt.Errorf("its config has more than %d files", maxFiles)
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

// resolve follows a path as the kernel does. It returns an editError if a link or a folder on the way was
// replaced. If the path does not exist, it returns the last folder that does.
func (s *search) resolve(file string) (resolved string, exists bool, _ error) {
	const maxLinks = 40
	if !path.IsAbs(file) {
		return "", false, fmt.Errorf("%q is not an absolute path", file)
	}
	resolved, rest := "/", strings.Split(file, "/")
	for links := 0; len(rest) > 0; {
		if err := s.lstat(path.Join(resolved, rest[0]), path.Join(resolved, path.Join(rest...))); err != nil {
			return "", false, err
		}
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		switch info := s.known[next]; {
		case info == nil:
			return resolved, false, nil
		case info.Type == fs.ModeSymlink:
			if links++; links > maxLinks {
				return "", false, fmt.Errorf("%s leads through too many links", file)
			}
			if err := s.checkCtime(next, next, "has changed"); err != nil {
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
			if err := s.checkCtime(next, next, "was replaced"); err != nil {
				return "", false, err
			}
		}
		resolved = next
	}
	return resolved, true, nil
}

// renamed reports whether a folder may have been moved into place, and not just written to, as the kubelet's is
// all the time. A write sets the folder's mtime and ctime together. A move sets only its ctime, and its
// parent's mtime.
func (s *search) renamed(folder string) bool {
	info, parent := s.known[folder], s.known[path.Dir(folder)]
	return !info.Changed.Equal(info.Modified) && s.service.Run.mayInclude(parent.Modified)
}

// checkCtime checks whether a resolved path changed after the start. name and what make up the message.
func (s *search) checkCtime(resolved, name, what string) error {
	info, parent := s.known[resolved], s.known[path.Dir(resolved)]
	if inReadOnlyStore(*info) && !s.service.Run.mayInclude(parent.Modified) {
		return nil
	}
	return s.service.Run.checkTime(name, info.Changed, what)
}

// inReadOnlyStore reports whether a file belongs to OSTree or Nix. They set the mtime to 1970 and share files
// by hard links, so adding or removing another version of the system changes a file's ctime but not its
// content.
func inReadOnlyStore(info systemd.FileInfo) bool {
	return info.Type != fs.ModeDir && info.Links > 1 && info.Modified.Unix() <= 1
}

// checkFile checks whether a file has changed, or whether a folder has gained or lost a file.
func (s *search) checkFile(file string, need presence) error {
	_, _, err := s.checkAndResolve(file, need)
	return err
}

// checkAndResolve is like checkFile, but also returns the resolved path and its info, which is nil if the file
// is absent.
func (s *search) checkAndResolve(file string, need presence) (resolved string, _ *systemd.FileInfo, _ error) {
	resolved, exists, err := s.resolve(file)
	switch {
	case err != nil:
		return "", nil, err
	case exists && s.known[resolved].Type == fs.ModeDir:
		return resolved, s.known[resolved], s.checkCtime(resolved, file, "has gained or lost a file")
	case exists:
		return resolved, s.known[resolved], s.checkCtime(resolved, file, "has changed")
	case need == required:
		return "", nil, &editError{file + " has gone"}
	case need == optional && s.changedSinceReady(resolved):
		return "", nil, fmt.Errorf("%s is absent and may have been removed, since %s has changed", file, resolved)
	}
	return resolved, nil, nil
}

// changedSinceReady leaves out what a daemon writes beside its config as it starts. On a node's first boot CRI-O makes
// two folders in /etc/crio, which would otherwise look like the removal of a crio.conf that was never there.
func (s *search) changedSinceReady(folder string) bool {
	changed, run := s.known[folder].Changed, s.service.Run
	whileStarting := run.SetBack() < time.Second && !changed.After(run.Started.Add(s.service.StartTook))
	return run.mayInclude(changed) && !whileStarting
}

// list checks a folder, and returns the paths in it.
func (s *search) list(folder string, need presence) (files []string, _ error) {
	resolved, info, err := s.checkAndResolve(folder, need)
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
	return files, s.lstat(files...)
}

// checkTree checks a folder of drop-ins: the files with the suffix, at any depth.
func (s *search) checkTree(folder, suffix string, need presence) error {
	files, err := s.list(folder, need)
	for _, file := range files {
		if err != nil {
			break
		}
		if info := s.known[file]; strings.HasSuffix(file, suffix) || info == nil || info.Type == fs.ModeDir {
			err = s.checkTree(file, suffix, required)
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
