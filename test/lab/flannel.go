//go:build linux

package lab

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net/http"
)

//go:embed flannel.yaml
var flannelManifest string

const (
	flannelNetwork = `{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "flannel", "delegate": {"hairpinMode": true, "isDefaultGateway": true}}]}`
	flannelState   = "/run/flannel/subnet.env"
)

// flannelFiles gives the programs' paths on this machine, by their paths on a node.
func flannelFiles() (map[string]string, error) {
	return outsideFiles("flannel has no package that the lab can install. Put flanneld and its CNI plugin, flannel, in a folder",
		"/opt/services/flanneld", "/usr/lib/cni/flannel")
}

// prepareFlannel gives the node the programs, and the subnet that a controller would.
func (n *Node) prepareFlannel(ctx context.Context) error {
	files, err := flannelFiles()
	for remote, local := range files {
		err = cmp.Or(err, n.Put(ctx, local, remote))
	}
	if err != nil {
		return err
	}
	_, err = n.Request(ctx, http.MethodPatch, n.NodePath(), fmt.Sprintf(`{"spec":{"podCIDR":%q}}`, podSubnet(n.number)))
	return err
}

// LoseFlannelsState removes the file in which the daemon tells its plugin the node's subnet. The daemon writes it only as it starts.
func (n *Node) LoseFlannelsState(ctx context.Context) (Fix, error) {
	return n.breakWith(ctx, "mv "+flannelState+" /var/lib/lab/subnet.env", "cp -n /var/lib/lab/subnet.env "+flannelState)
}
