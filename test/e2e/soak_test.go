//go:build e2e && linux

package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

var soak = flag.Duration("soak", 0, "how long pods come and go in TestLifecycle")

// soak keeps pods coming and going, and watches the agent's memory.
func (r *rig) soak(t *testing.T) {
	var resident []int
	beats := map[time.Time]bool{}
	pods := 0
	for end := time.Now().Add(*soak); time.Now().Before(end); pods++ {
		name := fmt.Sprint("soak-", pods)
		r.create(t, name, []func(*corev1.Pod){lab.Command("sleep", "999"), lab.Limits("500m", "32Mi"), lab.Command("false")}[pods%3])
		time.Sleep(12 * time.Second)
		if pods >= 2 {
			labtest.Check(t, r.DeletePod(t.Context(), fmt.Sprint("soak-", pods-2), pods%4 == 0))
		}
		kB, err := strconv.Atoi(strings.Fields(labtest.Sh(t, r, "grep VmRSS /proc/$(pgrep "+lab.AgentProcess+")/status"))[1])
		labtest.Check(t, err)
		resident, beats[r.await(t, 0, cgroupProblem, corev1.ConditionFalse, "").LastHeartbeatTime.Time] = append(resident, kB), true
	}
	third := len(resident) / 3
	middle, last := slices.Max(resident[third:2*third]), slices.Max(resident[2*third:])
	t.Logf("%d pods and %d writes; the agent's peak was %d, %d and %d kB in the three thirds", pods, len(beats)-1, slices.Max(resident[:third]), middle, last)
	if last > middle+middle/20 || len(beats)-1 > int(*soak/(5*time.Minute))+1 {
		t.Error("its memory grows, or it writes too often")
	}
	t.Run("a burst of pods on an overloaded node", r.burst)
}

// burst starts and stops many unrelated pods at once, while other work takes the
// processors. All of them are slow at every stage, and that is no fault.
func (r *rig) burst(t *testing.T) {
	const pods, limit = 20, 10 * time.Minute
	stop := r.recordAlarms(t)
	// The scheduler shares time by cgroup, so each hog is a service that competes with the kubelet and the runtime.
	labtest.Sh(t, r, "for hog in 1 2 3 4; do systemd-run --quiet --unit hog-$hog sh -c 'while :; do :; done'; done")
	defer labtest.Sh(t, r, "systemctl stop 'hog-*'")

	began := time.Now()
	names := unrelated("burst", pods)
	for _, name := range names {
		r.create(t, name)
	}
	for _, name := range names {
		r.running(t, limit, name)
	}
	t.Logf("%d pods ran after %s; the load is %s", pods, since(began), labtest.Sh(t, r, "cut -d ' ' -f 1 /proc/loadavg"))

	began = time.Now()
	r.delete(t, names...)
	r.awaitGone(t, limit, names...)
	t.Logf("they were gone after %s", since(began))
	if alarms := stop(); len(alarms) > 0 {
		t.Errorf("the agent raised %q", alarms)
	}
}
