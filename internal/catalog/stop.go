package catalog

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// PodsNotStopping is the reason of PodTerminationProblem.
const PodsNotStopping Reason = "PodsNotStopping"

func stopProblems() []Problem {
	return []Problem{{
		Reason: PodsNotStopping, Condition: PodTerminationProblem, Actionable: true, Ladder: stopLadder,
		Title: "Pods stay Terminating, past their grace periods",
		Fix:   "Find what holds them",
		Meaning: "The kubelet cannot kill their containers, take down their network or unmount their volumes. Drains and " +
			"StatefulSets wait for them. A pod that only waits for a finalizer has stopped, and does not count.",
		Advice: "Read the error in the evidence. Look for processes in state D, and run 'fuser -vm' on a mount that is busy. " +
			"Do not delete the pods by force: their processes stay, and a StatefulSet would then run the same identity twice.",
		ByCause: podsNotStoppingAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("unable to signal init|unknown error after kill", "permission denied").At(evidence.StageStop).
				Because(causeNoSignal).
				From("opencontainers/runc", "libcontainer/container_linux.go", "signalInit").
				Example("unknown error after kill: runc did not terminate successfully: unable to signal init: permission denied"),
			logmatch.Says("remove netns", "device or resource busy").At(evidence.StageStop).
				Because(causeNamespaceBusy).
				From("containerd/containerd", "pkg/netns/netns_linux.go", "Closed").
				Example("remove netns: unlinkat /var/run/netns/cni-12ab: device or resource busy"),
			pluginRefused(evidence.StageStop),
			// A driver answers with Aborted for as long as its first call hangs on the mount.
			logmatch.Says("UnmountVolume.TearDown failed",
				"stale file handle|stale NFS file handle|transport endpoint is not connected|An operation with the given Volume").
				At(evidence.StageStop).Because(causeStaleMount).
				ReportedAt("https://github.com/kubernetes-csi/csi-driver-nfs/issues/649").
				Example("UnmountVolume.TearDown failed: code = Aborted desc = An operation with the given Volume ID a already exists").
				Example("UnmountVolume.TearDown failed: stat /var/lib/kubelet/pods/1/volumes/a/mount: stale file handle"),
			logmatch.Says("failed to destroy network for|failed to teardown pod").At(evidence.StageStop).
				Because(causePluginFails).Generic().
				From("containerd/containerd", "internal/cri/server/sandbox_stop.go", "stopPodSandbox").
				Example(`failed to destroy network for sandbox "12ab": a cause never seen`),
			logmatch.Says("UnmountVolume.TearDown failed|mounted volumes=[").At(evidence.StageStop).
				Because(causeNoUnmount).Generic().
				From("kubernetes/kubernetes", "pkg/volume/util/operationexecutor/operation_generator.go", "GenerateUnmountVolumeFunc").
				From("kubernetes/kubernetes", "pkg/kubelet/volumemanager/volume_manager.go", "WaitForUnmount").
				Example("mounted volumes=[data]: context deadline exceeded"),
			logmatch.Says(logmatch.StopPhrases).At(evidence.StageStop).Generic().
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "SyncTerminatingPod").
				Example("a cause never seen"),
		},
		CatchAll: evidence.StageStop,
		Needs:    []evidence.Source{evidence.PodsSource},
		Signs: InLog(
			Sign{Kind: PodsStuck, Stage: evidence.StageStop, Errors: AnyError, For: StopGrace},
			Sign{Kind: PodsStuck, For: ThirdOfStopGrace},
			Sign{Kind: CanaryFails, Stage: evidence.StageStop, Errors: AnyError, For: FourCanaryGraces},
		),
		Clear: Clear{Stage: evidence.StageStop, After: 10 * time.Minute},
		Causes: runtimeCauses(PLEGUnhealthy, KubeletStalled, FilesystemReadOnly, FilesystemFull, DBusUnresponsive, SystemdUnresponsive,
			SandboxFailing),
	}}
}
