package catalog

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons of KubeletSyncProblem for which a pod's sandbox, image or container fails.
const (
	ImageStoreDamaged     Reason = "ImageStoreDamaged"
	SandboxFailing        Reason = "SandboxFailing"
	ContainerNameReserved Reason = "ContainerNameReserved"
	ContainerStartFailing Reason = "ContainerStartFailing"
	ImagePullsStuck       Reason = "ImagePullsStuck"
)

const (
	// needsImages are the stages that read the runtime's store of images.
	needsImages = evidence.StageSandbox | evidence.StageImage | evidence.StageContainer
	// layerName captures the folder of a layer, or else its digest.
	layerName = `(/[-\w./]*/(?:snapshots|overlay2?)/(?:l/)?\w+(?:/fs)?)\b|(?:blob|digest|snapshot|parent) \W*(sha256:[0-9a-f]+)`
)

// untilPodsStart clears a fault that may have ended unseen, as when a network plugin comes back.
var untilPodsStart = Clear{Stage: evidence.StageSandbox, After: 10 * time.Minute}

// runtimeCauses adds the problems that leave the kubelet with no runtime, since whatever one of them causes the other does too.
func runtimeCauses(more ...Reason) []Reason {
	return append(more, RuntimeCrashLooping, RuntimeUnavailable)
}

// startCauses are the problems that can keep a sandbox or a container from starting.
func startCauses(more ...Reason) []Reason {
	return append(runtimeCauses(more...), FilesystemReadOnly, FilesystemFull, PLEGUnhealthy, KernelLimitReached, ImageStoreDamaged,
		CgroupDriverMismatch, CgroupLimitReached, CgroupControllerMissing, CPUQuotaRejected, PodCgroupMissing,
		DBusUnresponsive, SystemdUnresponsive, TooManyUnits, SliceCreationFailed, ScopeDelegationRefused)
}

// pluginRefused is for a network plugin whose credentials have lapsed. It needs them to take a sandbox down too.
func pluginRefused(stages evidence.Stage) logmatch.Pattern {
	return logmatch.Says("error getting ClusterInformation|Multus: ", "Unauthorized|certificate has expired|certificate signed by unknown").
		At(stages).Because(causePluginRefused).
		ReportedAt("https://github.com/projectcalico/calico/issues/9428").
		ReportedAt("https://github.com/kubernetes-sigs/kubespray/issues/12002").
		Example("error getting ClusterInformation: connection is unauthorized: Unauthorized")
}

