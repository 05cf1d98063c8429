package catalog

import "github.com/nodeagent/nodeagent/internal/evidence"

// The causes that do not narrow a ladder.
const (
	causeLayerUnmountable = "a layer cannot be mounted"
	causeSlowUnpacking    = "unpacking takes too long"
	causeSeccompMemory    = "memory for seccomp filters"
	causeFileHandles      = "file handles"
	causeKeyrings         = "keyrings"
	causeNamespaces       = "namespaces"
	causeRuntimeDies      = "it keeps dying"
	causeCgroupV1         = "it refuses a host with cgroup v1"
	causeBadConfig        = "its config or its flags are bad"
	causeSwap             = "swap is on"
	causeNoCredentials    = "its credentials cannot be loaded"
	causeKernelDefaults   = "a sysctl differs from what protectKernelDefaults asks"
	causeKubeletWatchdog  = "it fails its watchdog's check"
	causeSyncLoopHangs    = "its sync loop fails the watchdog's check"
	causeNoPodFolders     = "the kubelet cannot make their folders"
	causeNeighbours       = "a neighbour table (gc_thresh3)"
	causeProxyFails       = "kube-proxy cannot write them"
	causeNoMemoryCgroup   = "it has no memory cgroup left"
	causeSlicesLost       = "systemd has lost their slices"
	causeCgroupsVanished  = "they vanished in use"
	causeSliceLoaded      = "a slice of that name is still loaded"
	causeScopeLoaded      = "a scope of that name is still loaded"
	causeOldSystemd       = "it is too old to know a property"
	causeMountScope       = "it refuses a scope for a mount"
	causeRuntimeWatchdog  = "it stopped answering, so systemd's watchdog killed it"
	causeRuntimeOOM       = "the kernel killed it for lack of memory"
	causeRuntimeCrash     = "it crashed, or was killed"
	causeRuntimeExit      = "it exited with an error"
	causeCgroupCount      = "a limit on the number or the depth of cgroups is used up"

	// The engine puts a registry, a pod or a resource after each of these.
	CauseNoRegistry    = "it cannot reach"
	CauseFirstPull     = "the first in line is"
	CauseAwaitsDevices = "waits for the device plugin of"
)

const noForce = " Do not delete the pods by force: their processes stay, and a StatefulSet would then run the same identity twice."

