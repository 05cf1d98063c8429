package catalog

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons of KubeletSyncProblem.
const (
	CheckpointInvalid   Reason = "CheckpointInvalid"
	KernelLimitReached  Reason = "KernelLimitReached"
	RuntimeCrashLooping Reason = "RuntimeCrashLooping"
	RuntimeUnavailable  Reason = "RuntimeUnavailable"
	KubeletCrashLooping Reason = "KubeletCrashLooping"
	PLEGUnhealthy       Reason = "PLEGUnhealthy"
	APIConnectionStuck  Reason = "APIConnectionStuck"
	KubeletStalled      Reason = "KubeletStalled"
)

const (
	CauseInotify  = "inotify watches or instances"
	causePIDs     = "process IDs"
	causeNoStatus = "it does not give the status of their containers"

	kubeletUnits   = "kubelet.service: |k3s.service: |k3s-agent.service: "
	runtimeSockets = "containerd.sock|crio.sock|dockershim.sock|cri-dockerd.sock|docker.sock|containerd-containerd"
)

func syncProblems() []Problem {
	return []Problem{{
		Reason: CheckpointInvalid, Condition: KubeletSyncProblem, Actionable: true,
		Title: "The kubelet cannot start, because a checkpoint file is damaged or does not fit its config",
		Fix:   "Drain the node and delete the file that its log names",
		Meaning: "The CPU, memory and device managers keep their state in files. A change of policy or of hardware, or a crash in " +
			"mid-write, makes one unusable.",
		Advice: "Drain the node, delete the file that the evidence names (such as /var/lib/kubelet/cpu_manager_state), and " +
			"restart the kubelet.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("could not restore state from|checkpoint is corrupted|differs from state checkpoint|"+
				"could not initialize checkpoint manager|"+
				"drain node and remove policy state file|the expected machine state is different|don't match with CPUs in state|"+
				"doesn't match with CPUs in state|not all reserved cpus").Conclusive().
				From("kubernetes/kubernetes", "pkg/kubelet/cm/cpumanager/state/state_checkpoint.go", "NewCheckpointState").
				From("kubernetes/kubernetes", "pkg/kubelet/cm/cpumanager/policy_static.go", "validateState").
				Example("start cpu manager error: could not restore state from checkpoint: checkpoint is corrupted"),
		},
		Signs: InLog(),
	}, {
		Reason: KernelLimitReached, Condition: KubeletSyncProblem, Actionable: true, SparesCanary: true,
		Title: "The node has run out of something that every pod needs",
		Fix:   "Raise the limit, or stop what uses it up",
		Meaning: "Process IDs, inotify watches and instances, file handles, keyrings, network namespaces and memory for seccomp filters " +
			"are shared by the whole node, and are not scheduled.",
		Advice: "Raise the sysctl: kernel.pid_max, fs.inotify.max_user_watches, fs.inotify.max_user_instances, fs.file-max, " +
			"kernel.keys.maxkeys or net.core.bpf_jit_limit. Then find what leaks, and set podPidsLimit. Do not restart the " +
			"kubelet while inotify is used up: it will not come back.",
		ByCause: kernelLimitReachedAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("inotify_add_watch|inotify_init|inotify watch|inotify instance|fsnotify watcher|"+
				"create inotify|Failed to start cAdvisor|"+
				"creating watcher|start watcher|directory watch|adding watch",
				"no space left on device|too many open files|limit reached").
				At(logmatch.RuntimeStages).Because(CauseInotify).Conclusive().
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "initializeRuntimeDependentModules").
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/70324").
				Example("inotify_init: too many open files"),
			logmatch.Says("fork/exec|failed to create new OS thread|pthread_create failed|unable to spawn stage|"+
				"cannot fork|can't fork|Failed to fork|"+
				"fork: retry|: fork: |: clone: |failed to start shim",
				"resource temporarily unavailable|cannot allocate memory|errno=11").
				At(logmatch.RuntimeStages).Because(causePIDs).
				From("opencontainers/runc", "libcontainer/nsenter/nsexec.c", "nsexec").
				From("containers/crun", "src/libcrun/utils.c", "run_process").
				Example("fork/exec /usr/bin/runc: resource temporarily unavailable").
				Example("container create failed: fork: Resource temporarily unavailable"),
			logmatch.Says("may need to increase max user processes|fatal error: newosproc").At(logmatch.RuntimeStages).
				Because(causePIDs).
				From("golang/go", "src/runtime/os_linux.go", "newosproc").
				Example("runtime: may need to increase max user processes (ulimit -u)"),
			logmatch.Says("seccomp", "errno 524|Unknown error 524").At(logmatch.RuntimeStages).
				Because(causeSeccompMemory).Conclusive().
				From("opencontainers/runc", "libcontainer/seccomp/patchbpf/enosys_linux.go", "PatchAndLoad").
				Example("error loading seccomp filter: errno 524"),
			logmatch.Says("too many open files in system").At(logmatch.RuntimeStages).Because(causeFileHandles).Conclusive().
				From("cri-o/cri-o", "internal/oci/runtime_oci.go", "CreateContainer").
				Example("error creating socket pair: too many open files in system"),
			logmatch.Says("too many open files").At(logmatch.RuntimeStages).Because(causeFileHandles).
				From("cri-o/cri-o", "internal/oci/runtime_oci.go", "CreateContainer").
				SeenOnCRIO("failed to pin namespaces [0x12ab]:  fork/exec /usr/local/bin/pinns: too many open files"),
			logmatch.Says("session key|create keyring|join keyctl", "isk quota exceeded").At(logmatch.RuntimeStages).
				Because(causeKeyrings).Conclusive().
				From("opencontainers/runc", "libcontainer/standard_init_linux.go", "Init").
				From("containers/crun", "src/libcrun/linux.c", "libcrun_create_keyring").
				SeenOnCRIO("container create failed: create keyring `12ab`: Disk quota exceeded"),
			logmatch.Says("unshare|: clone: |new network namespace|failed to create network namespace", "o space left on device").
				At(logmatch.RuntimeStages).Unless("/netns").Because(causeNamespaces).
				From("containerd/containerd", "internal/cri/server/sandbox_run.go", "RunPodSandbox").
				From("containers/crun", "src/libcrun/linux.c", "libcrun_run_linux_container").
				SeenOnCRIO("container create failed: clone: No space left on device").
				SeenOnCRIO("failed to pin namespaces [0x12ab]: [pinns:e]: Failed to unshare namespaces: No space left on device\n exit status 1"),
		},
		Needs: []evidence.Source{evidence.HostSource},
		Signs: InLog(
			Sign{Kind: Measured, Measure: PIDsUsedUp, For: LogGrace},
			Sign{Kind: Measured, Measure: FilesUsedUp, For: LogGrace},
			// Many nodes run well with no inotify to spare.
			Sign{Kind: Measured, Measure: InotifyUsedUp, For: TwoTicks, Unless: KubeletIsQuiet},
		),
	}, {
		Reason: RuntimeCrashLooping, Condition: KubeletSyncProblem, Actionable: true,
		Title: "The container runtime keeps dying, and systemd keeps starting it",
		Fix:   "Read the end of its log",
		Meaning: "Containers run on, but no pod starts or stops while the runtime is away. A kubelet that requires it, as on OpenShift, " +
			"is restarted each time. In between, the node looks well.",
		Advice:  runtimeDeathAdvice + " Another restart will not help.",
		ByCause: runtimeDeathsAdvice,
		Signs:   []Sign{{Kind: Counted, Count: RuntimeDeaths, LinesOf: RuntimeDied, ConfirmedBy: RuntimeWasRestarted}},
		Causes:  []Reason{FilesystemReadOnly, FilesystemFull},
	}, {
		Reason: RuntimeUnavailable, Condition: KubeletSyncProblem, Actionable: true, Ladder: runtimeLadder,
		Title:   "The kubelet cannot reach the container runtime",
		Fix:     "Check containerd or CRI-O",
		Meaning: "The runtime is stopped or frozen, keeps crashing, or does not serve the CRI on the socket that the kubelet was given.",
		Advice: "See 'systemctl status containerd' (or crio) and its log, and try 'crictl info'. Check that containerd's config " +
			"does not disable the cri plugin. The kubelet connects again by itself.",
		ByCause: runtimeUnavailableAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says(runtimeSockets, "connection refused|no such file or directory").
				At(logmatch.AllStages &^ evidence.StageVolumes).
				Matching(`dial unix|unix://`).
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/129193").
				SeenOnCRIO(`rpc error: code = Unavailable desc = connection error: desc = "transport: Error while dialing: ` +
					`dial unix /run/crio/crio.sock: connect: connection refused"`),
			logmatch.Says("Cannot connect to the Docker daemon|unknown service runtime.v1|validate CRI v1 runtime API|"+
				"failed to get docker version").
				From("kubernetes/cri-client", "pkg/remote_runtime.go", "validateServiceConnection").
				From("moby/moby@v20.10.24", "client/errors.go", "Error").
				Example(`validate CRI v1 runtime API for endpoint "unix:///run/a.sock": unknown service runtime.v1.RuntimeService`),
			logmatch.Says("container runtime is down|Container runtime sanity check failed|Container runtime not ready").
				From("kubernetes/kubernetes", "pkg/kubelet/runtime.go", "runtimeErrors").
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "updateRuntimeUp").
				Example("Skipping pod synchronization: container runtime is down"),
			logmatch.Says("from runtime service failed|GenericPLEG", "code = Unavailable").
				Unless("failed to setup network|failed to destroy network|CNI").
				From("kubernetes/kubernetes", "pkg/kubelet/pleg/generic.go", "Relist").
				Example("GenericPLEG: Unable to retrieve pods: rpc error: code = Unavailable desc = error reading from server: EOF"),
			// The runtime died during the call. A network plugin's own daemon can be lost in the same words.
			logmatch.Says("code = Unavailable desc = transport is closing|code = Unavailable desc = error reading from server").
				At(evidence.StageSandbox | evidence.StageImage | evidence.StageContainer | evidence.StageStop).
				Unless("network|CNI|Volume|dynamic resources").
				ReportedAt("https://github.com/canonical/microk8s/issues/48").
				Example("rpc error: code = Unavailable desc = transport is closing").
				SeenOnCRIO(`Failed to inspect image "": rpc error: code = Unavailable desc = error reading from server: ` +
					"read unix @->/var/run/crio/crio.sock: read: connection reset by peer"),
			logmatch.Says("Status from runtime service failed|Version from runtime service failed", "DeadlineExceeded").
				Matching(`^(Status|Version) `).
				From("kubernetes/cri-client", "pkg/remote_runtime.go", "statusV1").
				Example("Status from runtime service failed: rpc error: code = DeadlineExceeded"),
			logmatch.Says(logmatch.RuntimeDeathPhrase).At(evidence.NoStage).Matching("^"+logmatch.RuntimeDeathPhrase).
				Because(causeRuntimeDies).Generic().
				From("containerd/containerd", "plugins/cri/cri.go", "initCRIService").
				From("cri-o/cri-o", "cmd/crio/main.go", "main").
				SeenOnCRIO(logmatch.RuntimeDeathPhrase + "validating root config: failed to get store to set defaults: " +
					"mkdir /var/lib/containers/storage/overlay/l: not a directory"),
			logmatch.Says("GenericPLEG: Unable to retrieve pods").At(evidence.NoStage).Generic().
				From("kubernetes/kubernetes", "pkg/kubelet/pleg/generic.go", "Relist").
				Example("GenericPLEG: Unable to retrieve pods: a cause never seen"),
		},
		Frequent: true,
		Signs: InLog(
			Sign{Kind: Measured, Measure: RuntimeFrozen, For: HostGrace},
			Sign{Kind: LineRecurs, ConfirmedBy: RuntimeSeemsDown},
		),
		// A frozen runtime uses CPU as it is killed.
		Clear:  Clear{Unless: RuntimeMayBeStopped},
		Causes: []Reason{FilesystemReadOnly, FilesystemFull, RuntimeCrashLooping},
		Repair: RestartRuntime,
	}, {
		Reason: KubeletCrashLooping, Condition: KubeletSyncProblem, Actionable: true,
		Title:   "The kubelet keeps dying, and systemd keeps starting it",
		Fix:     "Read the end of its log",
		Meaning: "A kubelet that lives a few seconds at a time can keep its node Ready, and start nothing.",
		Advice:  "Read the last lines of each run in 'journalctl -u kubelet', and undo the latest change to its config or flags.",
		ByCause: kubeletCrashLoopingAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("on a host using cgroup v1").At(evidence.StageKubeletStart).Because(causeCgroupV1).
				From("kubernetes/kubernetes", "pkg/kubelet/apis/config/validation/validation_linux.go", "validateKubeletOSConfiguration").
				Example("failed to validate kubelet configuration, error: kubelet is configured to not run on a host " +
					"using cgroup v1"),
			logmatch.Says("failed to load kubelet config|failed to validate kubelet config|"+
				"failed to merge kubelet config|failed to parse kubelet flag|"+
				"failed to validate kubelet flags|failed to set feature gates|unknown flag: ").At(evidence.StageKubeletStart).
				Because(causeBadConfig).
				From("kubernetes/kubernetes", "cmd/kubelet/app/server.go", "NewKubeletCommand").
				Example("failed to load kubelet config file, path: /var/lib/kubelet/config.yaml, error: yaml: line 7"),
			logmatch.Says("running with swap on").At(evidence.StageKubeletStart).Because(causeSwap).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/container_manager_linux.go", "NewContainerManager").
				Example("running with swap on is not supported"),
			logmatch.Says("unable to load bootstrap kubeconfig|invalid kubeconfig|unable to load client CA file").
				At(evidence.StageKubeletStart).
				Because(causeNoCredentials).
				From("kubernetes/kubernetes", "pkg/kubelet/certificate/bootstrap/bootstrap.go", "LoadClientConfig").
				Example("unable to load bootstrap kubeconfig: stat /etc/kubernetes/bootstrap-kubelet.conf: no such " +
					"file or directory"),
			logmatch.Says("invalid kernel flag").At(evidence.StageKubeletStart).
				Because(causeKernelDefaults).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/container_manager_linux.go", "setupKernelTunables").
				Example("invalid kernel flag: vm/overcommit_memory, expected value: 1, actual value: 0"),
			logmatch.Says(kubeletUnits, "Watchdog timeout").At(evidence.NoStage).Because(causeKubeletWatchdog).
				Conclusive().
				From("systemd/systemd", "src/core/service.c", "service_dispatch_watchdog").
				Example("kubelet.service: Watchdog timeout (limit 30s)!"),
			logmatch.Says(logmatch.StartPhrases).At(evidence.StageKubeletStart).Generic().
				From("kubernetes/component-base", "cli/run.go", "Run").
				From("kubernetes/kubernetes", "cmd/kubelet/app/server.go", "Run").
				Example("a cause never seen"),
			logmatch.Says(kubeletUnits, "ain process exited").At(evidence.NoStage).Unless("status=0/|status=15/|status=143/").
				Generic().
				From("systemd/systemd", "src/core/unit.c", "unit_log_process_exit").
				Example("kubelet.service: Main process exited, code=exited, status=1/FAILURE"),
		},
		Signs: []Sign{{Kind: Counted, Count: KubeletRestarts}},
		Causes: runtimeCauses(FilesystemReadOnly, FilesystemFull, CheckpointInvalid, KernelLimitReached, DelegationMismatch,
			CgroupDriverMismatch, CgroupLimitReached, KubepodsMissing, CgroupControllerMissing, SliceCreationFailed, SystemdUnresponsive),
	}, {
		Reason: PLEGUnhealthy, Condition: KubeletSyncProblem, Actionable: true, Ladder: runtimeLadder,
		Title: "The runtime is too slow to list its containers, so the kubelet has stopped syncing pods",
		Fix:   "Find what the runtime hangs on",
		Meaning: "The kubelet lists all containers each second. After three minutes without a list it skips every pod. One hung " +
			"container or mount is enough.",
		Advice: "Time 'crictl ps -a' and 'crictl pods', and look for processes in state D and for dead NFS mounts. Restart the " +
			"runtime; if that hangs, drain and reboot.",
		ByCause: plegAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("pleg was last seen active").Conclusive().
				From("kubernetes/kubernetes", "pkg/kubelet/pleg/generic.go", "Healthy").
				Example("PLEG is not healthy: pleg was last seen active 3m9s ago"),
			logmatch.Says("PLEG is not healthy").
				From("kubernetes/kubernetes", "pkg/kubelet/runtime.go", "runtimeErrors").
				Example("PLEG is not healthy: a cause never seen"),
			logmatch.Says("ListPodSandbox|ListContainers|getKubeletContainers|GenericPLEG|failed to list all containers",
				"DeadlineExceeded|ResourceExhausted").
				From("kubernetes/kubernetes", "pkg/kubelet/pleg/generic.go", "Relist").
				Example("GenericPLEG: Unable to retrieve pods: rpc error: code = DeadlineExceeded"),
			logmatch.Says("rpc error: code = ").At(evidence.NoStage).Matching(`^(FailedSync: )?`+logmatch.StatusPhrase).
				Unless("NotFound|o such container|Canceled").Because(causeNoStatus).Generic().
				From("kubernetes/kubernetes", "pkg/kubelet/pod_workers.go", "podWorkerLoop").
				Example("error determining status: rpc error: code = Unknown desc = a cause never seen"),
			logmatch.Says("status.Image|status.Metadata|status.CreatedAt|status.Id", " is not set").At(evidence.NoStage).
				Matching(`^(FailedSync: `+logmatch.StatusPhrase+`)?status\.`).Because(causeNoStatus).Generic().
				From("kubernetes/cri-client", "pkg/utils.go", "verifyContainerStatus").
				Example("status.Image is not set"),
		},
		Causes:   runtimeCauses(),
		Frequent: true,
		Signs:    InLog(Sign{Kind: LineRecurs}),
	}, {
		Reason: APIConnectionStuck, Condition: KubeletSyncProblem, Actionable: true, Ladder: kubeletLadder,
		Title: "The kubelet keeps using a closed connection to the API server",
		Fix:   "Restart the kubelet",
		Meaning: "Kubelets before 1.19.5 can hold on to a dead HTTP/2 connection for hours, and so hear of no new pod. D-Bus has " +
			"no part in it.",
		Advice: "Check that the API server can be reached from the node, then run 'systemctl restart kubelet'. Upgrade the kubelet.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("https://", "write tcp|read tcp", "use of closed network connection").
				At(evidence.NoStage | evidence.StageVolumes).
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/91963").
				Example(`Get "https://api.example/api": read tcp 1->2: use of closed network connection`),
			logmatch.Says("443: use of closed network connection|http2: no cached connection was available").
				At(evidence.NoStage | evidence.StageVolumes).
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/91963").
				Example("write tcp 192.0.2.1:4000->192.0.2.2:443: use of closed network connection"),
		},
		Frequent: true,
		Signs:    InLog(Sign{Kind: LineRecurs}),
	}, {
		Reason: KubeletStalled, Condition: KubeletSyncProblem, Actionable: true, Ladder: kubeletLadder,
		Title: "The kubelet has stopped taking on new pods",
		Fix:   "Fix what it waits for, then restart it",
		Meaning: "The kubelet admits pods one at a time, in its main loop. A device plugin that never answers blocks that loop, " +
			"and so can a deadlock. The node stays Ready, the kubelet's /healthz answers, and its log says nothing.",
		Advice: "If the message names a device plugin, restart the plugin's pod on this node. Otherwise send the kubelet SIGQUIT: " +
			"it logs its stacks and exits, and systemd starts it again. Check first that it can reach the API server.",
		ByCause: kubeletStalledAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("sync Loop took longer than expected").At(evidence.NoStage).
				Because(causeSyncLoopHangs).Conclusive().
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "SyncLoopHealthCheck").
				Example("Do not notify watchdog this iteration: checker syncloop failed: sync Loop took longer than expected"),
		},
		Needs: []evidence.Source{evidence.PodsSource},
		Signs: InLog(
			Sign{Kind: PodsStuck, Stage: evidence.StageAdmission, Errors: AnyError, For: AdmissionGrace},
			// Admission is instant on a working kubelet, so the canary gets no more time for its silence.
			Sign{Kind: CanaryFails, Stage: evidence.StageAdmission, Errors: AnyError, For: TwiceCanaryGrace},
			Sign{Kind: LineRecurs},
		),
		Clear:  Clear{Stage: evidence.StageAdmission, Restart: true, After: 10 * time.Minute},
		Causes: runtimeCauses(FilesystemReadOnly, FilesystemFull, PLEGUnhealthy, KubeletCrashLooping, APIConnectionStuck),
		Repair: RestartKubelet,
	}}
}
