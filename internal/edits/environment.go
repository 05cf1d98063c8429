package edits

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// checkEnvironment checks the environment files. It also tries to detect that one of them, or a folder of
// drop-ins, was removed.
//
// A removal changes only the ctime of the parent folder, and a folder such as /etc/default changes for many
// reasons. So if a parent has changed, the daemon's variables and command are compared with what its unit would
// give it now.
func (s *search) checkEnvironment(daemon process) error {
	var present []string
	folders := []string{"/etc/systemd/system", "/run/systemd/system"}
	for _, setting := range s.service.EnvironmentFiles {
		files, need := []string{setting.Path}, required
		if setting.Optional {
			need = ifPresent
		}
		if isPattern(setting.Path) {
			var err error
			if files, err = s.glob(setting.Path); err != nil {
				return err
			}
		}
		for _, file := range files {
			switch resolved, info, err := s.checkAndResolve(file, need); {
			case err != nil:
				return err
			case info == nil:
				folders = append([]string{resolved}, folders...)
			default:
				present = append(present, resolved)
			}
		}
	}
	folders = slices.DeleteFunc(folders, func(folder string) bool {
		return s.known[folder] == nil || !s.service.Run.mayInclude(s.known[folder].Changed)
	})
	if len(folders) == 0 {
		return nil
	}
	matches, err := s.matchesUnit(daemon, present)
	if err == nil && !matches {
		const message = "it runs with variables or flags that its unit does not give it now, so a file may have been removed from %s"
		return fmt.Errorf(message, strings.Join(slices.Compact(folders), " or "))
	}
	return err
}

// setBySystemd matches variables that depend on a unit's other settings, or that a shell sets. See systemd.exec(5).
var setBySystemd = regexp.MustCompile(`^(NOTIFY_SOCKET|JOURNAL_STREAM|PIDFILE|FDSTORE|TERM|(WATCHDOG|LISTEN|MEMORY_PRESSURE)_\w+|\w+_DIRECTORY|` +
	`HOME|USER|LOGNAME|SHELL|PWD|OLDPWD|SHLVL|_)$`)

// matchesUnit reports whether the unit, as it is now, would give the daemon the command and the variables that
// it runs with.
func (s *search) matchesUnit(daemon process, environmentFiles []string) (bool, error) {
	command := s.service.Command
	if len(command) > 0 && command[0] == daemon.args[0] && !sameCommand(command, daemon) {
		return false, nil
	}
	// systemd gives some variables to every service. The service that reads the host's files has them too, so its
	// own environment lists them.
	common, err := s.environmentOf("self")
	if err != nil {
		return false, err
	}
	wrapper, err := s.wrapperText()
	if err != nil {
		return false, err
	}
	assignments := slices.Clone(s.service.Environment)
	for _, file := range environmentFiles {
		content, err := s.files.ReadFile(file)
		if err != nil {
			return false, err
		}
		assignments = append(assignments, assignmentsIn(content)...)
	}
	defined := variables(assignments)
	for name, value := range daemon.environment {
		want, isDefined := defined[name]
		_, isCommon := common[name]
		switch {
		case strings.Contains(wrapper, name+"="), isDefined && stripQuoting(want) == stripQuoting(value):
		case isDefined, !isCommon && !setBySystemd.MatchString(name):
			return false, nil
		}
	}
	return true, nil
}

// wrapperText returns the unit's command, followed by the text of the script that it runs, if any.
func (s *search) wrapperText() (string, error) {
	const maxScriptSize = 64 << 10
	command, program := strings.Join(s.service.Command, " "), scriptOrProgram(s.service.Command)
	if !strings.HasPrefix(program, "/") {
		return command, nil
	}
	resolved, info, err := s.checkAndResolve(program, ifPresent)
	if err != nil || info == nil || info.Size > maxScriptSize {
		return command, err
	}
	script, err := s.files.ReadFile(resolved)
	return command + "\n" + script, err
}

var assignment = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*(=(?:"(?:[^"\\]|\\[\s\S])*"|'[^']*'|\\\n|.)*)`)

// assignmentsIn reads an environment file. The values keep their quotes.
func assignmentsIn(content string) (assignments []string) {
	for _, match := range assignment.FindAllStringSubmatch(content, -1) {
		assignments = append(assignments, match[1]+match[2])
	}
	return assignments
}

var reference = regexp.MustCompile(`\$\$|\$\{\w+\}|^\$\w+$`)

// sameCommand reports whether ExecStart, with its variables expanded as systemd.service(5) describes, is the
// daemon's command line.
func sameCommand(command []string, daemon process) bool {
	var expanded strings.Builder
	for _, word := range command {
		expanded.WriteString(reference.ReplaceAllStringFunc(word, func(name string) string {
			if name == "$$" {
				return "$"
			}
			return daemon.environment[strings.Trim(name, "${}")]
		}))
	}
	return stripQuoting(expanded.String()) == stripQuoting(strings.Join(daemon.args, ""))
}

// stripQuoting removes quotes, backslashes and white space, so that values can be compared without implementing
// systemd's quoting rules.
func stripQuoting(value string) string {
	return strings.NewReplacer(`"`, "", `'`, "", `\`, "", " ", "", "\t", "", "\r", "", "\n", "").Replace(value)
}
