//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// A MissingError says what this machine lacks for the lab, and how to get it.
type MissingError struct {
	Advice string
	// Optional means that not even CI can install it.
	Optional bool
}

func (e *MissingError) Error() string { return e.Advice }

var errNeedRoot = &MissingError{Advice: `the lab needs root, for namespaces and cgroups: put 'sudo env "PATH=$PATH"' before the command`}

// A Tool is a program that the lab runs from PATH, and its Debian package.
type Tool struct{ Program, Package string }

var (
	// HostTools are what StartHost needs.
	HostTools = []Tool{{"mmdebstrap", "mmdebstrap"}, {"nsenter", "util-linux"}, {"unshare", "util-linux"}, {"pivot_root", "util-linux"}}
	// NodeTools are what StartNode and BuildImage need.
	NodeTools = []Tool{{"mmdebstrap", "mmdebstrap"}, {"qemu-system-x86_64", "qemu-system-x86"}, {"mkfs.ext4", "e2fsprogs"}, {"buildah", "buildah"}, {"make", "make"}}
)

func missingPackages(tools []Tool) []string {
	var packages []string
	for _, tool := range tools {
		if _, err := exec.LookPath(tool.Program); err != nil && !slices.Contains(packages, tool.Package) {
			packages = append(packages, tool.Package)
		}
	}
	return packages
}

func need(tools []Tool) error {
	if runtime.GOARCH != "amd64" {
		return &MissingError{Advice: "the lab runs x86-64 programs: use an x86-64 machine"}
	}
	if packages := missingPackages(tools); len(packages) > 0 {
		return &MissingError{Advice: "the lab needs these packages (Debian's names): " + strings.Join(packages, ", ") + ": install them, or run 'make setup' as root"}
	}
	return nil
}

// Install gets whichever of the tools are missing, with apt.
func Install(ctx context.Context, progress io.Writer, tools []Tool) error {
	if os.Geteuid() != 0 {
		return errNeedRoot
	}
	packages := missingPackages(tools)
	if _, err := exec.LookPath("apt-get"); err != nil || len(packages) == 0 {
		return need(tools)
	}
	_, _ = fmt.Fprintf(progress, "lab: installing %s\n", strings.Join(packages, ", "))
	// An unreachable third-party source fails the update, and need not fail the install.
	updateErr := run(ctx, "apt-get", "update", "-qq")
	// The keyring must know the newest release that the lab unpacks.
	install := exec.CommandContext(ctx, "apt-get", append([]string{"install", "-y", "-qq", "--no-install-recommends", "debian-archive-keyring"}, packages...)...)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if _, err := output(install); err != nil {
		if updateErr != nil {
			return fmt.Errorf("%w\nafter %w", err, updateErr)
		}
		return err
	}
	return need(tools)
}
