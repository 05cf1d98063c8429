//go:build linux

package lab

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// BuildDeb builds the amd64 package as 'make dist' does, and returns its path.
func (l *Lab) BuildDeb(ctx context.Context) (string, error) {
	goreleaser, err := l.Program(ctx, GoReleaser)
	if err != nil {
		return "", err
	}
	source, err := SourceDir(ctx)
	if err != nil {
		return "", err
	}
	if err := run(ctx, "make", "-C", source, "packages", "GORELEASER="+goreleaser, "ONLY_AMD64=1"); err != nil {
		return "", err
	}
	debs, _ := filepath.Glob(source + "/dist/*_amd64.deb")
	if len(debs) != 1 {
		return "", fmt.Errorf("'make packages' left %v in dist", debs)
	}
	return debs[0], nil
}

// InstallService installs the deb, and starts the host service with repair on. It gets
// the shared repair credential, unless flags has --pod-token.
func (n *Node) InstallService(ctx context.Context, deb, config, flags string) error {
	files := map[string]string{"/etc/nodeagent/config.yaml": config}
	if !slices.Contains(strings.Fields(flags), "--pod-token") {
		credential, err := n.RepairCredential(ctx)
		if err != nil {
			return err
		}
		files["/etc/nodeagent/repair.conf"] = credential
		flags = "--repair-kubeconfig=/etc/nodeagent/repair.conf " + flags
	}
	files["/etc/nodeagent/env"] = "NODEAGENT_FLAGS=--repair=on --config=/etc/nodeagent/config.yaml " + flags + "\n"
	if err := cmp.Or(n.Put(ctx, deb, "/tmp/nodeagent.deb"), n.Do(ctx, "dpkg --install /tmp/nodeagent.deb")); err != nil {
		return err
	}
	if err := n.WriteFiles(ctx, files); err != nil {
		return err
	}
	return n.Do(ctx, "systemctl enable --now nodeagent")
}

// AwaitServiceLog waits until the host service has logged a line that matches the pattern.
func (n *Node) AwaitServiceLog(ctx context.Context, pattern string) error {
	return Await(ctx, Patience, "the service to log "+pattern, func() error {
		return n.Do(ctx, "sleep 1; journalctl --unit nodeagent --grep "+quote(pattern))
	})
}
