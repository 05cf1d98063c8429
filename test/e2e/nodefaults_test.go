//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// The agent blames the node for a known error in two unrelated workloads, and
// for an unknown one, or a silent wait, in three.
const (
	forKnownError = 2
	forAnyError   = 3
)

func (r *rig) devicePluginHangs(t *testing.T) {
	f := r.inject(t, func(ctx context.Context) (lab.Fix, error) { return r.HangDevicePlugin(ctx, widget) })
	r.workloads(t, "widget", 1, wantWidget)
	// The kubelet admits pods in the order of their creation, which it knows to the second.
	time.Sleep(time.Second)
	later := r.workloads(t, "later", forAnyError)
	f.expect(t, verdict{syncProblem, "KubeletStalled", 90 * time.Second, []string{widget}})
	r.allRunning(t, later)
}

func (r *rig) runtimeRefuses(t *testing.T) {
	f := r.inject(t, r.RefuseContainers)
	r.workloads(t, "refused", forAnyError)
	f.expect(t, verdict{syncProblem, "ContainerStartFailing", 150 * time.Second, []string{lab.RefusalText}})
}

func (r *rig) podsFolderIsReadOnly(t *testing.T) {
	f := r.inject(t, r.MakePodsFolderReadOnly)
	waiting := r.workloads(t, "unwritten", 1)
	f.expect(t, verdict{syncProblem, "FilesystemReadOnly", 90 * time.Second, []string{"/var/lib/kubelet"}})
	r.allRunning(t, waiting)
}

func (r *rig) runIsFull(t *testing.T) {
	f := r.inject(t, r.FillRun)
	waiting := r.workloads(t, "crowded-out", 1)
	f.expect(t, verdict{syncProblem, "FilesystemFull", 90 * time.Second, []string{"/run"}})
	r.allRunning(t, waiting)
}

func (r *rig) podsCannotStop(t *testing.T) {
	inMemory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	names := r.workloads(t, "held", forAnyError, lab.Mount(corev1.VolumeSource{EmptyDir: inMemory}))
	var uids []types.UID
	for _, name := range names {
		uids = append(uids, r.running(t, lab.Patience, name).UID)
	}
	f := r.inject(t, func(ctx context.Context) (lab.Fix, error) { return r.HoldEmptyDirs(ctx, lab.VolumeName, uids...) })
	r.delete(t, names...)
	f.expect(t, verdict{terminationProblem, "PodsNotStopping", 90 * time.Second, []string{"default/held-"}})
	r.awaitGone(t, lab.Patience, names...)
}

func (r *rig) driverIsMissing(t *testing.T) {
	const driver = "missing.csi.lab.test"
	labtest.Check(t, r.CreateClaims(t.Context(), driver, unrelated("driverless", forKnownError)...))
	f := r.inject(t, func(context.Context) (lab.Fix, error) {
		return func(ctx context.Context) error { return r.StartCSIDriver(ctx, driver) }, nil
	})
	waiting := r.workloads(t, "driverless", forKnownError, mountOwnClaim)
	f.expect(t, verdict{volumeProblem, "VolumeDriverMissing", 90 * time.Second, []string{driver}})
	r.allRunning(t, waiting)
}

func (r *rig) mountsHang(t *testing.T) {
	const driver = "hung.csi.lab.test"
	labtest.Check(t, r.CreateClaims(t.Context(), driver, unrelated("unmounted", forAnyError)...))
	labtest.Check(t, r.StartCSIDriver(t.Context(), driver))
	f := r.inject(t, func(ctx context.Context) (lab.Fix, error) { return r.HangMounts(ctx, driver) })
	waiting := r.workloads(t, "unmounted", forAnyError, mountOwnClaim)
	// The kubelet first names the driver after two minutes, and the agent may not read the volume.
	f.expect(t, verdict{volumeProblem, "MountsStuck", 90 * time.Second, []string{"waits for the claim unmounted-"}})
	r.allRunning(t, waiting)
}

func (r *rig) layerIsGone(t *testing.T) {
	imageOf := func(pod string) string { return "localhost/" + pod + ":lab" }
	var images []string
	for _, pod := range unrelated("layerless", forKnownError) {
		images = append(images, imageOf(pod))
	}
	var layer string
	f := r.inject(t, func(ctx context.Context) (fix lab.Fix, err error) {
		layer, fix, err = r.LoseLayer(ctx, images...)
		return fix, err
	})
	waiting := r.workloads(t, "layerless", forKnownError, func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = imageOf(pod.Name) })
	f.expect(t, verdict{syncProblem, "ImageStoreDamaged", 90 * time.Second, []string{layer}})
	r.allRunning(t, waiting)
}

func (r *rig) runtimeIsFrozen(t *testing.T) {
	r.inject(t, r.FreezeRuntime).expect(t, verdict{syncProblem, "RuntimeUnavailable", time.Minute, []string{"containerd"}})
}

func (r *rig) busIsFrozen(t *testing.T) {
	r.inject(t, r.FreezeBus).expect(t, verdict{systemdProblem, "DBusUnresponsive", time.Minute, nil})
}

// largePulls are three workloads that pull from two registries, one behind the
// other. They are first a look-alike and then, when the data stops, a fault.
type largePulls struct {
	*rig
	registries *lab.Registries
	names      []string
}

// start creates the pods unless an earlier subtest has, and waits for the first bytes.
func (p *largePulls) start(t *testing.T) {
	if p.names != nil {
		return
	}
	p.names = unrelated("pulling", forAnyError)
	for i, name := range p.names {
		host := p.registries.Hosts[i%len(p.registries.Hosts)]
		p.create(t, name, lab.Pull(host, lab.LargeImageTag))
	}
	labtest.Await(t, lab.Patience, "the pull to begin", func() error {
		if sent := p.registries.Sent(); sent == 0 {
			return fmt.Errorf("the registries have sent %d bytes", sent)
		}
		return nil
	})
}

func (p *largePulls) stillArriving() lookAlike {
	return lookAlike{
		name:        "a large image is still arriving",
		mistakenFor: []string{"ImagePullsStuck"},
		lasts:       5 * time.Minute, // Pulls that hang from the start are named after about four.
		shows:       waitingFor("ContainerCreating"),
		create:      func(t *testing.T) []string { p.start(t); return p.names },
	}
}

func (p *largePulls) hang(t *testing.T) {
	p.start(t)
	f := p.inject(t, func(context.Context) (lab.Fix, error) { return p.registries.Hang(), nil })
	f.expect(t, verdict{syncProblem, "ImagePullsStuck", 10 * time.Minute, []string{"pulling-"}})
	p.allRunning(t, p.names)
}

// mountOwnClaim mounts the claim that has the pod's name.
func mountOwnClaim(pod *corev1.Pod) {
	lab.Mount(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}})(pod)
}
