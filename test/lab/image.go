//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	// AgentImage is the name of the image that BuildImage makes.
	AgentImage = "localhost/nodeagent:lab"
	// WorkloadImage is on every node. It sleeps, and has sh, true and false.
	WorkloadImage = "localhost/workload:lab"
)

// SourceDir returns the top folder of the project.
func SourceDir(ctx context.Context) (string, error) {
	dir, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}"))
	return strings.TrimSpace(dir), err
}

// BuildAgent builds the agent as the Dockerfile does, and returns its path.
func BuildAgent(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "nodeagent")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "github.com/nodeagent/nodeagent/cmd/nodeagent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(build)
	return path, err
}

// builderScript prepares to build the Dockerfile with no public registry: the builder
// image is empty, and $flags mount this machine's Go and its caches into it.
const builderScript = `
work=$1
export BUILDAH_ISOLATION=chroot TMPDIR="$work" CONTAINERS_STORAGE_CONF="$work/storage.conf"
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/storage"\nrunroot = "%s/run"\n' "$work" "$work" >"$CONTAINERS_STORAGE_CONF"
builder=$(buildah from scratch)
buildah config --env PATH=/usr/local/go/bin --env HOME=/root --env GOTMPDIR=/root/.cache/go-build \
  --env GOMODCACHE=/go/pkg/mod --env GOPROXY=off --env GOTOOLCHAIN=local --env GOFLAGS="${GOFLAGS:-}" "$builder"
buildah commit --quiet "$builder" localhost/builder
flags="--quiet --pull-never --build-arg BUILDER=localhost/builder --volume '$(go env GOROOT):/usr/local/go:ro'"
flags="$flags --volume '$(go env GOMODCACHE):/go/pkg/mod' --volume '$(go env GOCACHE):/root/.cache/go-build'"
`

const imageScript = builderScript + `
go mod download
make image ENGINE=buildah IMAGE="$2" BUILD_FLAGS="$flags"
buildah push --quiet "$2" "docker-archive:$work/image.tar:$2"`

// BuildImage builds the project's Dockerfile, and returns the image's archive.
func (l *Lab) BuildImage(ctx context.Context) (string, error) {
	if err := need(NodeTools); err != nil {
		return "", err
	}
	work, err := l.TempDir("image")
	if err != nil {
		return "", err
	}
	// Go's own cache makes a build quick, so the cached image is named after a fresh build of the agent.
	agent, err := BuildAgent(ctx, work)
	if err != nil {
		return "", err
	}
	source, err := SourceDir(ctx)
	if err != nil {
		return "", err
	}
	inputs := []string{imageScript}
	for _, file := range []string{agent, source + "/Dockerfile", source + "/.dockerignore"} {
		content, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		inputs = append(inputs, string(content))
	}
	dir, err := l.cached("image-"+fingerprint(inputs...), "building the agent's image", func(dir string) error {
		build := contained(ctx, "sh", "-ec", imageScript, "image", work, AgentImage)
		build.Dir = source
		if _, err := output(build); err != nil {
			return err
		}
		return os.Rename(work+"/image.tar", dir+"/image.tar")
	})
	return dir + "/image.tar", err
}

func writeWorkloadImage(busyboxPath, to string) error {
	busybox, err := os.ReadFile(busyboxPath)
	if err != nil {
		return err
	}
	members := []member{{name: "bin/busybox", content: busybox}}
	for _, applet := range []string{"sh", "sleep", "true", "false"} {
		members = append(members, member{name: "bin/" + applet, link: "busybox"})
	}
	layer, err := archive(members...)
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["/bin/sleep", "99999999"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, WorkloadImage)
	image, err := archive(member{name: "layer.tar", content: layer}, member{name: "config.json", content: config}, member{name: "manifest.json", content: manifest})
	if err != nil {
		return err
	}
	return os.WriteFile(to, image, 0o644)
}

type member struct {
	name, link string
	content    []byte
}

func archive(members ...member) ([]byte, error) {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	var err error
	for _, m := range members {
		header := &tar.Header{Name: m.name, Mode: 0o755, Size: int64(len(m.content)), Linkname: m.link}
		if m.link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		err = errors.Join(err, w.WriteHeader(header))
		_, writeErr := w.Write(m.content)
		err = errors.Join(err, writeErr)
	}
	err = errors.Join(err, w.Close())
	return buffer.Bytes(), err
}
