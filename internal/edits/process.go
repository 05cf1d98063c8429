package edits

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A process is the daemon as it runs, after environment files and wrapper scripts have had their effect.
type process struct {
	args []string
	// environment may hold secrets, so none of it goes into a message.
	environment map[string]string
}

// findDaemon finds the process of the kubelet or the runtime. That is the unit's main process, unless a wrapper
// runs it as a child.
func (s *search) findDaemon() (process, error) {
	names := []string{"kubelet", "hyperkube"}
	if name := strings.TrimSuffix(s.service.Name, ".service"); name == "containerd" || name == "crio" {
		names = []string{name}
	}
	pid, identified := s.service.MainPID, s.distribution() != nil
	for _, other := range s.service.Processes {
		program, _, _ := strings.Cut(other.Command, " ")
		if slices.Contains(names, path.Base(program)) && (!identified || int(other.PID) == s.service.MainPID) {
			pid, identified = int(other.PID), true
		}
	}
	command, err := s.files.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil {
		return process{}, err
	}
	daemon := process{args: strings.Split(strings.TrimSuffix(command, "\x00"), "\x00")}
	// A process with an unexpected name may be the daemon itself, or a wrapper that starts the daemon with flags
	// that cannot be seen here.
	mayWrap := isShell(daemon.args[0]) || len(s.service.Processes) > 1 && flag(daemon.args, "", "config") == ""
	if command == "" || !identified && mayWrap {
		return process{}, fmt.Errorf("%s has no process named %s, so its flags are not known", s.service.Name, names[0])
	}
	daemon.environment, err = s.environmentOf(fmt.Sprint(pid))
	return daemon, err
}

func (s *search) environmentOf(pid string) (map[string]string, error) {
	content, err := s.files.ReadFile("/proc/" + pid + "/environ")
	return variables(strings.Split(content, "\x00")), err
}

func variables(assignments []string) map[string]string {
	values := map[string]string{}
	for _, assignment := range assignments {
		if name, value, ok := strings.Cut(assignment, "="); ok {
			values[name] = value
		}
	}
	return values
}

// flag returns the last value that the command gives the flag, under any of its names, or else the fallback.
func flag(command []string, fallback string, names ...string) string {
	for i, word := range command {
		name, value, joined := strings.Cut(word, "=")
		if !strings.HasPrefix(name, "-") || !slices.Contains(names, strings.TrimLeft(name, "-")) {
			continue
		}
		if joined {
			fallback = value
		} else if i+1 < len(command) {
			fallback = command[i+1]
		}
	}
	return fallback
}
