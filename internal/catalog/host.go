package catalog

import (
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons of KubeletSyncProblem that lie in the host's filesystems.
const (
	FilesystemReadOnly Reason = "FilesystemReadOnly"
	FilesystemFull     Reason = "FilesystemFull"
)

// writingStages are those at which a pod needs the node to write files.
// That of the image is left out, since a pull may only be slow.
const writingStages = evidence.StageCgroup | evidence.StageVolumes | evidence.StageSandbox | evidence.StageContainer

const (
	// nodeFolder finds a path in a folder of the kubelet or the runtime, wherever that is, and captures the folder.
	nodeFolder = `(?:^|[\s"'=\x60])((?:/[-\w.]+)*?/(?:kubelet|containerd|containers|crio|docker|rancher|runc|crun|cni|netns|log/pods))` +
		`(?:/[^\s:]*)?\W*: `
	readOnlyFolder = nodeFolder + "[Rr]ead-only file system"
	fullFolder     = nodeFolder + "[Nn]o space left on device"

	// The kernel also says "no space left on device" for cgroups, watches and namespaces.
	notAboutDisks = "/sys/fs/cgroup|inotify|watch|unshare|clone: "
)

func hostProblems() []Problem {
	return []Problem{{
		Reason: FilesystemReadOnly, Condition: KubeletSyncProblem, Actionable: true,
		Title: "A filesystem that pods need has become read-only",
		Fix:   "Drain the node, and check its disk",
		Meaning: "The kubelet's folder, the runtime's or /run cannot be written, so no new pod can be set up. " +
			"The kernel does this to a filesystem in which it has met an error.",
		Advice: "Read 'journalctl -k' for the error. Drain the node, then check the filesystem or replace the disk. " +
			"Do not restart the kubelet: it will not come back.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("read-only file system").At(logmatch.RuntimeStages).Unless("/sys/fs/cgroup").Matching(readOnlyFolder).
				Naming(readOnlyFolder).Conclusive().
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "SyncPod").
				Example("mkdir /var/lib/kubelet/pods/1: read-only file system"),
			logmatch.Says("read-only file system").At(evidence.StageImage).Matching(readOnlyFolder).Naming(readOnlyFolder).
				From("containerd/containerd", "internal/cri/server/images/image_pull.go", "pullImageWithLocalPull").
				Example("mkdir /var/lib/containerd/io.containerd.content.v1.content/ingest/12ab: read-only file system"),
		},
		Needs: []evidence.Source{evidence.HostSource},
		Signs: InLog(Sign{Kind: Measured, Measure: DiskReadOnly, For: HostGrace, Stage: writingStages}),
		Clear: untilPodsStart,
	}, {
		Reason: FilesystemFull, Condition: KubeletSyncProblem, Actionable: true,
		Title: "A filesystem that pods need is full",
		Fix:   "Make room in it",
		Meaning: "The kubelet's folder, the runtime's or /run has no bytes or no inodes left. " +
			"The kubelet evicts pods for the first two, if it notices in time, and does not watch /run at all.",
		Advice: "See 'df -h' and 'df -i' for the path, and find what fills it with 'du -x'. In /run the usual causes are a " +
			"volatile journal, and the files that exec probes leave under the runtime's state.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("no space left on device").At(logmatch.RuntimeStages).Unless(notAboutDisks).Matching(fullFolder).
				Naming(fullFolder).Conclusive().
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "SyncPod").
				From("containerd/containerd", "internal/cri/server/container_create.go", "createContainer").
				Example("write /run/containerd/io.containerd.runtime.v2.task/k8s.io/12ab/options.json: no space left on device").
				SeenOnCRIO(`creating pod sandbox with name "k8s_web": write /var/lib/containers/storage/overlay-layers/.tmp-volatile-layers.json12: ` +
					"no space left on device"),
			logmatch.Says("no space left on device").At(evidence.StageImage).Naming(fullFolder).
				From("containerd/containerd", "core/unpack/unpacker.go", "unpack").
				Example("failed to extract layer: write /var/lib/containerd/tmpmounts/a: no space left on device"),
			logmatch.Says("no space left on device").At(evidence.StageSandbox|evidence.StageContainer).
				Unless(notAboutDisks+"|failed (add)|CNI").
				Because("a folder of the runtime").Generic().
				From("containerd/containerd", "internal/cri/server/container_start.go", "StartContainer").
				Example("failed to create containerd task: write: no space left on device"),
		},
		// An image that is too large fills the disk only until its pull has failed.
		MeasuredAt: evidence.StageImage,
		Needs:      []evidence.Source{evidence.HostSource},
		Signs:      InLog(Sign{Kind: Measured, Measure: DiskFull, For: HostGrace, Stage: writingStages}),
		Clear:      untilPodsStart,
	}}
}
