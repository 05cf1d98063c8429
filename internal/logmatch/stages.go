package logmatch

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// These are the words with which the kubelet and the runtimes open the errors
// of each stage. A line of success has none of them.
const (
	StartPhrases = "Failed to start ContainerManager|failed to run Kubelet|Failed to run kubelet|Failed to start cAdvisor|" +
		"Failed to initialize internal modules|Kubelet failed to get node info|Failed to listen and serve|" +
		"Failed to create listener for podResources|Failed to register CRI auth plugins|Failed to load kubelet config file|" +
		"Failed to parse kubelet flag|Failed to validate kubelet|No valid client certificate is found and the server is responsive|" +
		"The currently active client certificate has expired and the server is responsive|kubelet exited|" +
		"failed to parse kubelet flag|failed to validate kubelet|failed to load kubelet config file|" + commandFailed
	AdmissionPhrases = "UnexpectedAdmissionError|Predicate failed on Pod|Failed to admit pod|Pod admission denied|Pod was rejected|" +
		"Allocate failed due to"
	CgroupPhrases = "failed to ensure that the pod|unable to ensure pod container exists|cgroups exist and are correctly applied|" +
		"failed to create container for ["
	VolumePhrases = "MountVolume.SetUp failed|MountVolume.MountDevice failed|MountVolume.WaitForAttach failed|" +
		"MountVolume.NodeAffinity check failed|MountVolume.NewMounter init|MapVolume.SetUpDevice failed|MapVolume.MapPodDevice failed|" +
		"MapVolume.WaitForAttach failed|AttachVolume.Attach failed|Volume not attached according to|added to the list of VolumesInUse|" +
		"Unable to attach or mount|Unable to mount volumes|unmounted volumes=|timeout expired waiting for volumes|" +
		"Error processing volume|FailedMount|FailedMapVolume|FailedAttachVolume|attacher.MountDevice failed|mounter.SetUpAt failed"
	SandboxPhrases = `CreatePodSandbox"|CreatePodSandboxError|CreatePodSandbox for pod|RunPodSandbox from runtime|RunPodSandbox for |` +
		"Failed to create sandbox|Failed to create pod sandbox|Failed create pod sandbox|FailedCreatePodSandBox|" +
		"failed to get sandbox image|failed to setup network for sandbox|failed to create pod network sandbox|" +
		"creating pod sandbox with name|failed to reserve sandbox name|Failed to prepare dynamic resources|" +
		`ConfigPodSandbox"|GeneratePodSandboxConfig for pod|Failed to generate sandbox config|Failed to create log directory for pod|` +
		`Unable to get pod sandbox status|Failed to get pod sandbox status|pod sandbox status is nil|SetupNetwork"`
	ImagePhrases     = pullFailedPhrases + "|ImagePullBackOff|Back-off pulling image"
	ContainerPhrases = `StartContainer"|StartContainer from runtime|StartContainer for "|CreateContainer in sandbox|` +
		"CreateContainer within sandbox|CreateContainerError|ontainer start failed|start failed in pod|RunContainerError|" +
		"StartError|ContainerCannotRun|Container creation error|container create failed|failed to create containerd container|" +
		"failed to create containerd task|Error: failed to start container|Error response from daemon: failed to create task|" +
		"failed to reserve container name|error reserving ctr name|failed to create shim task|OCI runtime create failed|" +
		"OCI runtime start failed|failed to start containerd task|" + containerEvent
	StopPhrases = `KillContainer"|KillContainerError|KillPodSandbox"|KillPodSandboxError|StopContainer from runtime|` +
		`StopContainer for "|StopPodSandbox from runtime|StopPodSandbox for "|error killing pod|FailedKillPod|Kill container failed|` +
		"Container termination failed|Failed to stop sandbox|failed to destroy network for|remove netns|" +
		`UnmountVolume.TearDown failed|mounted volumes=[|detected running containers after|TeardownNetwork"`
)

// ProxyPhrases open kube-proxy's errors for rules that it could not write.
const ProxyPhrases = "Failed to execute iptables-restore|nftables sync failed|Failed to ensure chain exists|Failed to ensure chain jumps"

// TeardownPhrase is in the kubelet's error for a sandbox that it cannot take down.
const TeardownPhrase = "KillPodSandboxError"

// StatusPhrase opens the kubelet's event for a pod whose status the runtime does not give.
const StatusPhrase = "error determining status: "

// StillCreatingPhrase is in CRI-O's line about a request for a name that an earlier request still holds.
const StillCreatingPhrase = "not yet finished. Currently at stage"

// RuntimeDeathPhrase is put before the line with which containerd or CRI-O dies, whatever that says.
const RuntimeDeathPhrase = "fatal error of the runtime: "

const (
	pullFailedPhrases = `ErrImagePull|ImageInspectError|RegistryUnavailable|PullImage from image|PullImage "|Failed to pull image|` +
		"failed to pull image|failed to pull and unpack image|Error pulling image|Failed to inspect image|ImageStatus from image"
	// commandFailed is what cli.Run in kubernetes/component-base logs for any error that ends the kubelet.
	commandFailed = "command failed"
	// containerEvent starts the reason and message of the event for a container that failed to be made or started.
	containerEvent = "Failed: Error: "
)

// opensStage reports whether a phrase does open a stage's error, since other errors have some of the same words in their middle.
func opensStage(text string, at int) bool {
	return at == 0 || !strings.HasPrefix(text[at:], commandFailed) && !strings.HasPrefix(text[at:], containerEvent)
}

type stageOpening struct {
	stage   evidence.Stage
	phrases string
}

func stageOpenings() []stageOpening {
	return []stageOpening{
		{evidence.StageKubeletStart, StartPhrases},
		{evidence.StageAdmission, AdmissionPhrases},
		{evidence.StageCgroup, CgroupPhrases},
		{evidence.StageVolumes, VolumePhrases},
		{evidence.StageSandbox, SandboxPhrases},
		{evidence.StageImage, ImagePhrases},
		{evidence.StageContainer, ContainerPhrases},
		{evidence.StageStop, StopPhrases},
		{evidence.StageProxy, ProxyPhrases},
	}
}