// The advice of each problem whose wordings or measurements name a cause.
var (
	imageStoreDamagedAdvice = []CauseAdvice{{
		Cause: causeLayerUnmountable,
		Advice: "Run 'crictl rmi' on the image of the stuck pods, and delete them. If a new pull does not help, read 'journalctl -k' for " +
			"overlayfs's own error, and check the filesystem under the runtime's store.",
	}}
	sandboxFailingAdvice = []CauseAdvice{{
		Cause: causePluginRefused,
		Advice: "Replace the network plugin's pod on this node: that gives the plugin a new token. If the fault comes back, the plugin does " +
			"not renew its token, so upgrade it, and check the node's clock. If it stays, check the plugin's service account and its " +
			"CA.",
	}, {
		Cause: causeNoAddress,
		Advice: "Look for leaked addresses: compare those that the plugin has given out, as under /var/lib/cni/networks, with the pods on " +
			"the node. If none has leaked, give the node or its subnet more addresses, or lower maxPods.",
	}, {
		Cause: causePluginGone,
		Advice: "Replace the network plugin's pod on this node: most plugins copy their programs to /opt/cni/bin as they start. If the " +
			"program that the evidence names is still missing, install it, or correct the runtime's folder for plugins.",
	}, {
		Cause: causePluginBroken,
		Advice: "Read the log of the network plugin's pod on this node, and replace that pod: it writes its config and opens its socket as " +
			"it starts. If a bridge has an old address, delete that bridge.",
	}, {
		Cause:  causePluginMisfit,
		Advice: "Set cniVersion in /etc/cni/net.d to one that the evidence lists as supported, or upgrade the programs in /opt/cni/bin.",
	}, {
		Cause:  causePluginFails,
		Advice: "Read the plugin's error in the evidence, and the log of its pod on this node. Then replace that pod.",
	}, {
		Cause: causeNoPauseImage,
		Advice: "Try 'crictl pull' on the node with the runtime's sandbox image. Correct that setting or the way to its registry, and pin " +
			"the image so that it is not collected.",
	}, {
		Cause: causeNamesHeld,
		Advice: "Earlier tries still run or hang. Look in the runtime's log for the step that they wait at, which is most often the network " +
			"plugin or a slow disk. Mend that, then restart the runtime.",
	}, {
		Cause: causeSlowRuntime,
		Advice: "Look in the runtime's log for the step that it waits at, and check the network plugin's pod, the node's load and its " +
			"disk's latency.",
	}}
	containerStartFailingAdvice = []CauseAdvice{{
		Cause: causeNoShim,
		Advice: "Run the program that the evidence names, such as runc or containerd-shim-runc-v2, by hand. Install it again, or correct " +
			"its path in the runtime's config.",
	}, {
		Cause:  causeNoConmon,
		Advice: "Run 'conmon --version' on the node. Install it again with its libraries, or correct monitor_path in CRI-O's config.",
	}, {
		Cause: causeDeviceRules,
		Advice: "Compare the versions of crun or runc, systemd and the kernel with a healthy node's, and look in the audit log for a " +
			"refusal of bpf.",
	}, {
		Cause:  causeNoAppArmor,
		Advice: "Install the package that has apparmor_parser, and restart the runtime.",
	}, {
		Cause:  causeSlowRuntime,
		Advice: "Check the node's load and its disk's latency, and look in the runtime's log for an OCI hook or an NRI plugin that hangs.",
	}}
	imagePullsStuckAdvice = []CauseAdvice{{
		Cause: causeSlowUnpacking,
		Advice: "Check the latency of the disk under the runtime's store, and look for a scanner that reads each new file. Then raise the " +
			"runtime's timeout for pulls.",
	}, {
		Cause: causeStoreFails,
		Advice: "Read 'journalctl -k' for errors of the disk under the runtime's store, and check its room and its quota. Then restart the " +
			"runtime.",
	}, {
		Cause: "it cannot reach a registry", Details: []string{CauseNoRegistry},
		Advice: "Check the node's /etc/resolv.conf, its routes and the runtime's proxy settings, and try 'crictl pull' on the node.",
	}, {
		Cause: "one pull hangs", Details: []string{CauseFirstPull},
		Advice: "One pull holds up the rest. Delete the pod that the message names or restart the runtime, and set serializeImagePulls to " +
			"false.",
	}}
	kernelLimitReachedAdvice = []CauseAdvice{{
		Cause: CauseInotify, Details: []string{"inotify"},
		Advice: "Raise fs.inotify.max_user_watches and fs.inotify.max_user_instances, and find the process that holds them. Do not restart " +
			"the kubelet before that: it will not come back.",
	}, {
		Cause: causePIDs, Details: []string{"kernel.pid_max", "kernel.threads-max", "pids.max"},
		Advice: "Find what leaks processes or threads with 'ps -eLf', and stop it. Set podPidsLimit, and raise the limit that is used up, " +
			"such as kernel.pid_max.",
	}, {
		Cause: causeFileHandles, Details: []string{"fs.file-max"},
		Advice: "Find what leaks open files under /proc/*/fd, and stop it. Raise fs.file-max, or LimitNOFILE= in the runtime's unit if only " +
			"the runtime is short.",
	}, {
		Cause:  causeSeccompMemory,
		Advice: "Raise net.core.bpf_jit_limit. Some kernels leak this memory, so upgrade the kernel too.",
	}, {
		Cause:  causeKeyrings,
		Advice: "Raise kernel.keys.maxkeys and kernel.keys.maxbytes, or their root_ forms. /proc/key-users shows who holds the keys.",
	}, {
		Cause:  causeNamespaces,
		Advice: "Raise the limits under /proc/sys/user, such as max_net_namespaces, and look for leaked namespaces with 'lsns'.",
	}}
	runtimeUnavailableAdvice = []CauseAdvice{{
		Cause: causeRuntimeDies,
		Advice: "Read the runtime's last words in the evidence, and undo the latest change to its config or its store. Another restart will " +
			"not help. The kubelet connects again by itself.",
	}}
	kubeletCrashLoopingAdvice = []CauseAdvice{{
		Cause:  causeCgroupV1,
		Advice: "Boot the node with cgroup v2. Until then, set failCgroupV1 to false in the kubelet's config.",
	}, {
		Cause: causeBadConfig,
		Advice: "Correct the file or the flag that the evidence names. After an upgrade, look for a flag or a feature gate that has been " +
			"removed.",
	}, {
		Cause:  causeSwap,
		Advice: "Run 'swapoff -a' and take swap out of /etc/fstab, or set failSwapOn to false in the kubelet's config.",
	}, {
		Cause: causeNoCredentials,
		Advice: "Restore the kubeconfig or the certificate that the evidence names. If the kubelet's certificate has expired, join the node " +
			"again.",
	}, {
		Cause:  causeKernelDefaults,
		Advice: "Give the sysctl that the evidence names its expected value, in /etc/sysctl.d too, or turn protectKernelDefaults off.",
	}, {
		Cause: causeKubeletWatchdog,
		Advice: "Read the stacks that the watchdog's kill leaves in 'journalctl -u kubelet', and look for a hung runtime, disk or device " +
			"plugin.",
	}}
	plegAdvice = []CauseAdvice{{
		Cause: causeNoStatus,
		Advice: "Run 'crictl inspect' on the containers of the pod that the evidence names, and remove one that fails with 'crictl rm'. If " +
			"many fail, restart the runtime.",
	}}
	kubeletStalledAdvice = []CauseAdvice{{
		Cause: "a device plugin does not answer", Details: []string{CauseAwaitsDevices},
		Advice: "Restart the pod of the device plugin that the message names, on this node. If the kubelet cannot stop that pod, restart " +
			"the kubelet.",
	}, {
		Cause: causeSyncLoopHangs,
		Advice: "Read the stacks that the watchdog's kill leaves in 'journalctl -u kubelet', and look for a device plugin or a runtime that " +
			"does not answer.",
	}}
	mountsStuckAdvice = []CauseAdvice{{
		Cause: causeNoPodFolders,
		Advice: "Check the owner, the label and the filesystem of the kubelet's folder for pods, which the evidence names. No storage " +
			"driver is at fault.",
	}}
	podsNotStoppingAdvice = []CauseAdvice{{
		Cause: causePluginRefused,
		Advice: "Replace the network plugin's pod on this node: that gives the plugin a new token. If the fault comes back, upgrade the " +
			"plugin." + noForce,
	}, {
		Cause:  causePluginFails,
		Advice: "Read the log of the network plugin's pod on this node, and replace that pod." + noForce,
	}, {
		Cause: causeNoSignal,
		Advice: "Look in the audit log for the AppArmor or SELinux rule that denies the signal, and upgrade the runtime, whose default " +
			"profile must allow it." + noForce,
	}, {
		Cause: causeNamespaceBusy,
		Advice: "Find the process that has the namespace's file mounted, in /proc/*/mountinfo, and restart it. On a 3.10 kernel set " +
			"fs.may_detach_mounts to 1." + noForce,
	}, {
		Cause:  causeStaleMount,
		Advice: "Bring the volume's server back, or run 'umount -f -l' on the pod's mount." + noForce,
	}, {
		Cause:  causeNoUnmount,
		Advice: "Run 'fuser -vm' on the mount that the evidence names, and read the log of its driver's pod on this node." + noForce,
	}}
	probesFailingAdvice = []CauseAdvice{{
		Cause: evidence.ProbeExecBroken,
		Advice: "Try 'crictl exec' on the node, and read the runtime's log. Look for a runc or a shim that was replaced under running " +
			"containers, a security agent and a full /run.",
	}, {
		Cause: evidence.ProbeTimedOut,
		Advice: "Look at the node's load, and at dropped packets in 'journalctl -k' and 'conntrack -S'. Then read the log of the network " +
			"plugin's pod on this node.",
	}}
	networkTableFullAdvice = []CauseAdvice{{
		Cause: CauseConntrack, Details: []string{"nf_conntrack_max"},
		Advice: "Raise net.netfilter.nf_conntrack_max. kube-proxy sets it when it starts, from conntrack.maxPerCore in its config. " +
			"'conntrack -L' shows whose the entries are.",
	}, {
		Cause: causeNeighbours, Details: []string{"gc_thresh3"},
		Advice: "Raise gc_thresh3, and gc_thresh2 with it, under net.ipv4.neigh.default or net.ipv6.neigh.default. 'ip neighbour' shows " +
			"whose the entries are.",
	}}
	servicesUnreachableAdvice = []CauseAdvice{{
		Cause: causeProxyFails,
		Advice: "Read kube-proxy's error in the evidence. Check that its iptables or nft fits the node's kernel and the mode that the host " +
			"uses, and that no other program holds the lock. Then restart kube-proxy.",
	}}
	cgroupLimitReachedAdvice = []CauseAdvice{{
		Cause: causeNoMemoryCgroup,
		Advice: "See num_cgroups in /proc/cgroups, then drain and reboot. On a 3.10 kernel add cgroup.memory=nokmem to its command line. A " +
			"kubelet restart does not help.",
	}, {
		Cause: causeCgroupCount, Details: []string{"cgroup.max."},
		Advice: "Write 'max' to the file that the message names, and find what set it. A kubelet restart does not help.",
	}}
	podCgroupMissingAdvice = []CauseAdvice{{
		Cause: causeSlicesLost,
		Advice: "Read 'journalctl -b _PID=1' for a reload or a stop of the slices, and look for what empties /run/systemd/transient. Then " +
			"restart the kubelet, which makes them again.",
	}, {
		Cause: causeCgroupsVanished,
		Advice: "Look for a program or a script that removes cgroups or mounts /sys/fs/cgroup anew. Then restart the kubelet, which makes " +
			"them again.",
	}}
	sliceCreationFailedAdvice = []CauseAdvice{{
		Cause: causeSliceLoaded,
		Advice: "Run 'systemctl stop' on the pod's slice that the evidence names, if it holds no process, and the kubelet makes it again. " +
			"Never stop kubepods.slice on a node that has not been drained.",
	}, {
		Cause: causeScopeLoaded,
		Advice: "Run 'systemctl stop' and 'systemctl reset-failed' on the scope that the evidence names. Such scopes are left by calls that " +
			"timed out, so see whether systemd is busy.",
	}, {
		Cause:  causeOldSystemd,
		Advice: "Upgrade systemd, or go back to the kubelet and the runtime that ran with this one.",
	}, {
		Cause: causeMountScope,
		Advice: "Try 'systemd-run --scope true' on the node, and count the units with 'systemctl list-units --all'. Leaked scopes and " +
			"mounts are the usual cause.",
	}}
	runtimeDeathsAdvice = []CauseAdvice{{
		Cause: causeRuntimeWatchdog,
		Advice: "Read the runtime's stacks, which the watchdog's kill leaves in 'journalctl -u crio' (or containerd), and look for a slow " +
			"or hung disk under its store.",
	}, {
		Cause: causeRuntimeOOM,
		Advice: "Read 'journalctl -k' for what used the memory. Raise MemoryMax= in the runtime's unit, or reserve more with " +
			"systemReserved.",
	}, {
		Cause: causeRuntimeCrash,
		Advice: "Look for a panic in 'journalctl -u crio' (or containerd), and see 'coredumpctl list'. If there is neither, find what sent " +
			"the signal.",
	}, {
		Cause: causeRuntimeExit,
		Advice: "Read the last lines of the run in 'journalctl -u crio' (or containerd), and undo the latest change to its config. A " +
			"kubelet that requires it stays stopped until you start it.",
	}}
)
