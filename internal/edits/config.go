package edits

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// checkConfig checks the config files that the daemon reads when it starts.
func (s *search) checkConfig(daemon process) error {
	if check := s.distribution(); check != nil {
		return check()
	}
	switch s.service.Name {
	case "containerd.service":
		return s.checkContainerd(flag(daemon.args, "/etc/containerd/config.toml", "config", "c"), optional, map[string]bool{})
	case "crio.service":
		// The flags and their variables are in CRI-O's internal/criocli/criocli.go.
		file := flag(daemon.args, cmp.Or(daemon.environment["CONTAINER_CONFIG"], "/etc/crio/crio.conf"), "config", "c")
		folder := flag(daemon.args, cmp.Or(daemon.environment["CONTAINER_CONFIG_DIR"], "/etc/crio/crio.conf.d"), "config-dir", "d")
		return s.checkFileAndDropIns(file, folder, "", optional)
	}
	// See mergeKubeletConfigurations in Kubernetes' cmd/kubelet/app/server.go.
	return s.checkFileAndDropIns(flag(daemon.args, "", "config"), flag(daemon.args, "", "config-dir"), ".conf", required)
}

// distribution returns the config check for k3s, RKE2 or MicroK8s, which build the kubelet's config from files
// of their own. It returns nil for any other unit.
func (s *search) distribution() func() error {
	name := s.service.Name
	for _, product := range []string{"k3s", "rke2"} {
		if strings.HasPrefix(name, product) {
			file := flag(s.service.Command, "/etc/rancher/"+product+"/config.yaml", "config", "c")
			return func() error { return s.checkFileAndDropIns(file, file+".d", "", optional) }
		}
	}
	if strings.HasPrefix(name, "snap.microk8s.") {
		const args = "/var/snap/microk8s/current/args/"
		return func() error {
			return cmp.Or(s.checkFile(args+"kubelet", required), s.checkFile(args+"kubelite", ifPresent))
		}
	}
	return nil
}

// checkFileAndDropIns checks a config file and its folder of drop-ins. Either path may be empty.
func (s *search) checkFileAndDropIns(file, folder, suffix string, need presence) error {
	if file != "" {
		if err := s.checkFile(file, need); err != nil {
			return err
		}
	}
	if folder == "" {
		return nil
	}
	return s.checkTree(folder, suffix, need)
}

// checkContainerd checks a containerd config and its imports. It follows them as resolveImports does, in
// containerd's cmd/containerd/server/config/config.go.
func (s *search) checkContainerd(file string, need presence, seen map[string]bool) error {
	if seen[file] {
		return nil
	}
	seen[file] = true
	resolved, info, err := s.checkAndResolve(file, need)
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
			if err := s.checkContainerd(match, required, seen); err != nil {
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

// imports returns the value of the "imports" key in a TOML file. understood is false unless that is a list of
// plain strings.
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
