package catalog

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons of PodVolumeProblem.
const (
	VolumeDriverMissing Reason = "VolumeDriverMissing"
	MountsStuck         Reason = "MountsStuck"
)

func volumeProblems() []Problem {
	return []Problem{{
		Reason: VolumeDriverMissing, Condition: PodVolumeProblem, Actionable: true, Ladder: storageLadder,
		Title:   "A storage driver that pods need is not registered with the kubelet",
		Fix:     "Check the driver's pod on this node",
		Meaning: "The driver's node plugin is not scheduled here, has crashed, or has lost its socket. Pods with its volumes wait for ever.",
		Advice: "See whether 'kubectl get csinode NODE -o yaml' lists the driver. Check that its DaemonSet tolerates the node's taints, " +
			"and read the log of its registrar. Deleting the driver's pod makes it register again.",
		Patterns: []logmatch.Pattern{
			// Every driver is missing for a moment after the kubelet starts.
			logmatch.Says("not found in the list of registered CSI drivers").
				At(evidence.NoStage|evidence.StageVolumes|evidence.StageStop).
				Naming(`driver name ([-\w.]+) not found`).
				From("kubernetes/kubernetes", "pkg/volume/csi/csi_client.go", "newCsiDriverClient").
				Example("driver name disk.example.com not found in the list of registered CSI drivers"),
			logmatch.Says("dial unix ", "plugins/", "connection refused|no such file or directory").
				At(evidence.StageVolumes|evidence.StageStop).
				Naming(`dial unix \S*plugins/([-\w.]+)/`).
				From("kubernetes/kubernetes", "pkg/volume/csi/csi_attacher.go", "MountDevice").
				Example("dial unix /var/lib/kubelet/plugins/disk.example.com/csi.sock: connect: connection refused"),
		},
		Signs: InLog(Sign{Kind: Measured, Measure: DriverAbsent, For: HostGrace, Stage: evidence.StageVolumes, Unless: PluginIsStarting}),
		Clear: Clear{Stage: evidence.StageVolumes, After: 10 * time.Minute, Unless: DriverStaysAway},
	}, {
		Reason: MountsStuck, Condition: PodVolumeProblem, Actionable: true, MayBeShared: true, Ladder: kubeletLadder,
		Title: "The volumes of unrelated pods do not mount",
		Fix:   "Check the storage driver and its server",
		Meaning: "Mounts hang or fail for several workloads, and none of them lacks a Secret, a claim or an attachment. " +
			"If the canary's do too, no driver is at fault, and nearly every new pod is hit.",
		Advice: "Read the log of the driver's pod on this node, and look for mount processes in state D. " +
			"If other nodes show the same, the fault is the storage's and not this node's.",
		ByCause: mountsStuckAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("MountVolume.SetUp failed|MountVolume.MountDevice failed|MountVolume.WaitForAttach failed|"+
				"MapVolume.|Unable to attach or mount|"+
				"Unable to mount volumes|unmounted volumes=|timeout expired waiting for volumes|"+
				"MountVolume.NewMounter init|attacher.MountDevice failed|mounter.SetUpAt failed").
				At(evidence.StageVolumes).Naming(`UniqueName: \W*kubernetes\.io/csi/([-\w.]+)\^`).Generic().
				From("kubernetes/kubernetes", "pkg/volume/util/operationexecutor/operation_generator.go", "GenerateMountVolumeFunc").
				From("kubernetes/kubernetes", "pkg/kubelet/volumemanager/volume_manager.go", "WaitForAttachAndMount").
				Example("rpc error: code = DeadlineExceeded desc = context deadline exceeded"),
			logmatch.Says("make pod data directories|making pod data directories|mkdir /").At(evidence.NoStage).
				Matching(`pod data directories|^mkdir /\S+/pods/[-0-9a-f]{32,36}\b`).
				Because(causeNoPodFolders).Generic().
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "SyncPod").
				Example("error making pod data directories: a cause never seen"),
		},
		CatchAll: evidence.StageVolumes,
		Needs:    []evidence.Source{evidence.PodsSource, evidence.CgroupsSource},
		Signs: InLog(
			Sign{Kind: PodsStuck, Stage: evidence.StageVolumes, Errors: AnyError, For: VolumeGrace},
			Sign{Kind: PodsStuck, Stage: evidence.StageVolumes, Errors: AnyError, For: ThirdOfVolumeGrace, Unless: MountsMayBeSlow},
			Sign{Kind: CanaryFails, Stage: evidence.StageVolumes, Errors: AnyError, For: TwiceCanaryGrace},
		),
		Clear:  Clear{Stage: evidence.StageVolumes, After: 10 * time.Minute},
		Causes: []Reason{VolumeDriverMissing, FilesystemReadOnly, FilesystemFull, APIConnectionStuck, TooManyUnits, SystemdUnresponsive, DBusUnresponsive},
	}}
}
