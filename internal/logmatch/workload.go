package logmatch

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// Reasons for failures that a pod's own spec explains, or something outside the node.
const (
	ContainerCrashing evidence.Reason = "ContainerCrashing"
	imageUnavailable  evidence.Reason = "ImageUnavailable"
	badContainerSpec  evidence.Reason = "BadContainerSpec"
	badSandboxSpec    evidence.Reason = "BadSandboxSpec"
	badLimits         evidence.Reason = "BadLimits"
	missingConfig     evidence.Reason = "MissingConfig"
	ProbeFailing      evidence.Reason = "ProbeFailing"
	volumeFailing     evidence.Reason = "VolumeFailing"
	slowContainer     evidence.Reason = "SlowContainerCreation"
	controlPlaneWait  evidence.Reason = "WaitingForControlPlane"
)

// WorkloadPatterns excuse a pod at the stage of the line, as quotations do.
// They are tried before the patterns of a node's faults.
func WorkloadPatterns() []Pattern {
	return slices.Concat(limitPatterns(), controlPlanePatterns(), volumePatterns(), sandboxPatterns(), imagePatterns(), containerPatterns(), execPatterns())
}

func limitPatterns() []Pattern {
	// 10,000 cores or more, or under the kernel's least quota of 1 ms.
	const absurdQuota = `write [\\"]*(\d{10,}|\d{1,3})\b`
	patterns := withReason(badLimits,
		Says("memory limit too|memory limit could be too low|OOM-killed|Minimum memory limit|set memory limit").At(RuntimeStages).
			From("opencontainers/runc", "libcontainer/process_linux.go", "start").
			From("containers/crun", "src/libcrun/container.c", "cleanup_watch").
			From("cri-o/cri-o", "internal/config/cgmgr/cgmgr_linux.go", "VerifyMemoryIsEnough").
			Example("container init was OOM-killed (memory limit too low?)").
			SeenOnCRIO("pod set memory limit 65536 too low; should be at least 12582912 bytes"),
		// A tiny memory limit kills runc's child at any point, and runc often reports only the broken pipe.
		Says("running exec setns process for init|read init-p: connection reset|write init-p: broken pipe|"+
			"read init: connection reset|can't get final child's PID from pipe|"+
			"getting the final child's pid from pipe|cannot start a container that has stopped").
			At(RuntimeStages).Unless("unable to spawn stage|failed to unshare").
			From("opencontainers/runc@v1.0.0-rc10", "libcontainer/process_linux.go", "start").
			ReportedAt("https://github.com/dell/csi-baremetal/issues/417").
			From("opencontainers/runc", "libcontainer/process_linux.go", "start").
			Example("read init-p: connection reset by peer").
			Example("can't get final child's PID from pipe: EOF"),
		Says("memory.limit_in_bytes|memory.max", "evice or resource busy|nvalid argument").At(RuntimeStages).
			From("opencontainers/cgroups", "file.go", "WriteFile").
			Example(`failed to write "4096": write /sys/fs/cgroup/memory/a/memory.limit_in_bytes: device or resource busy`),
		Says("cpu.cfs_quota_us|cpu.max", "nvalid argument").At(RuntimeStages).Matching(absurdQuota).
			ReportedAt("https://github.com/opencontainers/runc/issues/1794").
			Example(`failed to write "20971520000000": write /sys/fs/cgroup/cpu/a/cpu.cfs_quota_us: invalid argument`),
		Says("value out of range|is out of range|umerical result out of range").At(RuntimeStages).
			Matching(`(?i)cgroup|cpu|memory|unit|sd-bus`).
			From("systemd/systemd", "src/core/dbus-cgroup.c", "bus_cgroup_set_property").
			Example("CPUQuotaPerSecUSec= value out of range"),
		// These volumes are in memory, and count against the pod's own limit.
		Says("kubernetes.io~", "no space left on device").At(RuntimeStages).
			Matching(`write \S*kubernetes\.io~(projected|secret|downward-api|empty-dir)`).
			From("kubernetes/kubernetes", "pkg/volume/util/atomic_writer.go", "writePayloadToDir").
			Example("write /var/lib/kubelet/pods/1/volumes/kubernetes.io~projected/a/token: no space left on device"))
	for i, pattern := range patterns {
		patterns[i] = pattern.needing(evidence.TightMemory)
	}
	return patterns
}

