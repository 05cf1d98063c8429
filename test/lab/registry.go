//go:build linux

package lab

import (
	"context"
	"os/exec"
	"path/filepath"
)

const (
	registryPort    = "5000"
	registryAddress = "127.0.0.1:" + registryPort

	// PushedImage is the name under which MakePush puts the agent in the lab's registry.
	PushedImage = registryAddress + "/nodeagent:pushed"
)

// registryProgram unpacks Debian's package, since installing it would start a server on this machine.
func (l *Lab) registryProgram(ctx context.Context) (string, error) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", &MissingError{Advice: "the lab takes its registry from Debian's package docker-registry: use a machine with apt"}
	}
	const script = `cd "$1"
		apt-get download -qq docker-registry || { apt-get update -qq; apt-get download -qq docker-registry; }
		dpkg-deb --fsys-tarfile ./*.deb | tar --extract --strip-components 3 ./usr/bin/docker-registry
		rm ./*.deb`
	dir, err := l.cached("docker-registry", "fetching docker-registry", func(dir string) error {
		return run(ctx, "sh", "-ec", script, "registry", dir)
	})
	return filepath.Join(dir, "docker-registry"), err
}

// StartRegistry starts an empty image registry on the lab's loopback, and lets the node pull from it.
func (n *Node) StartRegistry(ctx context.Context) error {
	program, err := n.lab.registryProgram(ctx)
	if err != nil {
		return err
	}
	dir, err := n.lab.TempDir("registry")
	if err != nil {
		return err
	}
	const config = `{version: "0.1", storage: {filesystem: {rootdirectory: images}}, http: {addr: "` + registryAddress + `"}}`
	if err := writeFiles(dir, map[string]string{"config.yml": config}); err != nil {
		return err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, "serve", "config.yml")
	cmd.Dir = dir
	registry, err := n.lab.Start(cmd)
	if err != nil {
		return err
	}
	err = registry.await(ctx, Patience, "the registry", func() error {
		conn, err := n.lab.Dial(ctx, "tcp", registryAddress)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return err
	}
	return n.Do(ctx, n.system.runtime.trustScript(registryAddress, gatewayIP+":"+registryPort))
}

const pushScript = builderScript + `
export CONTAINERS_REGISTRIES_CONF="$work/registries.conf"
printf '[[registry]]\nlocation = "%s"\ninsecure = true\n' "${2%%/*}" >"$CONTAINERS_REGISTRIES_CONF"
make push ENGINE=buildah IMAGE="$2" BUILD_FLAGS="$flags"`

// MakePush runs 'make push' for PushedImage. The lab's network reaches no module
// proxy, so the agent must have been built on this machine before.
func (l *Lab) MakePush(ctx context.Context) error {
	defer l.step("building the agent's image, and pushing it")()
	work, err := l.TempDir("push")
	if err != nil {
		return err
	}
	push := contained(ctx, "sh", "-ec", pushScript, "push", work, PushedImage)
	if push.Dir, err = SourceDir(ctx); err != nil {
		return err
	}
	_, err = l.Output(push)
	return err
}
