package catalog

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A Sign is one way in which a problem shows. Any one of a problem's signs makes a finding, and their order does not matter.
type Sign struct {
	Kind Kind
	// For is how long it must last.
	For Delay
	// Stage is where the pods or the canary are stuck. For a measurement it holds the stages whose pods are its victims.
	Stage  evidence.Stage
	Errors Errors
	// LinesOf names another problem whose patterns this sign reads.
	LinesOf Reason
	// Registries is the fewest that failing pods must pull from, since one registry may be down for every node.
	Registries int

	// Paths is for PathsFail, and Probe is the cause of the failures that ProbesFail reads.
	Paths evidence.Path
	Probe string

	Measure Measure
	// Terse keeps the measurement's detail out of the message, where the title says it all.
	Terse bool

	Count Count
	// Times is for a count that has no threshold in the config.
	Times int

	// Saved is for InSavedFiles. An outage lasts to the end of a log that stops within Silence of its last line.
	Saved   SavedSign
	Silence time.Duration
	// Flaw is for InObjects.
	Flaw Flaw

	// SavedOnly limits the sign to saved logs, where there is no node to ask.
	SavedOnly bool
	// Unless turns the sign off while that fact holds.
	Unless Fact
	// While ConfirmedBy holds, the finding rests on a measurement, and one stuck workload is enough.
	ConfirmedBy Fact
}

// A Kind names one of the engine's detectors. Where several signs show, the earliest kind gives the message its detail.
type Kind int

// The kinds of detector.
const (
	// Measured finds a measurement that stays bad.
	Measured Kind = iota + 1
	// PodsStuck finds pods of unrelated workloads that are stuck at a stage. At the cgroup stage one pod is enough.
	PodsStuck
	// CanaryFails finds the agent's own pod stuck.
	CanaryFails
	// PathsFail finds a path that the agent's own pod cannot use, though it has passed here or on a witness.
	PathsFail
	// ProbesFail finds running pods of unrelated workloads whose probes keep failing in one way.
	ProbesFail
	// Counted finds something that has happened too often within a window.
	Counted
	// LineRecurs finds a line about the whole node that keeps coming.
	LineRecurs
	// InSavedFiles finds what only saved files are judged for.
	InSavedFiles
	// InObjects finds a flaw in a workload, an operator or a node's object, which no agent sees.
	InObjects
)

// Errors says which errors a sign reads.
type Errors int

// The choices of errors.
const (
	// OwnError is one that the problem's patterns match.
	OwnError Errors = iota
	// AnyError is whatever the kubelet says, and its silence too.
	AnyError
	// NoError is silence alone.
	NoError
)

// A Delay names a duration as the config and the runbook do.
type Delay string

// The delays. The empty one is no delay.
const (
	TwoTicks           Delay = "two ticks"
	AdmissionGrace     Delay = "admissionGrace"
	PodCgroupGrace     Delay = "podCgroupGrace"
	VolumeGrace        Delay = "volumeGrace"
	SandboxGrace       Delay = "sandboxGrace"
	StartGrace         Delay = "startGrace"
	CanaryGrace        Delay = "canaryGrace"
	TwiceCanaryGrace   Delay = "twice canaryGrace"
	FourCanaryGraces   Delay = "four times canaryGrace"
	ThirdOfVolumeGrace Delay = "a third of volumeGrace"
	PullGrace          Delay = "pullGrace"
	StopGrace          Delay = "stopGrace"
	ThirdOfStopGrace   Delay = "a third of stopGrace"
	SystemdGrace       Delay = "systemdGrace"
	LogGrace           Delay = "logGrace"
	HostGrace          Delay = "hostGrace"
)

// A Measure is something that a source can show to be wrong. Its value is its clause in the runbook.
type Measure string

// The measurements.
const (
	CgroupLimitUsedUp Measure = "Such a limit is used up"
	KubepodsAbsent    Measure = "kubepods is absent"
	ControllerAbsent  Measure = "kubepods lacks a controller that the root has"
	DiskReadOnly      Measure = "The filesystem is read-only"
	DiskFull          Measure = "The filesystem is full"
	PIDsUsedUp        Measure = "Under 1% of process IDs are left"
	InotifyUsedUp     Measure = "The agent can make no inotify watch"
	FilesUsedUp       Measure = "Under 1% of the kernel's file handles are left"
	TableRefuses      Measure = "The kernel keeps refusing entries, in a conntrack table that is 90% full or in a neighbour table,"
	LimitIsNear       Measure = "Such a limit is 90% used, or the agent can make no inotify watch,"
	RuntimeFrozen     Measure = "The runtime uses no CPU, though the kubelet does,"
	UnitsOverLimit    Measure = "systemd counts more than maxUnits units or maxJobs jobs"
	BusTimesOut       Measure = "systemd answers on its private socket, and calls over the bus time out"
	SystemdTimesOut   Measure = "Calls over the bus and over the private socket time out"
	ProbeSliceFails   Measure = "The agent's own slice fails"
	DriverAbsent      Measure = "A pod waits for a driver that is not registered or whose pod is not ready, and that has been here, has a pod here, " +
		"or is wanted by as many workloads as 'owners' says,"
	DevicesAbsent     Measure = "The node has devices of a kind, and none is healthy,"
	ProbeScopeRefused Measure = "systemd refuses the agent's question about a scope"
)