func startProblems() []Problem {
	return []Problem{{
		Reason: ImageStoreDamaged, Condition: KubeletSyncProblem, Actionable: true, SparesCanary: true,
		Title: "The runtime's store of images is damaged",
		Fix:   "Remove the image, so that it is pulled again",
		Meaning: "The runtime lists an image whose layer or snapshot is gone, often after a power cut, a full disk or a clean-up by hand. " +
			"It does not pull an image that it believes it has.",
		Advice: "Run 'crictl rmi' on the image that the evidence names, and delete the stuck pods. If many images are hit, drain " +
			"the node, stop the runtime and empty its store: 'crio wipe --force' on CRI-O.",
		ByCause: imageStoreDamagedAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("layer not known|failed to create prepare snapshot dir|failed to stat parent").
				At(evidence.StageSandbox|evidence.StageContainer).
				Unless("no space left|read-only file system|disk quota").Naming(layerName).Conclusive().
				From("containers/container-libs", "storage/types/errors.go", "ErrLayerUnknown").
				From("containerd/containerd", "plugins/snapshots/overlay/overlay.go", "createSnapshot").
				SeenOnCRIO(`creating pod sandbox with name "k8s_web": layer not known`).
				Example("failed to stat parent: stat " +
					"/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/7/fs: no such file"),
			logmatch.Says("failed to get reader from content store").At(needsImages).Matching(`blob not found: not found\W*$`).
				Naming(layerName).Conclusive().
				From("containerd/containerd", "core/diff/apply/apply.go", "Apply").
				Example("failed to get reader from content store: blob sha256:12ab expected at /var/lib/containerd/a: " +
					"blob not found: not found"),
			logmatch.Says("failed to get reader from content store|layer not known|locating item named|"+
				"missing parent |parent snapshot |"+
				"failed to stat parent|error unpacking image|content digest sha256:").
				At(needsImages).Matching(`not found|not known|not exist|no such file`).
				Naming(layerName).
				From("containerd/containerd", "core/snapshots/storage/bolt.go", "CreateSnapshot").
				From("containerd/containerd", "core/metadata/snapshot.go", "createSnapshot").
				From("containers/container-libs", "storage/store.go", "ImageBigData").
				Example("error unpacking image: parent snapshot sha256:12ab does not exist: not found"),
			// A client of containerd's, such as ctr, says this with no word of a stage.
			logmatch.Says("failed to get reader: content digest sha256:", ": not found").At(evidence.NoStage).Naming(layerName).
				ReportedAt("https://github.com/containerd/containerd/issues/12243").
				Example("failed to get reader: content digest sha256:12ab: not found"),
			// The kubelet has just been told that the image is there.
			logmatch.Says("image not known").At(evidence.StageSandbox|evidence.StageContainer).
				From("containers/container-libs", "storage/types/errors.go", "ErrImageUnknown").
				Example(`creating pod sandbox with name "k8s_web": image not known`),
			// The path in these is a new one at each try, so it is not named.
			logmatch.Says("failed to mount rootfs component|creating overlay mount to|/tmpmounts/containerd-mount",
				"no such file or directory|invalid argument").
				At(evidence.StageSandbox|evidence.StageContainer).Matching(`failed to mount|overlay mount`).
				Because(causeLayerUnmountable).
				From("containerd/containerd", "cmd/containerd-shim-runc-v2/runc/container.go", "NewContainer").
				From("containers/container-libs", "storage/drivers/overlay/overlay.go", "get").
				Example("creating overlay mount to /var/lib/containers/storage/overlay/12ab/merged: no such file or directory"),
			// A path below a layer's own folder is the image's.
			logmatch.Says("io.containerd.snapshotter.|io.containerd.content.|/storage/overlay|/docker/overlay2/").At(needsImages).
				Matching(`(\.content\.v1\S*|\.snapshotter\.v1\.\w+(/snapshots)?(/[-\w]+)?(/fs)?|/overlay[-\w]*(/l)?(/\w+)?(/diff|/link|/lower|/work)?)\W*: ` +
					`(no such file|invalid argument|file exists|structure needs cleaning)`).Naming(layerName).
				ReportedAt("https://github.com/containerd/containerd/issues/7834").
				Example("readlink /var/lib/containers/storage/overlay/l/ABCD: no such file or directory").
				SeenOnCRIO(`creating read-write layer with ID "12ab": Stat /var/lib/containers/storage/overlay/34cd/diff: no such file or directory`),
		},
		// A lost layer does not come back by itself, so a second try is enough.
		Signs:  InLog(Sign{Kind: PodsStuck, For: TwoTicks}),
		Clear:  Clear{Stage: evidence.StageContainer, After: 10 * time.Minute, OwnImage: true},
		Causes: []Reason{FilesystemReadOnly, FilesystemFull},
	}, {
		Reason: SandboxFailing, Condition: KubeletSyncProblem, Actionable: true, MayBeShared: true, Ladder: sandboxLadder,
		Title: "The runtime cannot make pod sandboxes",
		Fix:   "Check the network plugin and the runtime",
		Meaning: "A sandbox is a pod's namespaces, address and pause container. When it fails for unrelated workloads, the fault " +
			"is the node's.",
		Advice:  "Read the error in the evidence, the log of containerd or CRI-O, and that of the network plugin's pod on this node.",
		ByCause: sandboxFailingAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("no IP addresses available|range is full|No more free affine blocks").
				Because(causeNoAddress).Conclusive().
				From("containernetworking/plugins", "plugins/ipam/host-local/backend/allocator/allocator.go", "Get").
				From("projectcalico/calico", "libcalico-go/lib/ipam/ipam.go", "autoAssign").
				Example("failed to allocate for range 0: no IP addresses available in range set: 192.0.2.1-192.0.2.254"),
			// Where addresses are fetched on demand, a pod's first try often fails.
			logmatch.Says("failed to assign an IP address|No available addresses|no available IP|No IPs available|"+
				"no IPs currently available|all CIDR ranges are exhausted|no more free IPs|per host block limit").
				Because(causeNoAddress).
				From("cilium/cilium", "pkg/ipam/pool.go", "allocateNext").
				ReportedAt("https://github.com/aws/amazon-vpc-cni-k8s/issues/3494").
				Example("add cmd: failed to assign an IP address to container"),
			logmatch.Says("failed to get sandbox image|failed pulling image|failed to pull image|"+
				"pinging container registry|initializing source").
				At(evidence.StageSandbox).Because(causeNoPauseImage).Conclusive().
				From("containerd/containerd", "internal/cri/server/sandbox_run.go", "ensurePauseImageExists").
				From("cri-o/cri-o", "server/sandbox_run_linux.go", "runPodSandbox").
				Example(`failed to pull image "registry.example/pause:3": failed to do request: dial tcp: i/o timeout`).
				SeenOnCRIO(`creating pod sandbox with name "k8s_web": unable to pull image or OCI artifact: pull image err: initializing source ` +
					`docker://10.0.2.2:1/pause:3: pinging container registry 10.0.2.2:1: Get "https://10.0.2.2:1/v2/": dial tcp 10.0.2.2:1: ` +
					`connect: connection refused`),
			logmatch.Says("failed to find plugin").At(evidence.StageSandbox|evidence.NoStage).Because(causePluginGone).
				From("containernetworking/cni", "pkg/invoke/find.go", "FindInPath").
				Example(`failed to find plugin "bridge" in path [/opt/cni/bin]`),
			logmatch.Says("failed to load flannel|/run/flannel/subnet.env|"+
				"/var/lib/calico/nodename|already has an IP address different|"+
				"unable to connect to Cilium|cilium.sock|127.0.0.1:50051|no CNI configuration file|failed to send CNI request|"+
				"cni plugin not initialized").At(evidence.StageSandbox|evidence.NoStage).Because(causePluginBroken).
				From("containernetworking/plugins", "plugins/main/bridge/bridge.go", "ensureAddr").
				From("flannel-io/cni-plugin", "flannel.go", "cmdAdd").
				From("cilium/cilium", "plugins/cilium-cni/cmd/cmd.go", "Add").
				From("projectcalico/calico", "cni-plugin/pkg/plugin/plugin.go", "cmdAdd").
				// CRI-O says this when the config is there and its program is not.
				SeenOnCRIO("failed to create pod network sandbox k8s_web_shop_1_0(12ab): no CNI configuration file in /etc/cni/net.d/. " +
					"Has your network provider started?"),
			logmatch.Says("incompatible CNI versions|unsupported CNI result version|does not support config version").
				At(evidence.StageSandbox).Because(causePluginMisfit).
				From("containernetworking/cni", "pkg/skel/skel.go", "checkVersionAndCall").
				From("containernetworking/cni", "libcni/api.go", "validatePlugin").
				Example(`incompatible CNI versions; config is "1.1.0", plugin supports ["0.4.0" "1.0.0"]`),
			pluginRefused(evidence.StageSandbox | evidence.NoStage),
			logmatch.Says("failed to reserve sandbox name|error reserving pod name|already in use by|"+logmatch.StillCreatingPhrase).At(evidence.StageSandbox).
				Because(causeNamesHeld).Generic().
				From("containerd/containerd", "internal/cri/server/sandbox_run.go", "RunPodSandbox").
				From("cri-o/cri-o", "internal/lib/container_server.go", "ReservePodName").
				Example(`failed to reserve sandbox name "web_shop_1_0": name "web_shop_1_0" is reserved for "12ab"`).
				SeenOnCRIO("Creation of sandbox k8s_web_shop_1_0 not yet finished. Currently at stage sandbox network creation. " +
					"Waiting up to 4m15.99515016s for it to finish"),
			logmatch.Says("failed to setup network for sandbox|failed to set up pod|"+
				"failed to create pod network sandbox|Error adding network|"+
				"Error while adding to cni|failed (add)").At(evidence.StageSandbox|evidence.NoStage).
				Because(causePluginFails).Generic().
				From("containerd/containerd", "internal/cri/server/sandbox_run.go", "RunPodSandbox").
				From("cri-o/cri-o", "server/sandbox_network.go", "networkStart").
				Example(`failed to setup network for sandbox "12ab": a cause never seen`),
			logmatch.Says("failed to destroy network for|failed to teardown pod").At(evidence.StageSandbox).
				Because(causePluginFails).Generic().
				From("containerd/containerd", "internal/cri/server/sandbox_stop.go", "stopPodSandbox").
				Example(`failed to destroy network for sandbox "12ab": a cause never seen`),
			// This is all that the kubelet learns while CRI-O holds a name: CRI-O waits until the call has timed out.
			logmatch.Says("desc = context deadline exceeded").At(evidence.StageSandbox).
				Because(causeSlowRuntime).Generic().
				SeenOnCRIO("rpc error: code = DeadlineExceeded desc = context deadline exceeded"),
			logmatch.Says(logmatch.SandboxPhrases+"|"+logmatch.TeardownPhrase).At(evidence.StageSandbox).Generic().
				From("kubernetes/kubernetes", "pkg/kubelet/kuberuntime/kuberuntime_sandbox.go", "createPodSandbox").
				Example("a cause never seen").
				Example(`failed to start shim: exec: "runc": executable file not found in $PATH`),
		},
		CatchAll: evidence.StageSandbox,
		Signs: InLog(
			Sign{Kind: PodsStuck, Stage: evidence.StageSandbox, Errors: AnyError, For: StartGrace},
			Sign{Kind: CanaryFails, Stage: evidence.StageSandbox, Errors: AnyError, For: TwiceCanaryGrace},
		),
		Clear:  untilPodsStart,
		Causes: startCauses(),
	}, {
		Reason: ContainerNameReserved, Condition: KubeletSyncProblem, Actionable: true, SparesCanary: true, Ladder: runtimeLadder,
		Title:   "The runtime holds names for containers that the kubelet does not know, so it cannot make them again",
		Fix:     "Remove those containers, or restart the runtime",
		Meaning: "A request timed out or the runtime crashed, and the half-made container kept its name. Slow disks make it common.",
		Advice:  "Run 'crictl rm' on the ID that the evidence gives, or restart the runtime. Check the disk's latency.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("failed to reserve container name|error reserving ctr name").At(logmatch.RuntimeStages).Timeout().
				From("containerd/containerd", "internal/cri/server/container_create.go", "CreateContainer").
				From("cri-o/cri-o", "internal/lib/container_server.go", "ReserveContainerName").
				Example(`failed to reserve container name "a": name "a" is reserved for "12ab"`),
			// Only CRI-O's own log has this.
			logmatch.Says(logmatch.StillCreatingPhrase).At(evidence.StageContainer).Timeout().
				From("cri-o/cri-o", "server/utils.go", "getResourceOrWait").
				SeenOnCRIO("Creation of container k8s_main_web_shop_1_0 not yet finished. Currently at stage container spec configuration. " +
					"Waiting up to 5m59.965878541s for it to finish"),
			logmatch.Says("container name", "is already in use by").At(logmatch.RuntimeStages).Timeout().
				From("containers/container-libs", "storage/containers.go", "create").
				Example(`the container name "k8s_main_web" is already in use by 12ab`),
		},
		Signs:  InLog(),
		Causes: runtimeCauses(FilesystemReadOnly, FilesystemFull),
	}, {
		Reason: ContainerStartFailing, Condition: KubeletSyncProblem, Actionable: true, MayBeShared: true, Ladder: containerLadder,
		Title: "The runtime cannot start containers",
		Fix:   "Read the runtime's log",
		Meaning: "Sandboxes and images are ready, but the runtime fails to create or to start the containers of unrelated workloads. " +
			"The pods may show CrashLoopBackOff, though nothing of theirs ran. On CRI-O this is where crun and conmon first run.",
		Advice: "Read the error in the evidence, and the log of containerd or CRI-O. Look for a recent change to runc, crun, conmon, " +
			"an OCI hook, an NRI plugin or a security agent, and compare their versions with a healthy node's.",
		ByCause: containerStartFailingAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("unable to retrieve OCI runtime error|failed to start shim").At(evidence.StageContainer).
				Unless("no space left|argument list too long").Because(causeNoShim).
				From("containerd/containerd", "cmd/containerd-shim-runc-v2/process/init.go", "runtimeError").
				Example(`failed to start shim: exec: "containerd-shim": executable file not found in $PATH`).
				Example("OCI runtime create failed: unable to retrieve OCI runtime error: fork/exec /usr/bin/runc: " +
					"permission denied"),
			// CRI-O does not say that the exit status is conmon's. Which error comes depends on how soon conmon has ended.
			logmatch.Says("failed to wait exit status |CreateContainerError: |Failed: Error: exit status |fork/exec ").At(evidence.StageContainer).
				Matching(`failed to wait exit status |Error: "?exit status \d+"?$|fork/exec \S*/conmon: `).
				Because(causeNoConmon).
				From("cri-o/cri-o", "internal/oci/runtime_oci.go", "CreateContainer").
				SeenOnCRIO("failed to wait exit status 127 after failing with: write child: broken pipe").
				SeenOnCRIO("fork/exec /usr/bin/conmon: no such file or directory"),
			logmatch.Says("eBPF device filter|`devices.allow`|bpf_prog_query|bpf create |bpf attach").At(evidence.StageContainer).
				Because(causeDeviceRules).
				From("containers/crun", "src/libcrun/cgroup-systemd.c", "verify_ebpf_device_filter_installed").
				ReportedAt("https://github.com/containers/crun/issues/1589").
				Example("container create failed: writing file `devices.allow`: Operation not permitted"),
			logmatch.Says("get apparmor_parser version").At(evidence.StageContainer).
				Because(causeNoAppArmor).
				ReportedAt("https://github.com/containerd/containerd/issues/7547").
				Example(`get apparmor_parser version: exec: "apparmor_parser": executable file not found in $PATH`),
			logmatch.Says("create container timeout|context deadline exceeded").At(evidence.StageContainer).
				Because(causeSlowRuntime).Generic().
				From("cri-o/cri-o", "internal/oci/runtime_oci.go", "CreateContainer").
				Example("create container timeout"),
			logmatch.Says(logmatch.ContainerPhrases).At(evidence.StageContainer).Generic().
				From("kubernetes/kubernetes", "pkg/kubelet/kuberuntime/kuberuntime_manager.go", "SyncPod").
				From("cri-o/cri-o", "internal/oci/runtime_oci.go", "CreateContainer").
				Example("a cause never seen"),
		},
		CatchAll: evidence.StageContainer,
		Signs: InLog(
			Sign{Kind: PodsStuck, Stage: evidence.StageContainer, Errors: AnyError, For: StartGrace},
			Sign{Kind: CanaryFails, Stage: evidence.StageContainer, Errors: AnyError, For: TwiceCanaryGrace},
		),
		Clear:  Clear{Stage: evidence.StageContainer, After: 10 * time.Minute},
		Causes: startCauses(ContainerNameReserved),
	}, {
		Reason: ImagePullsStuck, Condition: KubeletSyncProblem, Actionable: true, MayBeShared: true, Ladder: imageLadder,
		Title: "The node cannot pull images",
		Fix:   "Check its way to the registries",
		Meaning: "The kubelet pulls one image at a time unless told otherwise, so one pull that hangs holds up every other. " +
			"Or pulls fail on the way to the canary's registry or to several others, which points to the node's DNS, routes or proxy.",
		Advice: "Try 'crictl pull' on the node. For a pull that hangs, restart the runtime, and set serializeImagePulls to false. " +
			"For pulls that fail, check the node's /etc/resolv.conf and the runtime's proxy settings.",
		ByCause:  imagePullsStuckAdvice,
		CatchAll: evidence.StageImage,
		Needs:    []evidence.Source{evidence.PodsSource, evidence.CgroupsSource, evidence.HostSource},
		Signs: InLog(
			Sign{Kind: PodsStuck, Stage: evidence.StageImage, Errors: AnyError, For: PullGrace, Unless: ImagesMayArrive},
			Sign{Kind: PodsStuck, LinesOf: RegistryUnreachable, For: SandboxGrace, Registries: 3},
			Sign{Kind: CanaryFails, Stage: evidence.StageImage, Errors: AnyError, For: FourCanaryGraces},
			Sign{Kind: CanaryFails, LinesOf: RegistryUnreachable, For: CanaryGrace},
		),
		Clear:  Clear{Stage: evidence.StageImage, After: 10 * time.Minute},
		Causes: runtimeCauses(FilesystemReadOnly, FilesystemFull, PLEGUnhealthy),
		Patterns: []logmatch.Pattern{
			// A pull that is cut short on its way from the registry says nothing of the node.
			logmatch.Says("failed to extract layer|failed to commit snapshot|failed to prepare extraction snapshot",
				"context deadline exceeded|context canceled").
				At(evidence.StageImage).Because(causeSlowUnpacking).Generic().
				From("containerd/containerd", "core/unpack/unpacker.go", "unpack").
				Example("failed to pull and unpack image: failed to extract layer sha256:12ab: context deadline exceeded"),
			// These steps touch only the runtime's own store. CRI-O also reads the image's name when it is asked for its status.
			logmatch.Says("failed to commit snapshot|failed to prepare extraction snapshot|Failed to inspect image|ImageInspectError: ").
				At(evidence.StageImage).Unless("short name|short-name|reference|repository name|already exists").
				Because(causeStoreFails).Generic().
				From("containerd/containerd", "core/unpack/unpacker.go", "unpack").
				From("kubernetes/kubernetes", "pkg/kubelet/images/image_manager.go", "imagePullPrecheck").
				Example("failed to prepare extraction snapshot: a cause never seen"),
			logmatch.Says("input/output error|structure needs cleaning|disk quota exceeded|too many open files|cannot allocate memory").
				At(evidence.StageImage).Because(causeStoreFails).Generic().
				From("containerd/containerd", "core/unpack/unpacker.go", "unpack").
				Example("failed to extract layer sha256:12ab: write /var/lib/containerd/tmpmounts/a: input/output error"),
		},
	}}
}
