package catalog

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons of PodCgroupProblem.
const (
	DelegationMismatch      Reason = "DelegationMismatch"
	StaleDBusConnection     Reason = "StaleDBusConnection"
	CgroupDriverMismatch    Reason = "CgroupDriverMismatch"
	CgroupLimitReached      Reason = "CgroupLimitReached"
	KubepodsMissing         Reason = "KubepodsMissing"
	CgroupControllerMissing Reason = "CgroupControllerMissing"
	CPUQuotaRejected        Reason = "CPUQuotaRejected"
	PodCgroupMissing        Reason = "PodCgroupMissing"
)

const makingACgroup = "mkdir /sys/fs/cgroup|create directory `/sys/fs/cgroup|creating cgroup directory"

// insideKubelet clears a fault that lives in the kubelet's process.
var insideKubelet = Clear{Stage: evidence.StageCgroup, Restart: true}

func cgroupProblems() []Problem {
	return []Problem{{
		Reason: DelegationMismatch, Condition: PodCgroupProblem, Actionable: true, Ladder: kubeletLadder,
		Title: "The kubelet asks systemd for Delegate= on pod slices and is refused, so no new pod can start",
		Fix:   "Restart the kubelet",
		Meaning: "Kubelets 1.11 to 1.16 test once, at start-up, whether systemd takes Delegate= on a slice, and a race can give " +
			"them the wrong answer. Every new pod then fails while the node stays Ready. systemd is healthy: since version " +
			"238 it always refuses this.",
		Advice: "Run 'systemctl restart kubelet' on the node; running pods keep running. Kubelets from 1.17 on do not have the race.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("Delegation not available for unit type").At(logmatch.UsualStages&^evidence.StageSandbox).Conclusive().
				From("systemd/systemd", "src/core/dbus-cgroup.c", "bus_cgroup_set_transient_property").
				Example("Delegation not available for unit type"),
		},
		Signs:  InLog(Sign{Kind: PodsStuck, Stage: evidence.StageCgroup}),
		Unless: SlicesTakeDelegate,
		Clear:  insideKubelet,
		Repair: RestartKubelet, WordingNamesRepair: true,
	}, {
		Reason: StaleDBusConnection, Condition: PodCgroupProblem, Actionable: true, Ladder: kubeletLadder,
		Title:   "The kubelet keeps using a closed D-Bus connection, so no new pod can start",
		Fix:     "Restart the kubelet",
		Meaning: "dbus was restarted, often by a package update, and this kubelet does not connect again.",
		Advice: "Run 'systemctl restart kubelet' on the node; running pods keep running. Upgrade the kubelet, or restart it " +
			"whenever dbus restarts.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("dbus: connection closed").At(evidence.StageCgroup).Conclusive().
				From("godbus/dbus", "conn.go", "ErrClosed").
				Example("dbus: connection closed by user"),
			logmatch.Says("dbus: connection closed").At(logmatch.UsualStages&^evidence.StageCgroup).
				From("godbus/dbus", "conn.go", "ErrClosed").
				Example("Failed to update QoS cgroup configuration: dbus: connection closed by user"),
			logmatch.Says("dbus/system_bus_socket|/run/systemd/private",
				"broken pipe|use of closed network connection|connection reset").
				From("godbus/dbus", "conn_unix.go", "defaultSystemBusAddress").
				Example("write unix @->/run/dbus/system_bus_socket: write: broken pipe"),
		},
		Signs:  InLog(Sign{Kind: PodsStuck, Stage: evidence.StageCgroup}),
		Unless: SystemdIsSilent,
		Clear:  insideKubelet,
		Repair: RestartKubelet, WordingNamesRepair: true,
	}, {
		Reason: CgroupDriverMismatch, Condition: PodCgroupProblem, Actionable: true,
		Title: "The kubelet and the container runtime use different cgroup drivers",
		Fix:   "Set both to the same driver",
		Meaning: "One of them names cgroups as systemd does and the other as plain folders, so the runtime refuses every sandbox, " +
			"or the kubelet will not start.",
		Advice: "Compare cgroupDriver in the kubelet's config with SystemdCgroup in containerd's, cgroup_manager in CRI-O's or " +
			"native.cgroupdriver in Docker's. Set both to systemd. Drain the node first: the restart that changes a driver " +
			"kills running pods.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("expected cgroupsPath to be of format|cgroup manager, but received systemd slice|"+
				"but did not receive slice as parent|"+
				"cgroup-parent for systemd cgroup should be a valid slice").At(logmatch.RuntimeStages).Conclusive().
				From("opencontainers/runc", "libcontainer/specconv/spec_linux.go", "CreateCgroupConfig").
				From("cri-o/cri-o", "internal/config/cgmgr/systemd_linux.go", "SandboxCgroupPath").
				From("moby/moby@v20.10.24", "daemon/daemon_unix.go", "verifyPlatformContainerSettings").
				Example("cri-o configured with systemd cgroup manager, but did not receive slice as parent: /kubepods"),
			logmatch.Says("cgroup driver", "is different from").Conclusive().
				From("kubernetes/kubernetes@v1.15.12", "pkg/kubelet/dockershim/docker_service.go", "NewDockerService").
				Example(`misconfiguration: kubelet cgroup driver: "systemd" is different from docker cgroup driver: "cgroupfs"`),
			logmatch.Says("invalid slice name: /|Invalid unit name|invalid systemd cgroup path", "kubepods").
				At(logmatch.RuntimeStages).
				From("opencontainers/cgroups", "systemd/common.go", "ExpandSlice").
				Example("invalid slice name: /kubepods/burstable/pod1"),
		},
		Needs: []evidence.Source{evidence.CgroupsSource, evidence.LogSource},
		Signs: InLog(Sign{Kind: PodsStuck, For: TwoTicks, ConfirmedBy: DriversDiffer}),
		Clear: Clear{Stage: evidence.StageSandbox, Restart: true, After: time.Hour},
	}, {
		Reason: CgroupLimitReached, Condition: PodCgroupProblem, Actionable: true,
		Title: "The kernel refuses to make more cgroups, so no new pod can start",
		Fix:   "Raise the limit, or drain and reboot the node",
		Meaning: "Either cgroup.max.descendants or cgroup.max.depth is used up on kubepods or above it, or the kernel has run out " +
			"of memory cgroups, which old kernels leak. systemd still logs 'Created slice'.",
		Advice: "If the message names a file, write 'max' to it and find what set it. For leaked memory cgroups, see num_cgroups " +
			"in /proc/cgroups, then drain and reboot; on a 3.10 kernel add cgroup.memory=nokmem to its command line. A " +
			"kubelet restart does not help.",
		ByCause: cgroupLimitReachedAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says(makingACgroup, "cannot allocate memory|no space left on device").At(logmatch.RuntimeStages).
				Because(causeNoMemoryCgroup).Conclusive().
				From("containers/crun", "src/libcrun/cgroup-setup.c", "enter_cgroup_v1_subsystem").
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/96701").
				Example("mkdir /sys/fs/cgroup/memory/kubepods/pod1: no space left on device").
				Example("creating cgroup directory `/sys/fs/cgroup/a`: No space left on device"),
			logmatch.Says(makingACgroup, "resource temporarily unavailable").At(logmatch.RuntimeStages).Conclusive().
				From("containers/crun", "src/libcrun/utils.c", "ensure_directory_internal_at").
				Example("mkdir /sys/fs/cgroup/kubepods.slice/a.slice: resource temporarily unavailable").
				SeenOnCRIO("create dropped infra 12ab cgroup: mkdir /sys/fs/cgroup/kubepods.slice/a.slice/crio-12ab: resource temporarily unavailable"),
		},
		Needs: []evidence.Source{evidence.CgroupsSource},
		Signs: InLog(
			Sign{Kind: Measured, Measure: CgroupLimitUsedUp, For: TwoTicks, Stage: evidence.StageCgroup},
			Sign{Kind: PodsStuck, Stage: evidence.StageCgroup, Unless: CgroupLimitIsSeen},
		),
		Clear: insideKubelet,
	}, {
		Reason: KubepodsMissing, Condition: PodCgroupProblem, Actionable: true,
		Title:   "The kubepods cgroup, which holds every pod, does not exist",
		Fix:     "Check the kubelet's cgroupRoot, then restart it",
		Meaning: "The kubelet makes kubepods when it starts. It could not, or something has removed it since.",
		Advice: "Check that cgroupRoot names a cgroup that exists, with no '.slice' at its end, and that it has the cpu, cpuset, " +
			"memory and pids controllers. Then run 'systemctl restart kubelet'. If that fails too, drain and reboot the node.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("root container |cgroup-root ", "doesn't exist").Conclusive().
				From("kubernetes/kubernetes@v1.15.12", "pkg/kubelet/cm/qos_container_manager_linux.go", "Start").
				Example("root container [kubepods] doesn't exist"),
			logmatch.Says("could not read controllers for cgroup", "no such file").At(evidence.StageKubeletStart).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/cgroup_v2_manager_linux.go", "Validate").
				Example(`could not read controllers for cgroup ["kubepods"]: open ` +
					`/sys/fs/cgroup/kubepods/cgroup.controllers: no such file`),
			// A pod's own cgroup, whose name has several parts, lacks its paths until it is made.
			logmatch.Says("has some missing paths").Matching(`\[\W*[-\w.]+\W*\] has some`).
				From("kubernetes/kubernetes", "pkg/kubelet/cm/cgroup_v1_manager_linux.go", "Validate").
				Example(`cgroup ["kubepods"] has some missing paths: /sys/fs/cgroup/pids/kubepods`),
			logmatch.Says("Unit kubepods.slice", "not found|not loaded").
				From("systemd/systemd", "src/core/dbus-unit.c", "bus_unit_validate_load_state").
				Example("Unit kubepods.slice not found."),
			logmatch.Says("mkdir /sys/fs/cgroup", "kubepods", "no such file or directory").
				At(evidence.StageCgroup | evidence.StageKubeletStart).
				Unless(".slice/kubepods-burstable-pod|.slice/kubepods-besteffort-pod").
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/103542").
				Example("mkdir /sys/fs/cgroup/kubepods/burstable: no such file or directory"),
		},
		Needs: []evidence.Source{evidence.CgroupsSource},
		Signs: InLog(Sign{Kind: Measured, Measure: KubepodsAbsent, For: PodCgroupGrace, Stage: evidence.StageCgroup, Terse: true, Unless: KubepodsIsNotNeeded}),
		Clear: insideKubelet,
	}, {
		Reason: CgroupControllerMissing, Condition: PodCgroupProblem, Actionable: true, SparesCanary: true,
		Title:   "A cgroup controller that pods need is not available",
		Fix:     "Enable the controller",
		Meaning: "The kernel lacks a controller or one of its files, it is not mounted, or it is not handed down to kubepods.",
		Advice: "Compare /sys/fs/cgroup/cgroup.controllers with the same file in kubepods (on cgroup v1, read /proc/cgroups). " +
			"Take cgroup_disable off the kernel's command line, or add cgroup_enable=memory; for a rootless or nested node, " +
			"delegate the controller. Realtime processes block the cpu controller.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("requested cgroup controller|controller `", "not available").At(logmatch.RuntimeStages).Conclusive().
				From("containers/crun", "src/libcrun/cgroup-resources.c", "check_cgroup_v2_controller_available_wrapper").
				Example("the requested cgroup controller `cpu` is not available"),
			logmatch.Says("mountpoint for ", " not found").
				From("opencontainers/cgroups", "v1_utils.go", "Error").
				Example("mountpoint for cpu not found"),
			logmatch.Says("failed to find subsystem mount for|no cgroup mount found|has some missing controllers|"+
				"Cgroup subsystem not mounted").Conclusive().
				From("kubernetes/kubernetes", "pkg/kubelet/cm/cgroup_v2_manager_linux.go", "Validate").
				From("kubernetes/kubernetes", "pkg/kubelet/cm/container_manager_linux.go", "validateSystemRequirements").
				From("kubernetes/kubernetes@v1.15.12", "pkg/kubelet/cm/cgroup_manager_linux.go", "setSupportedSubsystems").
				Example("Failed to find subsystem mount for required subsystem: pids"),
			logmatch.Says("/sys/fs/cgroup").At(logmatch.RuntimeStages).
				Matching(`/(cpu|cpuset|memory|pids|hugetlb|io|blkio)\.[\w.]+\W*: (no such file or ` +
					`directory|permission denied|operation not supp)`).
				ReportedAt("https://github.com/flatcar/Flatcar/issues/1395").
				Example("openat2 /sys/fs/cgroup/kubepods/a/cpu.weight: no such file or directory"),
			logmatch.Says("for writing: No such file|opening file `").At(logmatch.RuntimeStages).
				Matching("`(cpu|cpuset|memory|pids|hugetlb|io)\\.").
				From("containers/crun", "src/libcrun/utils.c", "write_file_at_with_flags").
				Example("container create failed: open `memory.max` for writing: No such file or directory"),
			logmatch.Says("cgroup.subtree_control|cannot enter cgroupv2").At(logmatch.RuntimeStages).
				From("opencontainers/cgroups", "fs2/create.go", "CreateCgroupPath").
				Example(`cannot enter cgroupv2 "/sys/fs/cgroup/kubepods" with domain controllers -- it is in an invalid state`),
		},
		Signs:  InLog(Sign{Kind: Measured, Measure: ControllerAbsent, For: TwoTicks, Stage: evidence.StageCgroup, Unless: NoCgroupIsOverdue}),
		Clear:  untilPodsStart,
		Causes: []Reason{FilesystemReadOnly, FilesystemFull},
	}, {
		Reason: CPUQuotaRejected, Condition: PodCgroupProblem, Actionable: true, SparesCanary: true,
		Title: "The kernel refuses ordinary CPU limits",
		Fix:   "Upgrade runc and the kubelet",
		Meaning: "A container's CPU quota is above that of its pod's cgroup, which cgroup v1 forbids. " +
			"Old versions of runc let systemd round the pod's quota down to a whole percent.",
		Advice: "Upgrade runc and the kubelet. Until then, give CPU limits in steps of 10m, and check that no cgroup above " +
			"kubepods has a CPU quota.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("cpu.cfs_quota_us|cpu.cfs_period_us", "nvalid argument").At(logmatch.RuntimeStages).
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/61192").
				Example(`failed to write "12300": write /sys/fs/cgroup/cpu/a/cpu.cfs_quota_us: invalid argument`),
		},
		Signs: InLog(),
	}, {
		Reason: PodCgroupMissing, Condition: PodCgroupProblem, Actionable: true, Ladder: kubeletLadder,
		Title: "Pods that the kubelet has accepted have no cgroup",
		Fix:   "Read the kubelet's log and the pods' events",
		Meaning: "The kubelet makes a pod's cgroup before anything else, within a second or so. It has not, or the cgroup has " +
			"gone, and no known fault explains it.",
		Advice: "Look at SystemdProblem first. Then read 'journalctl -u kubelet' and 'kubectl describe pod' for a stuck pod. " +
			"If the log says nothing the kubelet may hang: SIGQUIT makes it log its stacks and exit, and systemd starts it again.",
		ByCause: podCgroupMissingAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("Unit kubepods|Unit kubelet-kubepods|Unit crio-|Unit cri-containerd-", "not found|not loaded").
				At(logmatch.RuntimeStages&^evidence.StageStop).Because(causeSlicesLost).
				From("systemd/systemd", "src/core/dbus-unit.c", "bus_unit_validate_load_state").
				Example("sd-bus call: Unit kubepods-pod1.slice not found."),
			logmatch.Says("/sys/fs/cgroup", "cgroup.procs|cgroup.controllers|cgroup.freeze",
				"o such file or directory|no such device").
				At(logmatch.RuntimeStages&^evidence.StageStop).Because(causeCgroupsVanished).
				From("opencontainers/runc", "libcontainer/process_linux.go", "addIntoCgroupV1").
				Example("open /sys/fs/cgroup/kubepods/a/cgroup.procs: no such file or directory"),
			logmatch.Says(makingACgroup, "no such file or directory").At(logmatch.RuntimeStages).Because(causeCgroupsVanished).
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/103542").
				Example("mkdir /sys/fs/cgroup/kubepods.slice/kubepods-burstable-pod1.slice: no such file or directory").
				SeenOnCRIO("container create failed: create directory `/sys/fs/cgroup/kubepods.slice/a.slice/crio-12ab.scope/container`: " +
					"No such file or directory"),
			logmatch.Says("cgroups: cgroup deleted|cgroup does not exist").At(evidence.StageSandbox|evidence.StageContainer).
				Because(causeCgroupsVanished).
				From("containerd/containerd", "cmd/containerd-shim-runc-v2/task/service.go", "Stats").
				Example("cgroup does not exist: not found"),
			logmatch.Says("/run/systemd/transient/kubepods", "No such file").Because(causeSlicesLost).
				ReportedAt("https://github.com/cri-o/cri-o/issues/9082").
				Example("Failed to open /run/systemd/transient/kubepods-pod1.slice: No such file or directory"),
			logmatch.Says(logmatch.CgroupPhrases).At(evidence.StageCgroup).Generic().
				From("kubernetes/kubernetes", "pkg/kubelet/kubelet.go", "SyncPod").
				Example("a cause never seen"),
		},
		CatchAll: evidence.StageCgroup,
		Needs:    []evidence.Source{evidence.CgroupsSource, evidence.PodsSource},
		Signs: InLog(
			Sign{Kind: PodsStuck, Stage: evidence.StageCgroup, Errors: AnyError, For: PodCgroupGrace},
			Sign{Kind: CanaryFails, Stage: evidence.StageCgroup, Errors: AnyError, For: TwiceCanaryGrace},
		),
		Clear: insideKubelet,
		Causes: runtimeCauses(DelegationMismatch, StaleDBusConnection, CgroupDriverMismatch, CgroupLimitReached, KubepodsMissing, CgroupControllerMissing,
			FilesystemReadOnly, FilesystemFull, DBusUnresponsive, SystemdUnresponsive, TooManyUnits, SliceCreationFailed,
			PLEGUnhealthy),
	}}
}
