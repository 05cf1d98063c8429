// Package edits finds what a restart of the kubelet or the runtime would apply:
// a change to its unit, programs, environment or config since it started.
//
// It keeps no state, so a new agent and 'nodeagent check' see what an old agent
// does. It goes by each file's ctime, which a rename sets and no tool can set back.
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

// An edit ends the search. Any other error means that the search could not tell.
type edit struct{ what string }

func (e *edit) Error() string { return e.what }

// Find describes the first edit that it finds, or returns "" if there is none.
// Neither its result nor its error holds a file's content, other than paths.
func Find(files *systemd.Files, s Service) (string, error) {
	err := (&search{files: files, service: s, known: map[string]*systemd.FileInfo{}}).all()
	if found, ok := errors.AsType[*edit](err); ok {
		return found.what, nil
	}
	return "", err
}

type search struct {
	files   *systemd.Files
	service Service
	// known holds each path that was asked about, with nil for one that does not exist.
	known map[string]*systemd.FileInfo
}

func (s *search) all() error {
	if s.service.Stale {
		return &edit{s.service.Name + " has changed"}
	}
	if err := s.load(slices.Concat(s.service.Files, s.dropInFolders())...); err != nil {
		return err
	}
	if err := s.unit(); err != nil {
		return err
	}
	daemon, err := s.daemon()
	if err != nil {
		return err
	}
	for _, check := range []func(process) error{s.config, s.programs, s.environment} {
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

// unit covers what a daemon-reload hides: after one, systemd no longer calls the unit stale.
func (s *search) unit() error {
	for _, file := range s.service.UnitFiles {
		// 'systemctl set-property' takes effect at once, and each reload writes the generators' files again.
		if strings.Contains(file, "/systemd/system.control/") || strings.HasPrefix(file, "/run/systemd/generator") {
			continue
		}
		if err := s.file(file, required); err != nil {
			return err
		}
	}
	for _, folder := range s.dropInFolders() {
		if err := s.file(folder, ifPresent); err != nil {
			return err
		}
	}
	return nil
}

// programs checks the daemon's binary, and what its unit runs to start it. The system's
// own tools are left out, since packages upgrade them and they hold no settings.
func (s *search) programs(daemon process) error {
	programs := []string{scriptOrProgram(s.service.Command)}
	if s.distribution() == nil { // Such a program is its unit's command, and may rewrite its own command line.
		programs = append(programs, daemon.args[0])
	}
	needed := len(programs)
	for _, command := range s.service.Preparations {
		program := scriptOrProgram(command)
		if !slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}, path.Dir(program)) {
			programs = append(programs, program)
		}
	}
	for i, program := range programs {
		need := required
		if i >= needed {
			need = ifPresent // A unit may allow these to fail.
		}
		if !path.IsAbs(program) {
			continue
		}
		if err := s.file(program, need); err != nil {
			return err
		}
	}
	return nil
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "env"}, path.Base(program))
}

// scriptOrProgram returns the file that a command runs. It is empty for a script that is in the command.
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
