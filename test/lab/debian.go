//go:build linux

package lab

import (
	"context"
	"os"
	"os/exec"
	"strings"
)

// A Systemd is a version of systemd, by the Debian release that ships it.
type Systemd struct {
	Version int
	suite   string
}

// The versions of systemd that the lab can boot.
var (
	Systemd247 = Systemd{247, "bullseye"}
	Systemd252 = Systemd{252, "bookworm"}
	Systemd257 = Systemd{257, "trixie"}

	AllSystemds = []Systemd{Systemd247, Systemd252, Systemd257}
)

// debianRoot returns a cached root file system with the packages installed.
func (l *Lab) debianRoot(ctx context.Context, suite, what string, packages ...string) (string, error) {
	name := suite + "-" + fingerprint(packages...)
	return l.cached(name, "unpacking Debian "+suite+" for "+what, func(dir string) error {
		args := []string{"--quiet", "--mode=root", "--variant=essential", "--include=" + strings.Join(packages, ","),
			"--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/locale/*", "--dpkgopt=path-exclude=/usr/share/doc/*",
			suite, dir}
		if mirror := debianMirror(ctx); mirror != "" {
			args = append(args, mirror)
		}
		_, err := output(contained(ctx, "mmdebstrap", args...))
		return err
	})
}

// debianMirror prefers the user's choice, then this machine's own mirror.
// With neither, mmdebstrap uses its default.
func debianMirror(ctx context.Context) string {
	if mirror := os.Getenv("NODEAGENT_LAB_MIRROR"); mirror != "" {
		return mirror
	}
	mirrors, _ := output(exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"))
	first, _, _ := strings.Cut(mirrors, "\n")
	if !strings.HasPrefix(first, "http") {
		return ""
	}
	return first
}
