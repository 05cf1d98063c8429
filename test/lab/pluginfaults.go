//go:build linux

package lab

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

const stubPlugin = "/usr/local/bin/stubplugin"

// InstallStubPlugin builds ./stubplugin, and puts it on the node. The faults of
// device plugins and CSI drivers need it.
func (n *Node) InstallStubPlugin(ctx context.Context) error {
	dir, err := n.lab.TempDir("stubplugin")
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "stubplugin")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path,
		"github.com/nodeagent/nodeagent/test/lab/stubplugin")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(build); err != nil {
		return err
	}
	return n.Put(ctx, path, stubPlugin)
}

// HangDevicePlugin offers one device of a resource, and answers no Allocate until
// the kubelet is restarted. The kubelet stalls on the first pod that asks for it.
// The fix ends the plugin, and the kubelet then rejects that pod.
func (n *Node) HangDevicePlugin(ctx context.Context, resource corev1.ResourceName) (Fix, error) {
	start := fmt.Sprintf("touch %[3]s; systemd-run --quiet --unit stub-device %[1]s device %[2]s %[3]s", stubPlugin, resource, hangFile("device"))
	fix, err := n.breakWith(ctx, start, "systemctl stop stub-device")
	if err != nil {
		return nil, err
	}
	return fix, Await(ctx, Patience, "the node to offer "+string(resource), func() error {
		node, err := n.GetNode(ctx)
		if devices := node.Status.Allocatable[resource]; err == nil && devices.IsZero() {
			return fmt.Errorf("it offers %v", node.Status.Allocatable)
		}
		return err
	})
}

// HangDevicePluginAgain makes the plugin of HangDevicePlugin hang for a new kubelet too.
func (n *Node) HangDevicePluginAgain(ctx context.Context) error {
	return n.Do(ctx, "touch "+hangFile("device"))
}

// CreateClaims declares a CSI driver to the cluster, and waits until each claim
// is bound to a new volume of that driver.
func (c *Cluster) CreateClaims(ctx context.Context, driver string, claims ...string) error {
	const claimsPath = "/api/v1/namespaces/default/persistentvolumeclaims"
	declaration := fmt.Sprintf("{metadata: {name: %s}, spec: {attachRequired: false}}", driver)
	if _, err := c.Request(ctx, http.MethodPost, "/apis/storage.k8s.io/v1/csidrivers", declaration); err != nil {
		return err
	}
	for _, name := range claims {
		volume := fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi},
			csi: {driver: %s, volumeHandle: %[1]s}}}`, name, driver)
		if _, err := c.Request(ctx, http.MethodPost, "/api/v1/persistentvolumes", volume); err != nil {
			return err
		}
		claim := fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}},
			storageClassName: "", volumeName: %[1]s}}`, name)
		if _, err := c.Request(ctx, http.MethodPost, claimsPath, claim); err != nil {
			return err
		}
	}
	return Await(ctx, Patience, "the claims to be bound", func() error {
		for _, name := range claims {
			claim, err := Get[corev1.PersistentVolumeClaim](ctx, c, claimsPath+"/"+name)
			if err != nil {
				return err
			}
			if claim.Status.Phase != corev1.ClaimBound {
				return fmt.Errorf("%s is %s", name, claim.Status.Phase)
			}
		}
		return nil
	})
}

// StartCSIDriver runs a driver that works, and waits until the kubelet has registered it.
func (n *Node) StartCSIDriver(ctx context.Context, driver string) error {
	start := fmt.Sprintf("systemd-run --quiet --unit stub-%[1]s %s csi %[1]s %[3]s", driver, stubPlugin, hangFile(driver))
	if err := n.Do(ctx, start); err != nil {
		return err
	}
	return Await(ctx, Patience, "the kubelet to register "+driver, func() error {
		node, err := Get[storagev1.CSINode](ctx, n.Cluster, "/apis/storage.k8s.io/v1/csinodes/"+n.Name)
		if err != nil {
			return err
		}
		for _, registered := range node.Spec.Drivers {
			if registered.Name == driver {
				return nil
			}
		}
		return fmt.Errorf("it has %v", node.Spec.Drivers)
	})
}

// HangMounts makes a driver of StartCSIDriver's answer no request to mount.
func (n *Node) HangMounts(ctx context.Context, driver string) (Fix, error) {
	return n.breakWith(ctx, "touch "+hangFile(driver), "rm "+hangFile(driver))
}

func hangFile(driver string) string { return "/var/lib/lab/hang-" + driver }
