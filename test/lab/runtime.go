//go:build linux

package lab

import (
	"context"
	"fmt"
	"strings"
)

// A containerRuntime is all that differs between containerd and CRI-O.
type containerRuntime interface {
	// name is that of its unit, of its socket, and of its folder in nodefiles.
	name() string
	packages() []string
	// outsideFiles returns the files that no package has: for each path on the node, the one on this machine.
	outsideFiles() (map[string]string, error)
	// loadScript gives the runtime an archive on the node. The first name must be the one in the archive.
	loadScript(archive string, names []string) string
	// trustScript lets it pull the images of a registry from that address, without TLS.
	trustScript(registry, address string) string
	// layers returns the folder that has a folder for each unpacked layer, and where in that the layer's files are.
	layers() (folder, files string)
}

type containerd struct{}

func (containerd) name() string                             { return "containerd" }
func (containerd) packages() []string                       { return []string{"containerd", "runc", "crun"} }
func (containerd) outsideFiles() (map[string]string, error) { return map[string]string{}, nil }

func (containerd) loadScript(archive string, names []string) string {
	script := "ctr -n k8s.io images import " + archive
	if len(names) > 1 {
		script += "; ctr -n k8s.io images tag --force " + strings.Join(names, " ")
	}
	return script
}

func (containerd) trustScript(registry, address string) string {
	// Version 1.6 ignores the file unless it has a host table.
	return writeScript("/etc/containerd/certs.d/"+registry+"/hosts.toml", fmt.Sprintf("server = %[1]q\n[host.%[1]q]\n", "http://"+address))
}

func (containerd) layers() (folder, files string) {
	return "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots", "fs"
}

type crio struct{}

func (crio) name() string       { return "crio" }
func (crio) packages() []string { return []string{"conmon", "crun", "skopeo"} }

func (crio) outsideFiles() (map[string]string, error) {
	return outsideFiles("CRI-O has no package that the lab can install. Put crio, pinns and crio.service of CRI-O 1.34 in a folder",
		"/usr/local/bin/crio", "/usr/local/bin/pinns", "/usr/lib/systemd/system/crio.service")
}

func (crio) loadScript(archive string, names []string) (script string) {
	for _, name := range names {
		script += "skopeo copy --quiet docker-archive:" + archive + " containers-storage:" + name + "\n"
	}
	return script
}

func (crio) trustScript(registry, address string) string {
	config := fmt.Sprintf("[[registry]]\nprefix = %q\nlocation = %q\ninsecure = true\n", registry, address)
	return writeScript("/etc/containers/registries.conf.d/"+registry+".conf", config) + "systemctl reload crio\n"
}

func (crio) layers() (folder, files string) { return crioStore + "/storage/overlay", "diff" }

// crioStore is where a node with CRI-O mounts its second disk.
const crioStore = "/var/lib/containers"

// RuntimeUnit is the unit of the node's container runtime.
func (n *Node) RuntimeUnit() string { return n.system.runtime.name() + ".service" }

func (n *Node) runtimeSocket() string {
	return fmt.Sprintf("/run/%s/%[1]s.sock", n.system.runtime.name())
}

// loadImage gives the runtime an archive on this machine.
func (n *Node) loadImage(ctx context.Context, archive string, names ...string) error {
	if err := n.Put(ctx, archive, "/tmp/image.tar"); err != nil {
		return err
	}
	return n.Do(ctx, n.system.runtime.loadScript("/tmp/image.tar", names))
}

// loadWorkloadImage gives the runtime WorkloadImage, under those names too.
func (n *Node) loadWorkloadImage(ctx context.Context, aliases ...string) error {
	return n.Do(ctx, n.system.runtime.loadScript(workloadArchive, append([]string{WorkloadImage}, aliases...)))
}