func controlPlanePatterns() []Pattern {
	const stuckConnection = "use of closed network connection|no cached connection"
	return withReason(controlPlaneWait,
		Says("failed to fetch token", "dial tcp").At(evidence.StageVolumes).
			From("kubernetes/kubernetes", "pkg/kubelet/token/token_manager.go", "GetServiceAccountToken").
			Example(`failed to fetch token: Post "https://api.example/api": dial tcp 192.0.2.1:443: connect: connection refused`),
		// A kubelet whose own watches or credentials are broken says these too.
		Says("failed to sync secret cache|failed to sync configmap cache|failed to fetch token|services have not yet been read|"+
			"no relationship found between node").At(evidence.StageVolumes|evidence.StageContainer).Unless(stuckConnection).
			needing(evidence.NotInSpec).
			From("kubernetes/kubernetes", "pkg/kubelet/util/manager/watch_based_manager.go", "Get").
			From("kubernetes/kubernetes", "pkg/kubelet/token/token_manager.go", "GetServiceAccountToken").
			Example("failed to sync secret cache: timed out waiting for the condition"),
		Says("error processing PVC|failed to fetch PVC|failed to fetch PV ").At(evidence.NoStage|evidence.StageVolumes).
			Unless(stuckConnection).
			From("kubernetes/kubernetes", "pkg/kubelet/volumemanager/populator/desired_state_of_world_populator.go", "createVolumeSpec").
			Example("error processing PVC shop/data: PVC is not bound"),
		Says("Volume not attached according to node status|added to the list of VolumesInUse|Multi-Attach error|AttachVolume.|"+
			"FailedAttachVolume|volume attachment is being deleted|waiting for external-attacher|volumeattachments.storage.k8s.io").
			At(evidence.NoStage|evidence.StageVolumes).Unless(" succeeded| started").
			From("kubernetes/kubernetes", "pkg/volume/util/operationexecutor/operation_generator.go", "GenerateVerifyControllerAttachedVolumeFunc").
			From("kubernetes/kubernetes", "pkg/volume/csi/csi_attacher.go", "waitForVolumeAttachDetachStatusWithLister").
			Example("Volume not attached according to node status"),
		Says("still mounted on node|attached to another|already attached to|is still being used|in use by another").
			At(evidence.StageVolumes).
			ReportedAt("https://github.com/openebs-archive/cstor-operators/issues/467").
			Example("rpc error: code = Internal desc = Volume data still mounted on node w2"),
		// A token's volume needs no attaching. If it is listed too, the kubelet has not come to any of them.
		Says("unattached volumes=[").At(evidence.StageVolumes).
			Matching(`unattached volumes=\[[^\]]+\], failed to process|failed to process volumes=\[[^\]]`).Unless("kube-api-access").
			From("kubernetes/kubernetes", "pkg/kubelet/volumemanager/volume_manager.go", "WaitForAttachAndMount").
			Example("unmounted volumes=[data], unattached volumes=[data], failed to process volumes=[]: context deadline exceeded"))
}

func volumePatterns() []Pattern {
	return slices.Concat(
		// The kubelet forgets the Secrets and ConfigMaps of a pod that has finished.
		withReason(missingConfig, Says(" not registered").At(evidence.StageVolumes|evidence.StageContainer).
			Matching(`object \S+ not registered`).
			From("kubernetes/kubernetes", "pkg/kubelet/util/manager/watch_based_manager.go", "Get").
			Example(`object "shop"/"kube-root-ca.crt" not registered`)),
		withReason(volumeFailing,
			Says("NodeAffinity check failed|ReadWriteOncePod access mode|"+
				"conflicting SELinux labels|"+
				"applyFSGroup failed|Setting volume ownership|no volume plugin matched|not supported by driver|"+
				"failed to find the secret|secretproviderclass|failed to mount secrets store").
				At(evidence.NoStage|evidence.StageVolumes).
				From("kubernetes/kubernetes", "pkg/volume/util/operationexecutor/operation_generator.go", "GenerateMountVolumeFunc").
				From("kubernetes/kubernetes", "pkg/volume/csi/csi_mounter.go", "SetUpAt").
				Example(`MountVolume.NodeAffinity check failed for volume "data" : no matching NodeSelectorTerms`),
			// For a CSI volume this step only reads the driver's object and makes a folder.
			Says("NewMounter initialization failed").At(evidence.NoStage|evidence.StageVolumes).Unless("kubernetes.io/csi: ").
				From("kubernetes/kubernetes", "pkg/volume/util/operationexecutor/operation_generator.go", "GenerateMountVolumeFunc").
				Example(`MountVolume.NewMounter initialization failed for volume "data" : path "/mnt/data" does not exist`),
			// A hostPath can be anywhere, also where the host is read-only by design.
			Says("kubernetes.io/host-path/").At(evidence.StageVolumes).
				From("kubernetes/kubernetes", "pkg/volume/hostpath/host_path.go", "SetUp").
				Example("kubernetes.io/host-path/1-bin: mkdir /opt/cni: read-only file system"),
			// An event does not say which kind of volume it is about.
			Says(" : mkdir /| : open /", "read-only file system").At(evidence.StageVolumes).Unless("/pods/|/plugins/").
				From("kubernetes/kubernetes", "pkg/volume/hostpath/host_path.go", "makeDir").
				Example("mkdir /etc/containerd/certs.d: read-only file system"),
			// The driver answers, and says that the request is wrong.
			Says("code = InvalidArgument|code = NotFound|code = PermissionDenied|code = Unauthenticated|code = FailedPrecondition").
				At(evidence.StageVolumes).
				From("kubernetes/kubernetes", "pkg/volume/csi/csi_mounter.go", "SetUpAt").
				Example("rpc error: code = InvalidArgument desc = volume context has no share"),
			// Many drivers give no such code, and say in words that the volume's credentials or settings are wrong.
			Says("rpc error|mount command failed").At(evidence.StageVolumes).
				Matching(`(?is)(rpc error|mount command failed).*`+
					`(credential|authenticat|authoriz|access ?denied|access ?key|mount error\(13\)|NoSuchBucket|validation failed)`).
				Unless("code = Unavailable|code = DeadlineExceeded").
				ReportedAt("https://github.com/kubernetes-sigs/blob-csi-driver/issues/1689").
				ReportedAt("https://github.com/Azure/kubernetes-volume-drivers/issues/44").
				Example("rpc error: code = Internal desc = failed to authenticate to the share"),
			// A volume that lives elsewhere is full, read-only or damaged by itself.
			Says("kubernetes.io~|/globalmount", "ead-only file system|o space left on device").At(RuntimeStages).
				Matching(`(/globalmount|kubernetes\.io~csi/[^/\s]+/mount|kubernetes\.io~(nfs|local-volume)/[^/\s]+)/`).
				From("kubernetes/kubernetes", "pkg/volume/csi/csi_mounter.go", "SetUpAt").
				Example("chown /var/lib/kubelet/pods/1/volumes/kubernetes.io~csi/data/mount/a: read-only file system")))
}

