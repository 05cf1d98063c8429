package catalog

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons that give an event, and no condition.
const (
	PodCgroupsLeaked       Reason = "PodCgroupsLeaked"
	PodRejected            Reason = "PodRejected"
	KubeletLinesDropped    Reason = "KubeletLinesDropped"
	DevicesFailing         Reason = "DevicesFailing"
	RegistryUnreachable    Reason = "RegistryUnreachable"
	RuntimeDied            Reason = "RuntimeDied"
	DiskFailing            Reason = "DiskFailing"
	KernelTaskHung         Reason = "KernelTaskHung"
	NetworkNamespaceLeaked Reason = "NetworkNamespaceLeaked"
	KernelLimitNear        Reason = "KernelLimitNear"
	KubeletErrorsRecur     Reason = "KubeletErrorsRecur"
)

const (
	// registryHost takes the host from the image's name, which comes first, since one registry has several hosts.
	registryHost = `unpack image \W*([-\w.:]+)/|docker://([-\w.:]+)/|pinging container registry ([-\w.]+(?::\d+)?)|https?://([-\w.:]+)`
	// kernelLine is the start of a line, with or without dmesg's stamp.
	kernelLine = `^(\[[^\]]*\] *)?`
)

// pluginFails are the words of a refusal for which a device plugin has failed to answer, or has answered with an error.
const pluginFails = "rpc error|device plugin GetPreferredAllocation|unknown Device Plugin|endpoint not found in cache|" +
	"in allocation response"

// CauseDevicePlugin is the cause of a refusal whose words name no resource.
const CauseDevicePlugin = "a device plugin"

const runtimeDeathAdvice = "Read the last lines of each run in 'journalctl -u crio' (or containerd). The watchdog's kill leaves the " +
	"runtime's stacks there. For one that did not answer, look for a slow or hung disk under its store. " +
	"If it has once failed to start, a kubelet that requires it stays stopped until you start it."

// runtimeDeath is systemd's last word on a run that ended with one of those results. It leaves out
// 'timeout', which is also what a person's restart of a hung runtime ends with.
func runtimeDeath(results, cause string) logmatch.Pattern {
	result, _, _ := strings.Cut(results, "|")
	return logmatch.Says(".service: Failed with result '").At(evidence.StageRuntimeDeath).
		Matching(`^(crio|containerd)\.service: Failed with result '(`+results+`)'`).Because(cause).
		From("systemd/systemd", "src/core/unit.c", "unit_log_failure").
		Example("crio.service: Failed with result '" + result + "'.")
}

