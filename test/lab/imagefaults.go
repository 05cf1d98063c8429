//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// sleeperImage returns the one layer and the config of an image that sleeps. A
// file of that name and size sets the layer apart from all others.
func (n *Node) sleeperImage(ctx context.Context, file string, size int) (layer, config []byte, err error) {
	root, err := n.lab.nodeRoot(ctx, n.system)
	if err != nil {
		return nil, nil, err
	}
	busybox, err := os.ReadFile(filepath.Join(root, "bin/busybox"))
	if err != nil {
		return nil, nil, err
	}
	layer, err = archive(member{name: "bin/sleep", content: busybox}, member{name: file, content: make([]byte, size)})
	config = fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["/bin/sleep", "99999999"]},
		"rootfs": {"type": "layers", "diff_ids": [%q]}}`, digest(layer))
	return layer, config, err
}

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// LoseLayer gives the node images of those names, and takes their unpacked layer
// out of the runtime's store behind its back. It returns the folder that is gone.
func (n *Node) LoseLayer(ctx context.Context, images ...string) (folder string, fix Fix, err error) {
	// The layer is a new one each time, so that only one folder has the marker.
	marker := "lost-" + rand.Text()
	aside := "/var/lib/lab/" + marker
	if err := n.loadSleeperImage(ctx, marker, images); err != nil {
		return "", nil, err
	}
	layers, files := n.system.runtime.layers()
	found, err := n.Sh(ctx, "ls "+layers+"/*/"+files+"/"+marker)
	if err != nil {
		return "", nil, err
	}
	folder, _, _ = strings.Cut(found, "/"+files+"/"+marker)
	fix, err = n.breakWith(ctx, "mv "+folder+" "+aside, "mv "+aside+" "+folder)
	return folder, fix, err
}

func (n *Node) loadSleeperImage(ctx context.Context, file string, names []string) error {
	layer, config, err := n.sleeperImage(ctx, file, 0)
	if err != nil {
		return err
	}
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, names[0])
	image, err := archive(
		member{name: "layer.tar", content: layer},
		member{name: "config.json", content: config},
		member{name: "manifest.json", content: manifest})
	if err != nil {
		return err
	}
	path := filepath.Join(n.lab.scratch, file+".tar")
	if err := os.WriteFile(path, image, 0o644); err != nil {
		return err
	}
	return n.loadImage(ctx, path, names...)
}
