// Package edits finds what a restart of the kubelet or the runtime would apply:
// a change to its unit, programs, environment or config since it started.
//
// The package keeps no state, so a restarted agent and 'nodeagent check' give the same answer as a long-running
// agent. It compares each file's ctime with the service's start, because a rename also sets the ctime and no
// tool can backdate it.
package edits

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// A Service is a running unit, as systemd describes it.
type Service struct {
	Name string
	systemd.Definition
	Processes []systemd.Process
	Run       Run
}

// An editError describes an edit that was found. It is an error so that it ends the search. Any other error
// means that the search could not tell whether there is an edit.
type editError struct{ what string }

func (e *editError) Error() string { return e.what }

// Find describes the first edit that it finds, or returns "" if there is none. Its result and its error may
// name paths, but never include other content of a file, which could be secret.
func Find(files *systemd.Files, s Service) (string, error) {
	err := (&search{files: files, service: s, known: map[string]*systemd.FileInfo{}}).checkAll()
	if found, ok := errors.AsType[*editError](err); ok {
		return found.what, nil
	}
	return "", err
}

type search struct {
	files   *systemd.Files
	service Service
	// known caches the result of Lstat for each path, with nil for a path that does not exist.
	known map[string]*systemd.FileInfo
}

func (s *search) checkAll() error {
	if s.service.Stale {
		return &editError{s.service.Name + " has changed"}
	}
	if err := s.lstat(slices.Concat(s.service.Files, s.dropInFolders())...); err != nil {
		return err
	}
	if err := s.checkUnitFiles(); err != nil {
		return err
	}
	daemon, err := s.findDaemon()
	if err != nil {
		return err
	}
	for _, check := range []func(process) error{s.checkConfig, s.checkPrograms, s.checkEnvironment} {
		if err := check(daemon); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) dropInFolders() (folders []string) {
	for _, root := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"} {
		folders = append(folders, root+"/systemd/system/"+s.service.Name+".d", root+"/systemd/system/service.d")
	}
	return folders
}

// checkUnitFiles finds edits that were followed by a daemon-reload, after which systemd no longer reports the
// unit as stale.
func (s *search) checkUnitFiles() error {
	for _, file := range s.service.UnitFiles {
		// These are not pending edits: 'systemctl set-property' takes effect at once, and every reload rewrites the
		// generators' files.
		if strings.Contains(file, "/systemd/system.control/") || strings.HasPrefix(file, "/run/systemd/generator") {
			continue
		}
		if err := s.checkFile(file, required); err != nil {
			return err
		}
	}
	for _, folder := range s.dropInFolders() {
		if err := s.checkFile(folder, ifPresent); err != nil {
			return err
		}
	}
	return nil
}

// checkPrograms checks the daemon's binary, and the programs that its unit runs to start it. It skips
// ExecStartPre commands from the system's bin folders, because packages upgrade them and they hold no settings.
func (s *search) checkPrograms(daemon process) error {
	programs := []string{scriptOrProgram(s.service.Command)}
	// A distribution's daemon is the unit's command itself, and may have rewritten its own command line.
	if s.distribution() == nil {
		programs = append(programs, daemon.args[0])
	}
	requiredCount := len(programs)
	for _, command := range s.service.Preparations {
		program := scriptOrProgram(command)
		if !slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}, path.Dir(program)) {
			programs = append(programs, program)
		}
	}
	for i, program := range programs {
		need := required
		if i >= requiredCount {
			need = ifPresent // A unit may allow an ExecStartPre command to fail.
		}
		if !path.IsAbs(program) {
			continue
		}
		if err := s.checkFile(program, need); err != nil {
			return err
		}
	}
	return nil
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "env"}, path.Base(program))
}

// scriptOrProgram returns the file that a command runs, skipping a shell or env in front of it. It returns ""
// for an inline script, as in "sh -c".
func scriptOrProgram(command []string) string {
	for _, word := range command {
		if word == "-c" {
			break
		}
		if !isShell(word) && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			return word
		}
	}
	return ""
}