func sandboxPatterns() []Pattern {
	return withReason(badSandboxSpec,
		// Only the pods that ask for such a network get it.
		Says("error adding container to network").At(evidence.StageSandbox).
			Matching(`(?i)vlan|sriov|sr-iov|host-device|whereabouts|Link not found`).
			ReportedAt("https://github.com/k8snetworkplumbingwg/multus-cni/issues/715").
			Example(`error adding container to network "macvlan-storage": device or resource busy`),
		// The pod has asked for an address of its own choice.
		Says("error getting IP from IPAM|requested IP address |requested ip ").At(evidence.StageSandbox).
			Matching(`already exists|already assigned|not in a configured pool|is not available in range set|is subnet's gateway`).
			From("projectcalico/calico", "cni-plugin/pkg/k8s/k8s.go", "ipAddrsResult").
			From("containernetworking/plugins", "plugins/ipam/host-local/backend/allocator/allocator.go", "Get").
			Example("error getting IP from IPAM: resource already exists: 192.0.2.7").
			Example("requested IP address 192.0.2.7 is not available in range set 192.0.2.1-192.0.2.254"),
		// The folder for its logs is named after its namespace, its name and its UID.
		Says("/log/pods/", "file name too long").At(evidence.StageSandbox).
			From("kubernetes/kubernetes", "pkg/kubelet/kuberuntime/kuberuntime_sandbox.go", "createPodSandbox").
			Example("mkdir /var/log/pods/shop_web_1: file name too long"),
		Says("resource is unreasonably|can't set `spec.hostUsers").At(evidence.StageSandbox).
			From("containerd/containerd", "internal/cri/bandwidth/utils.go", "validateBandwidthIsReasonable").
			From("kubernetes/kubernetes", "pkg/kubelet/userns/userns_manager.go", "GetOrCreateUserNamespaceMappings").
			Example("failed to get bandwidth info from annotations: resource is unreasonably small (< 1kbit)"),
		// Only a pod with a user namespace of its own has its mounts mapped.
		Says("create mapped mount|failed to set MOUNT_ATTR_IDMAP").At(evidence.StageSandbox|evidence.StageContainer).
			needing(evidence.UserNamespace).
			From("opencontainers/runc", "libcontainer/mount_linux.go", "mountFd").
			ReportedAt("https://github.com/kubernetes/kubernetes/issues/114011").
			Example(`create mapped mount for "/var/lib/containers/storage/overlay": invalid argument`),
		Says("fetch ResourceClaim|is not allowed to use ResourceClaim").At(evidence.StageSandbox).
			From("kubernetes/kubernetes", "pkg/kubelet/cm/dra/manager.go", "prepareResources").
			Example(`prepare dynamic resources: fetch ResourceClaim gpu: resourceclaims.resource.k8s.io "gpu" not found`),
		Says("ResourceClaim ", "still exists|not allocated|not created yet|was not created for").At(evidence.StageSandbox).
			Unless("NodePrepareResources|DRA driver ").
			From("kubernetes/kubernetes", "pkg/kubelet/cm/dra/manager.go", "prepareResources").
			Example("prepare dynamic resources: old ResourceClaim with same name gpu and different UID 12ab still exists").
			Example("prepare dynamic resources: ResourceClaim gpu: not allocated").
			Example(`prepare dynamic resources: pod "shop/web": ResourceClaim not created yet`).
			Example("prepare dynamic resources: ResourceClaim shop/gpu was not created for pod shop/web (pod is not owner)"))
}

