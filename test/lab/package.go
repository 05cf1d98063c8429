//go:build linux

package lab

import (
	"context"
	"fmt"
	"path/filepath"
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