func eventProblems() []Problem {
	return []Problem{{
		Reason:  PodCgroupsLeaked,
		Title:   "Cgroups outlive their pods",
		Fix:     "See what holds them",
		Meaning: "New pods still start. But each leftover slice slows systemd and the kubelet, and may hold a process that should be dead.",
		Advice: "Read cgroup.procs in each for processes that will not die, and look for volumes of the pod that are still " +
			"mounted. Then run 'systemctl stop' on the slice.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("failed to delete cgroup paths|unable to destroy cgroup paths|waiting for systemd to remove|"+
				"Failed to remove paths|"+
				"failed to remove cgroup").
				From("kubernetes/kubernetes", "pkg/kubelet/cm/pod_container_manager_linux.go", "Destroy").
				From("opencontainers/cgroups", "systemd/common.go", "stopUnit").
				Example("failed to delete cgroup paths for [kubepods pod1] : Timed out while waiting for systemd to remove a.slice"),
			logmatch.Says("rmdir /sys/fs/cgroup|remove /sys/fs/cgroup", "device or resource busy").
				From("opencontainers/cgroups", "utils.go", "rmdir").
				Example("rmdir /sys/fs/cgroup/kubepods/pod1: device or resource busy"),
		},
		Needs: []evidence.Source{evidence.CgroupsSource},
		Signs: []Sign{{Kind: Counted, Count: LeftoverCgroups}, {Kind: Counted, Count: LoggedTries, Times: 2}},
	}, {
		Reason:  KernelLimitNear,
		Title:   "The node has nearly run out of something that running pods need",
		Fix:     "Raise the limit, or stop what uses it up",
		Meaning: "The conntrack table, the neighbour tables, process IDs, file handles and inotify are shared by the whole node, and are not scheduled.",
		Advice: "The message names the sysctl. Raise it before the kernel starts to refuse, and look for the pod whose use keeps growing. " +
			"kube-proxy sets nf_conntrack_max when it starts, from conntrack.maxPerCore in its config.",
		Needs: []evidence.Source{evidence.HostSource},
		Signs: []Sign{{Kind: Measured, Measure: LimitIsNear, For: TwoTicks}},
	}, {
		Reason:  PodRejected,
		Title:   "The kubelet refused an ordinary pod",
		Fix:     "Delete the Failed pod",
		Meaning: "The scheduler, or the pod's own nodeName, put it where the kubelet found no room or no match. Its owner makes another.",
		Advice: "Delete the Failed pod. If it keeps happening, see what the scheduler does not count: static pods, devices, or " +
			"pods that name their node.",
		Needs: []evidence.Source{evidence.PodsSource},
		Signs: []Sign{{Kind: Counted, Count: RefusedOtherPods, LinesOf: PodAdmissionFailed}},
	}, {
		Reason:  KubeletLinesDropped,
		Title:   "journald is dropping the kubelet's lines, so a fault that shows only in its log may be missed",
		Fix:     "Quieten the kubelet, or raise its rate limit",
		Meaning: "journald takes about 10,000 lines from a unit in 30 s. It reports a loss only when it takes the next line.",
		Advice:  "Lower the kubelet's --v, fix what it repeats, or set LogRateLimitBurst= in its unit.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("Suppressed ", "messages from", "kubelet|k3s|rke2").At(evidence.NoStage).Conclusive().
				From("systemd/systemd", "src/journal/journald-server.c", "server_dispatch_message").
				Example("Suppressed 812 messages from kubelet.service"),
		},
		Signs: []Sign{{Kind: Counted, Count: DroppedLines}, {Kind: Counted, Count: LoggedTries, Times: 1}},
	}, {
		Reason: DevicesFailing, ExcusesPods: true, Actionable: true, Ladder: devicesLadder,
		Title: "The kubelet cannot give pods their devices",
		Fix:   "Check the device plugin or the DRA driver",
		Meaning: "A device plugin or a DRA driver fails or has gone. Only pods that ask for its devices suffer, so this sets no " +
			"condition.",
		Advice: "Read the log of the plugin's pod on this node, and delete that pod to make it register again. Check the devices' " +
			"own health.",
		Signs: []Sign{
			{Kind: Measured, Measure: DevicesAbsent, For: HostGrace, Unless: PluginIsStarting},
			{Kind: Counted, Count: RefusedForDevices}, {Kind: Counted, Count: LoggedTries, Times: 2},
		},
		Patterns: []logmatch.Pattern{
			logmatch.Says("no healthy devices present|cannot allocate unregistered device|"+
				"previously allocated devices are no longer healthy").
				At(evidence.NoStage|evidence.StageAdmission).Naming(`(?:unhealthy devices|unregistered device) ([-\w./]+)`).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/devicemanager/manager.go", "devicesToAllocate").
				Example("Allocate failed due to no healthy devices present; cannot allocate unhealthy devices " +
					"example.com/gpu, which is unexpected"),
			logmatch.Says("Allocate failed due to", pluginFails).At(evidence.NoStage|evidence.StageAdmission).
				Because(CauseDevicePlugin).Naming(`(?:unknown Device Plugin|a registered resource:) ([-\w./]+)`).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/admission/errors.go", "Error").
				From("kubernetes/kubernetes", "pkg/kubelet/cm/devicemanager/manager.go", "callGetPreferredAllocationIfAvailable").
				From("kubernetes/kubernetes", "pkg/kubelet/cm/devicemanager/manager.go", "allocateContainerResources").
				ReportedAt("https://github.com/NVIDIA/k8s-device-plugin/issues/2038").
				Example("Allocate failed due to device plugin GetPreferredAllocation rpc failed with err: the card is lost").
				Example("Allocate failed due to unknown Device Plugin example.com/gpu, which is unexpected").
				Example("Allocate failed due to rpc error: code = Unavailable desc = error reading from server: EOF, " +
					"which is unexpected"),
			logmatch.Says("CDI device injection failed|unresolvable CDI devices").At(evidence.StageContainer).
				Naming(`CDI devices ([-\w./]+)=`).
				From("cncf-tags/container-device-interface", "pkg/cdi/cache.go", "InjectDevices").
				Example("CDI device injection failed: unresolvable CDI devices example.com/gpu=0"),
			logmatch.Says("nvidia-container-cli: ").At(evidence.StageContainer).Because("nvidia.com/gpu").
				From("opencontainers/runc", "libcontainer/configs/config.go", "Run").
				Example("error running prestart hook #0: nvidia-container-cli: initialization error: nvml error: driver not loaded"),
			logmatch.Says("NodePrepareResources|DRA driver ").At(evidence.StageSandbox).Naming(`DRA driver ([-\w.]+) is not`).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/dra/manager.go", "prepareResources").
				Example("prepare dynamic resources: DRA driver gpu.example.com is not registered"),
			logmatch.Says("unprepare dynamic resources: ").At(evidence.NoStage).Naming(`DRA driver ([-\w.]+) is not`).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/dra/manager.go", "UnprepareResources").
				Example("unprepare dynamic resources: NodeUnprepareResources: a cause never seen"),
		},
	}, {
		Reason:  RegistryUnreachable,
		Title:   "Pulls fail on the way to a registry",
		Fix:     "Check it from another node",
		Meaning: "The node cannot resolve, reach or trust the registry. One registry may be down for every node, so this sets no condition.",
		Advice:  "If other nodes pull from it, check this node's DNS, routes, proxy and certificates.",
		Signs:   []Sign{{Kind: Counted, Count: LoggedTries, Times: 2}},
		Causes:  []Reason{ImagePullsStuck},
		Patterns: []logmatch.Pattern{
			logmatch.Says("dial tcp|proxyconnect tcp|TLS handshake|: x509: |i/o timeout|connection reset by peer|"+
				"Client.Timeout exceeded|"+
				"request canceled while waiting for connection|server gave HTTP response").At(evidence.StageImage).
				Matching(registryHost).Naming(registryHost).
				From("containerd/containerd", "core/remotes/docker/resolver.go", "do").
				From("containers/container-libs", "image/docker/docker_client.go", "detectPropertiesHelper").
				SeenOnCRIO(`unable to pull image or OCI artifact: pull image err: initializing source docker://10.0.2.2:1/app:1: ` +
					`pinging container registry 10.0.2.2:1: Get "https://10.0.2.2:1/v2/": dial tcp 10.0.2.2:1: connect: connection refused`),
		},
	}, {
		Reason: RuntimeDied, EachTime: true,
		Title: "The container runtime died",
		Fix:   "Read the end of its log",
		Meaning: "systemd starts it again, and containers run on, so this sets no condition. A kubelet that requires it, as on OpenShift, " +
			"is restarted too. CRI-O's own unit has a watchdog, which kills it 30 to 60 s after it stops answering.",
		Advice:  runtimeDeathAdvice,
		ByCause: runtimeDeathsAdvice,
		Signs:   []Sign{{Kind: Counted, Count: RuntimeDeath}},
		Patterns: []logmatch.Pattern{
			runtimeDeath("watchdog", causeRuntimeWatchdog),
			runtimeDeath("oom-kill", causeRuntimeOOM),
			runtimeDeath("signal|core-dump", causeRuntimeCrash),
			runtimeDeath("exit-code", causeRuntimeExit),
		},
	}, {
		Reason: DiskFailing,
		Title:  "The kernel reports errors of a disk or a filesystem",
		Fix:    "Check the disk",
		Meaning: "It may be a pod's volume and not the node's own disk, so this sets no condition. FilesystemReadOnly follows if " +
			"it is the node's.",
		Advice: "Read 'journalctl -k', and find the device with 'lsblk'. If it holds the kubelet's or the runtime's folder, drain " +
			"the node.",
		Signs: []Sign{{Kind: Counted, Count: LoggedTries, Times: 1}},
		Patterns: []logmatch.Pattern{
			// A process can give itself any short name, which the kernel prints, so each of these must start its line.
			logmatch.Says("error, dev ").At(evidence.StageKernel).
				Matching(kernelLine+`(\w+: )?(I/O|critical \w+|timeout|device offline) error, dev `).
				Unless("dev fd0|dev sr0|dev loop|dev nbd").Naming(`error, dev ([-\w]+)`).Conclusive().
				From("torvalds/linux", "block/blk-mq.c", "blk_print_req_error").
				Example("I/O error, dev sda, sector 2048 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 2"),
			logmatch.Says("EXT4-fs error|Remounting filesystem read-only|Aborting journal on device").At(evidence.StageKernel).
				Matching(kernelLine + `(EXT4-fs|Aborting journal)`).Naming(`(?:device |EXT4-fs \()([-\w]+)`).Conclusive().
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/12905").
				Example("EXT4-fs (sda1): Remounting filesystem read-only"),
			logmatch.Says("Shutting down filesystem|Corruption detected|metadata I/O error").At(evidence.StageKernel).
				Matching(kernelLine + `XFS \(`).Naming(`XFS \(([-\w]+)`).Conclusive().
				ReportedAt("https://github.com/kubernetes/node-problem-detector/pull/845").
				Example("XFS (dm-0): Log I/O Error Detected. Shutting down filesystem."),
		},
	}, {
		Reason: KernelTaskHung,
		Title:  "The kernel reports a task that has been blocked for minutes",
		Fix:    "See what it waits for",
		Meaning: "A process in state D cannot be killed. If it is a container's, its pod cannot stop; if it is the runtime's, " +
			"others cannot start.",
		Advice: "Read its stack in 'journalctl -k'. A dead NFS server and a slow disk are the usual causes.",
		Signs:  []Sign{{Kind: Counted, Count: LoggedTries, Times: 1}},
		Patterns: []logmatch.Pattern{
			logmatch.Says("blocked for more than").At(evidence.StageKernel).Matching(kernelLine+`INFO: task `).
				Naming(`INFO: task ([-\w./:]{1,32}):\d+ `).
				Conclusive().
				From("torvalds/linux", "kernel/hung_task.c", "hung_task_info").
				Example("INFO: task containerd:812 blocked for more than 122 seconds."),
		},
	}, {
		Reason: NetworkNamespaceLeaked,
		Title:  "The kernel cannot free a pod's network namespace",
		Fix:    "Drain and reboot the node if it lasts",
		Meaning: "Something keeps a reference to one of its devices. While the kernel waits, it may make no new namespace, and so " +
			"no sandbox.",
		Advice: "If SandboxFailing follows, drain and reboot: restarting the runtime does not help. Upgrade the kernel.",
		Signs:  []Sign{{Kind: Counted, Count: LoggedTries, Times: 3}},
		Patterns: []logmatch.Pattern{
			logmatch.Says("unregister_netdevice: waiting for").At(evidence.StageKernel).
				Naming(`waiting for ([-\w.]+) to become free`).Conclusive().
				From("torvalds/linux", "net/core/dev.c", "netdev_wait_allrefs_any").
				Example("unregister_netdevice: waiting for eth0 to become free. Usage count = 2"),
		},
	}, {
		Reason: KubeletErrorsRecur,
		Title:  "The kubelet keeps logging an error of the node's, though nothing confirms it",
		Fix:    "Read the evidence",
		Meaning: "No pod is stuck on it, and no measurement shows it. It may be harmless, or the first sign of the problem that " +
			"the message names.",
		Advice:   "Run 'nodeagent explain' on that problem, and see whether a new pod starts on the node.",
		Fallback: true,
		Signs:    []Sign{{Kind: LineRecurs, Errors: AnyError}},
	}}
}
