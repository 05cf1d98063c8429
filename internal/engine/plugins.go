package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A registration is the last change that the agent has seen of a CSI driver.
type registration struct {
	registered bool
	since      time.Time
}

// nextDrivers keeps a driver that has gone, since that shows that it belongs on this node.
func (n *node) nextDrivers(before map[string]registration, first bool) map[string]registration {
	if !n.Pods.Plugins.Known {
		return before
	}
	after := map[string]registration{}
	for name, r := range before {
		after[name] = registration{since: r.since}
	}
	for _, name := range n.Pods.Plugins.Drivers {
		r := before[name]
		if !r.registered && !first {
			r.since = n.Now
		}
		after[name] = registration{true, r.since}
	}
	return after
}

// pluginPod returns the DaemonSet's pod that serves, or nil. It prefers one that is not ready.
func (n *node) pluginPod(serves func(evidence.Plugin) bool) (found *PodState) {
	for i := range n.listed() {
		if pod := &n.states[i]; serves(pod.Plugin) && (found == nil || !pod.Ready) {
			found = pod
		}
	}
	return found
}

func describePluginPod(pod *PodState) string {
	switch {
	case pod == nil:
		return "no pod here is seen to serve it"
	case pod.Ready:
		return "its pod " + pod.FullName() + " is ready"
	case pod.Crash.Container != "":
		return fmt.Sprintf("its pod %s has ended with code %d", pod.FullName(), pod.Crash.ExitCode)
	}
	return "its pod " + pod.FullName() + " is not ready"
}

// absentDriver measures the drivers that pods wait for. One pod can ask for
// any name, so a driver must belong here, or be wanted by several workloads.
func (s *search) absentDriver() evidence.Streak {
	waits := map[string][]wait{}
	for _, w := range s.failing[catalog.VolumeDriverMissing] {
		if w.pod.Bound && s.failsNow(w) {
			waits[w.err.Cause] = append(waits[w.err.Cause], w)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(waits)) {
		r, wasHere := s.progress.drivers[name]
		pod := s.pluginPod(func(p evidence.Plugin) bool { return p.Driver == name })
		since, owners := s.Now, map[string]bool{}
		for _, w := range waits[name] {
			owners[w.pod.Owner] = true
			if w.err.First.Before(since) {
				since = w.err.First
			}
		}
		state := "which is not registered"
		if r.registered {
			state = "which is registered"
		}
		works := r.registered && (pod == nil || pod.Ready)
		if s.Pods.Plugins.Known && name != "" && !works && (wasHere || pod != nil || len(owners) >= s.Owners) {
			return evidence.Streak{Since: since, Ticks: enoughTries, Detail: name + ", " + state + ", and " + describePluginPod(pod)}
		}
	}
	return evidence.Streak{}
}

// driverIn returns the name with which absentDriver starts its detail.
func driverIn(detail string) string {
	name, _, _ := strings.Cut(detail, ",")
	return name
}

// driverStaysAway reports whether the driver of the last finding has yet to register.
func (s *search) driverStaysAway() bool {
	return s.previous.Measured && !s.progress.drivers[driverIn(s.previous.Detail)].registered && s.ago(s.previous.Seen) < s.problem.Clear.After
}

// driverIsBack reports whether the driver that an error misses has registered since.
func (n *node) driverIsBack(err *evidence.Series) bool {
	r := n.progress.drivers[err.Cause]
	return err.Reason == catalog.VolumeDriverMissing && r.registered && r.since.After(err.Time)
}

// absentDevices has no time of its own, so it is as old as the suspicion.
func (s *search) absentDevices() evidence.Streak {
	resources := s.Pods.Plugins.NoDevices
	if len(resources) == 0 {
		return evidence.Streak{}
	}
	pod := s.pluginPod(func(p evidence.Plugin) bool { return p.Devices })
	detail := "no device of " + text.List(resources, 3) + " is healthy, and " + describePluginPod(pod)
	return evidence.Streak{Since: s.suspectedSince, Ticks: enoughTries, Detail: detail}
}

// pluginIsStarting reports whether the node has only just become Ready, or a pod that may be a plugin's is being replaced.
func (n *node) pluginIsStarting(mayBePlugin func(*PodState) bool) bool {
	for i := range n.listed() {
		pod := &n.states[i]
		changing := pod.Terminating || !pod.Ready && pod.Restarts == 0
		if changing && mayBePlugin(pod) && n.ago(n.progress.pods[keyOfPod(pod)].replaced) < n.SandboxGrace {
			return true
		}
	}
	return n.ago(n.progress.readySince) < n.SandboxGrace
}

// pluginMayBeStarting reports whether a canary may only be waiting for the network plugin, as during its rollout.
func (n *node) pluginMayBeStarting(canary *PodState) bool {
	return canary.Stage.In(evidence.StageSandbox|evidence.StageStop) && n.pluginIsStarting(n.mayServeNetwork)
}

// mayServeNetwork reports whether the pod may be the network plugin's or kube-proxy's.
// One that is itself stuck before its image is a fault's victim.
func (n *node) mayServeNetwork(pod *PodState) bool {
	ofHost := pod.HostNetwork && !pod.Agent && strings.HasPrefix(pod.Controller, "DaemonSet/")
	return ofHost && n.System.Includes(*pod.Pod) && pod.Stage >= evidence.StageImage
}

// mountsMayBeSlow reports whether pods that wait in silence for their volumes may only be waiting their turn.
func (n *node) mountsMayBeSlow() bool {
	return !n.Pods.Plugins.Known || n.Pods.Plugins.Attaching || n.ago(n.progress.mounted) < n.VolumeGrace/3
}
