//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	volumeProblem      = "PodVolumeProblem"
	terminationProblem = "PodTerminationProblem"
)

// clearsWithin is how long a finding may outlast its fix.
const clearsWithin = 150 * time.Second

// TestStages breaks each stage of a pod's life on one node, under the default
// thresholds. To save time, faults that show in different conditions overlap,
// and look-alikes stay on the node while other faults come and go.
func TestStages(t *testing.T) {
	r := bootForFaults(t, lab.Containerd)
	labtest.Check(t, r.InstallStubPlugin(t.Context()))
	labtest.Check(t, r.Configure(t.Context(), kernelRules))
	registries, err := r.StartRegistries(t.Context())
	labtest.Check(t, err)
	pulls := &largePulls{rig: r, registries: registries}

	// These end before the large image begins, or the wrong names would queue behind it.
	endLookAlikes := r.keepQuiet(t, r.workloadFaults(registries)...)
	t.Run("a device plugin never answers", r.devicePluginHangs)
	t.Run("run is full", r.runIsFull)
	t.Run("a kernel rule of node-problem-detector's fires", r.kernelRuleFires)
	endLookAlikes()

	endLargeImage := r.keepQuiet(t, pulls.stillArriving())
	t.Run("the pods folder is read-only", r.podsFolderIsReadOnly)
	var beside sync.WaitGroup
	beside.Go(func() { t.Run("a CSI driver is not registered", r.driverIsMissing) })
	t.Run("the runtime refuses containers", r.runtimeRefuses)
	t.Run("a layer is gone", r.layerIsGone)
	beside.Wait()
	t.Run("containerd is frozen", r.runtimeIsFrozen)
	endLargeImage()

	beside.Go(func() { t.Run("mounts hang", r.mountsHang) })
	beside.Go(func() { t.Run("pods cannot stop", r.podsCannotStop) })
	t.Run("pulls hang", pulls.hang)
	beside.Wait()
	r.awaitAllClear(t)
}

// TestCrunNode runs what differs with containerd 1.7, crun and dbus-broker.
func TestCrunNode(t *testing.T) {
	r := bootForFaults(t, lab.Crun)
	t.Run("the runtime refuses containers", r.runtimeRefuses)
	t.Run("containerd is frozen", r.runtimeIsFrozen)
	t.Run("dbus-broker is frozen", r.busIsFrozen)
	r.awaitAllClear(t)
	labtest.Check(t, r.Configure(t.Context(), jumpy))
	r.step(t, "no workload raises an alarm", r.noFalseAlarm)
}

// bootForFaults starts a node, and deploys the DaemonSet as it is shipped.
func bootForFaults(t *testing.T, kind lab.Kind) *rig {
	r := boot(t, lab.Options{Kind: kind})
	labtest.Check(t, r.SeparatePodsFolder(t.Context()))
	labtest.Check(t, r.RouteServiceIP(t.Context()))
	r.deploy(t, "")
	r.awaitAllClear(t)
	return r
}

func (r *rig) awaitAllClear(t *testing.T) {
	t.Helper()
	r.awaitHealthy(t)
	r.await(t, lab.Patience, volumeProblem, corev1.ConditionFalse, "")
	r.await(t, lab.Patience, terminationProblem, corev1.ConditionFalse, "")
}

// A verdict is what the agent must say of a fault.
type verdict struct {
	condition, reason string
	within            time.Duration
	mentions          []string
}

// A fault is on the node from its beginning until its fix.
type fault struct {
	*rig
	began time.Time
	fix   func() error
}

// inject makes a fault. If the subtest fails, the fault is fixed all the same.
func (r *rig) inject(t *testing.T, breakNode func(context.Context) (lab.Fix, error)) *fault {
	t.Helper()
	r.awaitLowLoad(t)
	fix, err := breakNode(t.Context())
	labtest.Check(t, err)
	ctx := context.WithoutCancel(t.Context())
	f := &fault{rig: r, began: time.Now(), fix: sync.OnceValue(func() error { return fix(ctx) })}
	t.Cleanup(func() {
		labtest.SaveIfFailed(t, r.lab)
		labtest.Check(t, f.fix())
	})
	return f
}

// awaitLowLoad waits out a burst of pods. The limits are for a node that is not
// overloaded, since the agent lets pods wait longer on one that is.
func (r *rig) awaitLowLoad(t *testing.T) {
	t.Helper()
	const overloaded = 6.0 // The agent counts this load as too high for the node's two processors.
	began, highest := time.Now(), 0.0
	labtest.Await(t, lab.Patience, "the node's load to fall", func() error {
		var load float64
		if _, err := fmt.Sscan(labtest.Sh(t, r, "cat /proc/loadavg"), &load); err != nil {
			return err
		}
		if highest = max(highest, load); load >= overloaded {
			time.Sleep(3 * time.Second) // Each command on the node adds to the load.
			return fmt.Errorf("it is %.1f", load)
		}
		return nil
	})
	if highest >= overloaded {
		t.Logf("the load fell from %.1f in %s", highest, since(began))
	}
}

// expect checks that the fault is named in time, fixes it, and checks that the
// finding clears in time. Its victims stay, so it is their recovery that clears it.
func (f *fault) expect(t *testing.T, want verdict) {
	t.Helper()
	// The wait is a little longer than the limit, to tell late from never.
	const overtime = 30 * time.Second
	limit := want.within + overtime - time.Since(f.began)
	got, err := f.AwaitCondition(t.Context(), limit, want.condition, corev1.ConditionTrue, want.reason)
	if err != nil {
		t.Errorf("%v\n%s", err, f.Logs(t.Context()))
	} else {
		inTime(t, want.reason+" was raised", f.began, want.within)
		t.Log(got.Message)
		contains(t, got.Message, want.mentions...)
	}

	labtest.Check(t, f.fix())
	fixed := time.Now()
	f.await(t, clearsWithin+overtime, want.condition, corev1.ConditionFalse, "")
	if err == nil {
		inTime(t, want.reason+" cleared", fixed, clearsWithin)
	}
}

func inTime(t *testing.T, what string, began time.Time, limit time.Duration) {
	t.Helper()
	report := t.Logf
	if time.Since(began) > limit {
		report = t.Errorf
	}
	report("%s after %s; the limit is %s", what, since(began), limit)
}

// workloads creates pods that have no owner, so that each is a workload of its
// own. They are removed when the subtest ends.
func (r *rig) workloads(t *testing.T, prefix string, count int, changes ...func(*corev1.Pod)) []string {
	t.Helper()
	names := unrelated(prefix, count)
	t.Cleanup(func() {
		labtest.SaveIfFailed(t, r.lab)
		ctx := context.WithoutCancel(t.Context())
		left, err := r.Pods(ctx, names...)
		for _, pod := range left {
			err = errors.Join(err, r.DeletePod(ctx, pod.Name, true))
		}
		if err != nil {
			t.Log("removing the pods:", err) // One may have gone by itself meanwhile.
		}
	})
	for _, name := range names {
		r.create(t, name, changes...)
	}
	return names
}

func (r *rig) allRunning(t *testing.T, names []string) {
	t.Helper()
	for _, name := range names {
		r.running(t, lab.Patience, name)
	}
}