func imagePatterns() []Pattern {
	return withReason(imageUnavailable,
		// These follow any failed pull, the node's too.
		Says("Back-off pulling image|Error: ImagePullBackOff|Error: ErrImagePull").At(evidence.StageImage).
			Unless("ErrImagePull: |ErrImageNeverPull").excusingNothing().
			From("kubernetes/kubernetes", "pkg/kubelet/images/image_manager.go", "pullImage").
			Example(`Back-off pulling image "shop/web:2"`),
		// A name that DNS does not know is a typo in the spec, unless it is a well-known registry's.
		Says("no such host").At(evidence.StageImage).
			Unless("lookup registry-1.docker.io|lookup auth.docker.io|lookup quay.io|lookup registry.k8s.io|"+
				"lookup gcr.io|lookup ghcr.io|"+
				"lookup registry.redhat.io|lookup mcr.microsoft.com|lookup public.ecr.aws").
			From("containerd/containerd", "core/remotes/docker/resolver.go", "do").
			Example(`failed to do request: Head "https://regsitry.example/v2/": dial tcp: lookup regsitry.example: no such host`),
		Says(pullFailedPhrases, "not found|does not exist|no match for platform").At(evidence.StageImage).Generic().
			From("kubernetes/kubernetes", "pkg/kubelet/images/image_manager.go", "pullImage").
			Example(`failed to resolve reference "registry.example/web:typo": not found`),
		Says(pullFailedPhrases).At(evidence.StageImage).Generic().needing(evidence.NotInSpec).
			From("kubernetes/kubernetes", "pkg/kubelet/images/image_manager.go", "pullImage").
			Example("a cause never seen"))
}

func containerPatterns() []Pattern {
	return slices.Concat(
		// CRI-O relabels every file of a volume. Before it named the stage, that was the usual reason for this error.
		withReason(slowContainer,
			Says("at stage container volume configuration").At(evidence.NoStage|evidence.StageContainer).
				From("cri-o/cri-o", "server/utils.go", "getResourceOrWait").
				Example("Currently at stage container volume configuration: context deadline exceeded: error reserving ctr name a"),
			Says("may be retrying requests that are timing out", "error reserving ctr name").
				At(evidence.NoStage|evidence.StageContainer).
				Unless("Currently at stage").
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/112105").
				Example("Kubelet may be retrying requests that are timing out in CRI-O due to system load: error "+
					"reserving ctr name a")),
		withReason(badContainerSpec,
			// systemd's refusal of more units has a capital A.
			Says("argument list too long").At(RuntimeStages).
				From("opencontainers/runc@v1.0.0-rc10", "libcontainer/standard_init_linux.go", "Init").
				Example("argument list too long"),
			// Kubelets that send the environment as strings cannot send a Secret's binary value.
			Says("string field contains invalid UTF-8").At(evidence.StageContainer).
				ReportedAt("https://github.com/argoproj/argo-cd/issues/25815").
				Example("grpc: error while marshaling: string field contains invalid UTF-8"),
			// containerd copies what the image has at each of its VOLUMEs.
			Says("taking runtime copy of volume").At(evidence.StageContainer).
				Unless("no space left|read-only file system|input/output error|too many open files").
				From("containerd/containerd", "internal/cri/opts/container.go", "WithVolumes").
				Example("taking runtime copy of volume: open /data/volumes/12ab: no such file or directory"),
			Says("unable to setup user|setup user: |setgroups: Invalid argument|setresuid to |setresgid to |unable to apply caps|"+
				"unknown capability|invalid CapAdd|nvidia-container-cli: requirement error").At(evidence.StageContainer).
				needing(evidence.UserNamespace).
				From("opencontainers/runc", "libcontainer/init_linux.go", "finalizeNamespace").
				From("containers/crun", "src/libcrun/linux.c", "set_required_caps").
				Example("unable to setup user: setuid: invalid argument").
				SeenOnCRIO(`unknown capability "CAP_NONSENSE" to add`)))
}