// A Count is something that must happen often enough within a window. Its value is its sentence in the runbook.
type Count string

// The counts.
const (
	KubeletDeaths   Count = "The kubelet dies of it twice, or dies of it and stays down."
	KubeletRestarts Count = "systemd restarts the kubelet kubeletCrashes times in five minutes. Restarts by a person do not count."
	RuntimeDeath    Count = "systemd has logged it in the last ten minutes."
	RuntimeDeaths   Count = "systemd logs three deaths of the runtime, each within 15 minutes of the last. That holds until the " +
		"runtime has lived two and a half times as long as between the last two, or 15 minutes."
	LeftoverCgroups Count = "A pod's cgroup is still there orphanGrace after the pod has gone."
	DroppedLines    Count = "journald has said so in the last ten minutes."
	LoggedTries     Count = "It has been logged in the last ten minutes."

	FailedProxyChecks Count = "kube-proxy's health check has hung or failed for sandboxGrace, and no new endpoint has passed since."
	UnreadyOnlyHere   Count = "In a view of the cluster, pods of as many workloads as 'owners' says have run here for startGrace with none ready, " +
		"and each is ready on two other nodes or more. The canary has not passed every path since."

	RefusedSystemPods Count = "A system pod is Failed with a reason of admission, is younger than rejectionAge, and has no ready " +
		"successor on this node. Or the kubelet's log shows it refuse one whose status does not say so."
	RefusedOtherPods Count = "A pod that is no system pod is Failed with a reason of admission, is younger than rejectionAge, and has " +
		"no ready successor on this node. Or a saved log shows the kubelet refuse one."
	RefusedForDevices Count = "The kubelet has refused two pods for a device plugin's fault. Each is Failed, is younger than " +
		"rejectionAge and has no successor that got such devices, or its refusal has been logged in the last ten minutes."
	SystemPodRestarts Count = "A container of a system pod has restarted podRestarts times. It waits out a back-off of 40 s or more, or, " +
		"where the kubelet caps that lower, it has restarted at least every two minutes. " +
		"That holds until the pod is gone, or the container has run for a minute and for twice as long as last time. " +
		"In a saved log, the kubelet tells of such a back-off three times, over startGrace."
	SystemPodReplacements Count = "One revision of one owner has a pod deleted and another made within 30 s, 'replacements' times within " +
		"churnWindow. Rollouts, scaling, Jobs and a cordoned node do not count."
)

// A Fact about the node rules a sign out, or confirms it. Its value is its clause in the runbook.
type Fact string

// The facts.
const (
	SlicesTakeDelegate  Fact = "systemd takes Delegate= on slices"
	SystemdIsSilent     Fact = "the bus does not answer the agent either"
	OnlyBusIsSilent     Fact = "systemd answers the agent on its private socket"
	DriversDiffer       Fact = "the node shows both drivers in use"
	CgroupLimitIsSeen   Fact = "a limit is being measured"
	KubepodsIsNotNeeded Fact = "the kubelet is starting, or has never needed it"
	KubepodsIsCgroupfs  Fact = "kubepods is not systemd's"
	NoCgroupIsOverdue   Fact = "no pod's cgroup is overdue"
	CgroupsAreMade      Fact = "the cgroups can be seen, or another pod has got one meanwhile"
	KubeletIsQuiet      Fact = "the kubelet does not complain of it"
	RuntimeSeemsDown    Fact = "the node is not Ready or the runtime uses no CPU"
	RuntimeMayBeStopped Fact = "systemd has not since shown the runtime running"
	RuntimeWasRestarted Fact = "systemd counts as many restarts of its own"
	ImagesMayArrive     Fact = "an image has been seen to arrive in that time, or that cannot be measured"
	MountsMayBeSlow     Fact = "a volume is being attached, or another pod has got a driver's volume in that time"
	PluginIsStarting    Fact = "the node or its kubelet has just started, or a plugin's pod is being replaced"
	DriverStaysAway     Fact = "the driver has not registered, for up to ten minutes after the last pod that wanted it"
	MayBeExplained      Fact = "the node's agent reports, or has left a problem that stops new pods, or the pods' events were not listed"
)

// InLog returns the ways in which a line that a problem's patterns match is confirmed, and then any other signs.
func InLog(others ...Sign) []Sign {
	return slices.Concat([]Sign{
		{Kind: PodsStuck, Stage: evidence.StageCgroup, For: PodCgroupGrace},
		{Kind: PodsStuck, For: SandboxGrace},
		{Kind: CanaryFails, For: CanaryGrace},
		{Kind: Counted, Count: KubeletDeaths},
		{Kind: LineRecurs, SavedOnly: true},
	}, others)
}

// Clear says what counts as recovery once no sign shows. With the zero value nothing more is needed.
type Clear struct {
	// Stage is the one that a pod must pass, unless the finding had its own. Deleting the stuck pods passes none.
	Stage evidence.Stage
	// Restart accepts a new kubelet, and After a time with no sign of the problem. Neither counts while a victim still waits.
	Restart bool
	After   time.Duration
	// OwnImage means that the canary, which has another image, does not count as a pod that passes.
	OwnImage bool
	// OnlyCanary means that nothing but a canary's pass, or After, is enough.
	OnlyCanary bool
	// Unless keeps the finding while that fact holds, whatever else shows.
	Unless Fact
}
