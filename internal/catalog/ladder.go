package catalog

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Repair is what the agent could do about a finding.
type Repair string

// The repairs.
const (
	NoRepair         Repair = "none"
	ReplaceSystemPod Repair = "replace-system-pod"
	RestartRuntime   Repair = "restart-runtime"
	RestartKubelet   Repair = "restart-kubelet"
)

// RepairOf returns the repair that starts one part afresh.
func RepairOf(part evidence.Part) Repair {
	switch part {
	case evidence.PartKubelet:
		return RestartKubelet
	case evidence.PartRuntime:
		return RestartRuntime
	}
	return ReplaceSystemPod
}

// A Ladder holds the parts that serve a stage. They are started afresh one at a time, in their order, until the stage's test passes.
type Ladder struct {
	Parts evidence.Part
	// ByCause holds the parts that are left when the test's error has a known cause. The empty cause is that of any other error.
	ByCause map[string]evidence.Part
}

// RuledOut returns the parts that cannot be behind an error with that cause.
func (l Ladder) RuledOut(cause string) evidence.Part {
	left, known := l.ByCause[cause]
	if !known {
		left, known = l.ByCause[""]
	}
	if !known {
		return 0
	}
	return l.Parts &^ left
}

// String lists the parts in their order.
func (l Ladder) String() string {
	var names []string
	for _, part := range l.Parts.Each() {
		names = append(names, part.String())
	}
	return strings.Join(names, ", then ")
}

const daemons = evidence.PartRuntime | evidence.PartKubelet

// The ladder of each stage. A problem whose cause no restart removes, such as a full disk, has none.
var (
	// kubeletLadder is for the stages that the kubelet does alone: admission, the cgroup, and volumes that need no driver.
	// A device plugin's pod is not on it, since a kubelet that waits for the plugin cannot stop that pod.
	kubeletLadder = Ladder{Parts: evidence.PartKubelet}
	runtimeLadder = Ladder{Parts: evidence.PartRuntime}
	storageLadder = Ladder{Parts: evidence.PartStorage}
	devicesLadder = Ladder{Parts: evidence.PartDevices}

	// Both runtimes put words of their own before a network plugin's error, so an error without them is not the plugin's.
	// The plugin's pod needs a sandbox too, and would not come back.
	sandboxLadder = Ladder{Parts: evidence.PartNetwork | daemons, ByCause: map[string]evidence.Part{
		causeNoAddress: evidence.PartNetwork, causePluginBroken: evidence.PartNetwork, causePluginMisfit: evidence.PartNetwork,
		causePluginRefused: evidence.PartNetwork, causePluginFails: evidence.PartNetwork, causePluginGone: evidence.PartNetwork,
		causeNamesHeld: evidence.PartNetwork | daemons, causeSlowRuntime: evidence.PartNetwork | daemons,
		causeNoPauseImage: 0, "": daemons,
	}}
	imageLadder     = Ladder{Parts: daemons, ByCause: map[string]evidence.Part{causeStoreFails: evidence.PartRuntime}}
	containerLadder = Ladder{Parts: daemons, ByCause: map[string]evidence.Part{
		causeNoShim: 0, causeNoConmon: 0, causeDeviceRules: 0, causeNoAppArmor: 0,
	}}
	stopLadder = Ladder{Parts: evidence.PartNetwork | daemons, ByCause: map[string]evidence.Part{
		causePluginRefused: evidence.PartNetwork, causePluginFails: evidence.PartNetwork, causeNoUnmount: evidence.PartKubelet,
		causeNoSignal: 0, causeNamespaceBusy: 0, causeStaleMount: 0, "": daemons,
	}}

	// These are for the paths of a pod that runs. A network plugin may do kube-proxy's work too.
	probeLadder      = Ladder{Parts: daemons}
	podNetworkLadder = Ladder{Parts: evidence.PartNetwork}
	serviceLadder    = Ladder{Parts: evidence.PartProxy | evidence.PartNetwork}
	dnsLadder        = Ladder{Parts: evidence.PartDNS | evidence.PartProxy | evidence.PartNetwork}
)

// The causes that narrow a ladder.
const (
	causeNoAddress     = "the pod network has no free address"
	causePluginBroken  = "the network plugin is broken"
	causePluginGone    = causePluginBroken + ", since its program is gone"
	causePluginMisfit  = "the network plugin does not fit its config"
	causePluginRefused = "the API server refuses the network plugin"
	causePluginFails   = "the network plugin fails"
	causeNamesHeld     = "the runtime still holds their names"
	causeSlowRuntime   = "the runtime does not answer in time"
	causeNoPauseImage  = "the pause image cannot be had"
	causeStoreFails    = "the runtime's store fails"
	causeNoShim        = "the OCI runtime or its shim does not run"
	causeNoConmon      = "conmon cannot be run, or ends at once"
	causeDeviceRules   = "the runtime cannot set their rules for devices"
	causeNoAppArmor    = "the runtime cannot load its default AppArmor profile"
	causeNoSignal      = "the runtime may not signal their processes"
	causeNamespaceBusy = "something holds their network namespaces"
	causeStaleMount    = "a mount is stale, or hangs"
	causeNoUnmount     = "their volumes do not unmount"
)
