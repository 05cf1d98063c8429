package edits

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// config checks the files that the daemon reads as it starts.
func (s *search) config(daemon process) error {
	if check := s.distribution(); check != nil {
		return check()
	}
	switch s.service.Name {
	case "containerd.service":
		return s.containerd(flag(daemon.args, "/etc/containerd/config.toml", "config", "c"), optional, map[string]bool{})
	case "crio.service":
		// The flags and their variables are in CRI-O's internal/criocli/criocli.go.
		file := flag(daemon.args, cmp.Or(daemon.environment["CONTAINER_CONFIG"], "/etc/crio/crio.conf"), "config", "c")
		folder := flag(daemon.args, cmp.Or(daemon.environment["CONTAINER_CONFIG_DIR"], "/etc/crio/crio.conf.d"), "config-dir", "d")
		return s.fileAndDropIns(file, folder, "", optional)
	}
	// See mergeKubeletConfigurations in Kubernetes' cmd/kubelet/app/server.go.
	return s.fileAndDropIns(flag(daemon.args, "", "config"), flag(daemon.args, "", "config-dir"), ".conf", required)
}

// distribution returns the check for a unit whose program makes the kubelet's config from its own, or nil.
func (s *search) distribution() func() error {
	name := s.service.Name
	for _, product := range []string{"k3s", "rke2"} {
		if strings.HasPrefix(name, product) {
			file := flag(s.service.Command, "/etc/rancher/"+product+"/config.yaml", "config", "c")
			return func() error { return s.fileAndDropIns(file, file+".d", "", optional) }
		}
	}
	if strings.HasPrefix(name, "snap.microk8s.") {
		const args = "/var/snap/microk8s/current/args/"
		return func() error { return cmp.Or(s.file(args+"kubelet", required), s.file(args+"kubelite", ifPresent)) }
	}
	return nil
}

// fileAndDropIns skips a path that is empty.
func (s *search) fileAndDropIns(file, folder, suffix string, need need) error {
	if file != "" {
		if err := s.file(file, need); err != nil {
			return err
		}
	}
	if folder == "" {
		return nil
	}
	return s.tree(folder, suffix, need)
}

// containerd follows imports as resolveImports does, in containerd's cmd/containerd/server/config/config.go.
func (s *search) containerd(file string, need need, seen map[string]bool) error {
	if seen[file] {
		return nil
	}
	seen[file] = true
	resolved, info, err := s.find(file, need)
	if err != nil || info == nil {
		return err
	}
	content, err := s.files.ReadFile(resolved)
	if err != nil {
		return err
	}
	patterns, understood := imports(content)
	if !understood {
		return fmt.Errorf("the imports of %s are not a list of plain strings", file)
	}
	for _, pattern := range patterns {
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(file), pattern)
		}
		matches := []string{pattern}
		if strings.Contains(pattern, "*") {
			if matches, err = s.glob(pattern); err != nil {
				return err
			}
		}
		for _, match := range matches {
			if err := s.containerd(match, required, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	importsKey  = regexp.MustCompile(`(?im)^[ \t]*["']?imports["']?[ \t]*=[ \t]*\[?`)
	importsItem = regexp.MustCompile(`^(?:[\s,]+|#.*|"([^"\\\n]+)"|'([^'\n]+)')`)
)

// imports reads that one key of a TOML file.
func imports(toml string) (patterns []string, understood bool) {
	key := importsKey.FindStringIndex(toml)
	if key == nil {
		return nil, true
	}
	for rest := toml[key[1]:]; !strings.HasPrefix(rest, "]"); {
		item := importsItem.FindStringSubmatch(rest)
		if item == nil {
			return nil, false
		}
		if pattern := item[1] + item[2]; pattern != "" {
			patterns = append(patterns, pattern)
		}
		rest = rest[len(item[0]):]
	}
	return patterns, true
}
