package catalog

import "slices"

// A Word is something that nodeagent prints, and that is no problem of a node's.
type Word struct {
	Name Reason
	// Kind says where it shows.
	Kind    string
	Meaning string
}

// The kinds of words.
const (
	WorkloadWord = "A workload's own fault, in analyze and in the metrics"
	NoiseWord    = "Noise, in analyze and in the metrics"
	StepWord     = "An event"
	HoldWord     = "What holds a repair"
	StatusWord   = "A node's health or its agent's state, in status"
	HealthyWord  = "The reason of a condition that is False"
)

type meaning struct {
	name Reason
	text string
}

// Words returns the rest of what explain knows.
func Words() (words []Word) {
	add := func(kind string, meanings ...meaning) {
		for _, m := range meanings {
			words = append(words, Word{m.name, kind, m.text})
		}
	}
	add(WorkloadWord,
		meaning{"ContainerCrashing", "A container waits out a back-off. Read 'kubectl logs --previous'."},
		meaning{"ImageUnavailable", "An image's name, tag or credentials are wrong, or its registry refuses it."},
		meaning{"BadContainerSpec", "A container's command, user, mount, profile or hook does not work."},
		meaning{"BadSandboxSpec", "A pod's sysctl, host port, host name, runtime class or extra network does not work."},
		meaning{"BadLimits", "A pod's limits are too small for the runtime to start in, or too large for the kernel."},
		meaning{"MissingConfig", "A Secret, a ConfigMap, a key, a claim or a host path that a pod names is not there."},
		meaning{"ProbeFailing", "A pod's probe fails."},
		meaning{"VolumeFailing", "A volume fails for what its spec says, or waits for the control plane to attach it."},
		meaning{"WaitingForControlPlane", "A pod waits for the API server or for a controller, as it would on any node."},
		meaning{"SlowContainerCreation", "One container takes the runtime so long to make that the kubelet asks again."},
	)
	add(NoiseWord,
		meaning{"KubeletStartUp", "Every kubelet logs this while it starts, or while its network does."},
		meaning{"StatisticsUnavailable", "The kubelet could not read some usage figures, most often of a container that had just gone."},
		meaning{"CleanUp", "The kubelet is removing what a pod left behind, or finds it gone already."},
		meaning{"NameserverLimit", "The node's resolv.conf has more entries than a pod's may."},
		meaning{"UnrelatedService", "A D-Bus service that pods do not need has failed."},
	)
	add(StepWord,
		meaning{"RepairHeld", "Something stands in the way of a repair. The message names it, and explain knows that name."},
		meaning{"RepairDryRun", "With repair on, the agent would have replaced a system pod, or restarted the runtime or the kubelet."},
		meaning{"RepairStarted", "The agent has saved its evidence, taken a slot, and deleted a system pod or asked systemd for a restart."},
		meaning{"RepairCured", "The test passes again, what was restarted has stayed up, and nothing got worse."},
		meaning{"RepairUnproven", "No pod has shown a cure yet, as when the stuck ones were deleted. The next new pod decides."},
		meaning{"RepairFailed", "The step did not happen, did not cure, or did harm. The node may keep its slot until a person frees it."},
		meaning{"RepairIneffective", "A step that is no known cure did nothing, and harmed nothing. The next on the ladder follows, if there is one."},
		meaning{"WitnessesPassed", "The test that fails on this node passes on the others that it asked, so the fault is its own."},
		meaning{"WitnessesFailed", "The test that fails on this node fails on others too. The fault is shared, and nothing is done to the node."},
		meaning{"WitnessesSilent", "None of the nodes that were asked to run the same test could tell in time. The capped steps go on."},
		meaning{"ConfigRefused", "A changed config has a mistake, so the last good one stays. Try it with 'nodeagent config validate'."},
	)
	add(HoldWord,
		meaning{"NotConfirmed", "Nothing shows the fault at this moment, so a cure could not be verified."},
		meaning{"AwaitingRetry", "The kubelet has yet to fail again at the same pod, and may get past the error by itself."},
		meaning{"Paused", "The node, or the agent's namespace, has the annotation nodeagent/pause-repair."},
		meaning{"NodeLeaving", "The node is being deleted, scaled down or shut down."},
		meaning{"MachineConfigUpdate", "OpenShift is updating the node. The agent waits for its reboot, and for the fault to last five minutes."},
		meaning{"SystemdNotAnswering", "systemd or its bus does not answer, and a new kubelet or runtime would need both."},
		meaning{"KubeletNotActive", "The kubelet's unit is not active. The agent never starts a stopped kubelet."},
		meaning{"KubeletJustStarted", "The kubelet is under 30 s old."},
		meaning{"RuntimeNotActive", "The runtime has no unit, or someone has stopped or frozen it. The agent never starts a runtime."},
		meaning{"RuntimeJustStarted", "The runtime is under 30 s old."},
		meaning{"RestartStopsContainers", "The runtime's unit is not seen to keep containers running across a restart. Set KillMode=process."},
		meaning{"DependentUnits", "systemd would restart other services with the runtime, such as Docker, and not only the kubelet."},
		meaning{"DevicePluginHangsAgain", "The same device plugin has stalled the kubelet within an hour of a restart. Restart the plugin."},
		meaning{"Overloaded", "The node's processors are overloaded, so the kubelet or the runtime may be only slow. Find what takes them."},
		meaning{"StateUnusable", "The record of past repairs is damaged, is from a newer agent, or cannot be written."},
		meaning{"LastRestartDidHarm", "A recent restart killed or rejected a running pod. Repair the node by hand."},
		meaning{"TooManyAttempts", "The node has had repair.maxAttempts restarts within repair.window. Repair it by hand."},
		meaning{"Cooldown", "The last restart was too recent. The wait is repair.cooldown, and doubles with each."},
		meaning{"NoInotify", "The node has no inotify instance or watch left, or that is not known. A new kubelet or runtime might not start."},
		meaning{"ConfigChanged", "A restart would apply an untried edit to a unit, program, environment or config, or that could not be checked."},
		meaning{"DevicePods", "A running pod holds a device, or that could not be checked. A new kubelet might reject such a pod."},
		meaning{"ControlPlaneUnit", "The kubelet's unit also runs the control plane, as on a k3s or RKE2 server."},
		meaning{"APIUnreachable", "With no API server there is no slot to take. --repair-offline allows a repair for a static pod."},
		meaning{"APIRefused", "The API server refuses the agent a slot or a pause's state. Check its role and its credentials."},
		meaning{"OfflineDelay", "With no API server each node first waits a random time, up to repair.offlineDelay."},
		meaning{"RuntimeNotAnswering", "The runtime hangs, which stalls the kubelet too, and a new kubelet would not start. Restart the runtime."},
		meaning{"StaticPod", "The system pod is a static one, which a deletion does not restart. Stop its container with 'crictl stop'."},
		meaning{"UpdatedOnDelete", "The system pod's DaemonSet is updated OnDelete, so a new pod may be an upgrade."},
		meaning{"RollingOut", "The system pod's DaemonSet is being rolled out, so a new pod would be an upgrade."},
		meaning{"PodJustStarted", "The system pod is being replaced already, or is under 30 s old."},
		meaning{"PodCouldNotReturn", "A taint, or the fault itself, might keep a new system pod from starting."},
		meaning{"LiveMounts", "A running pod may have a volume of that storage driver's. The mounts of some drivers die with their pod."},
		meaning{"MayNotReplace", "The agent lacks the right to replace that pod. Install again with the config that lists it."},
		meaning{"NoSlot", "Other nodes have the fleet's repair slots. 'nodeagent status' shows which."},
	)
	words = slices.Concat(words, canaryWords(), quarantineWords(), handOverWords(), historyWords())
	add(StatusWord,
		meaning{"ok", "Its agent reports, and finds nothing."},
		meaning{"problem", "Its agent, or its pods and their events, show a problem."},
		meaning{"unknown", "It is not Ready, is under pressure or has NetworkUnavailable, or its agent is missing, silent or cannot tell. That is never healthy."},
		meaning{"not-covered", "It runs Windows, where the agent does not."},
		meaning{"reporting", "Its agent has written its conditions within two heartbeats."},
		meaning{"missing", "It has none of the agent's conditions."},
		meaning{"silent", "Its agent has missed two heartbeats, so its conditions may be stale."},
	)
	for _, c := range Conditions() {
		add(HealthyWord, meaning{c.HealthyReason, c.HealthyMessage + "."})
	}
	add(HealthyWord, meaning{"NoRecentMatch", "No rule of that condition has matched a line within its clearAfter."})
	return words
}
