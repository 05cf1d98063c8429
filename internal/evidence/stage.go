package evidence

// A Stage is a part of the kubelet's work. Those of a pod are in the order in
// which it passes them. Each is one bit, so that a Stage can also be a set.
type Stage uint16

// The stages.
const (
	// NoStage is for a line that reports on none of the others.
	NoStage Stage = 1 << iota
	// StageKernel is for the kernel's own lines.
	StageKernel
	// StageKubeletStart is for an error that ends the kubelet.
	StageKubeletStart

	StageAdmission
	StageCgroup
	StageVolumes
	StageSandbox
	StageImage
	StageContainer
	// StageRunning is for a pod that waits for nothing of the node's.
	StageRunning
	StageStop

	// StageRuntimeDeath is for the line in which systemd tells of the runtime's death.
	StageRuntimeDeath
	// StageProxy is for kube-proxy's lines.
	StageProxy
)

// HostStages are those of lines that the kubelet did not write. They name no pod, and still count after it restarts.
const HostStages = StageKernel | StageRuntimeDeath | StageProxy

// SpecStages are those at which a pod's own spec can hold it up in ways that no pattern knows.
const SpecStages = StageVolumes | StageSandbox | StageContainer

// WaitingStages returns those at which a pod waits for the node.
func WaitingStages() []Stage {
	return []Stage{StageAdmission, StageCgroup, StageVolumes, StageSandbox, StageImage, StageContainer, StageStop}
}

// In reports whether the stage is one of a set.
func (s Stage) In(set Stage) bool { return s&set != 0 }

var stageNames = map[Stage]string{
	StageKernel: "kernel", StageKubeletStart: "kubelet start", StageRuntimeDeath: "runtime death", StageProxy: "kube-proxy",
	StageAdmission: "admission", StageCgroup: "cgroup", StageVolumes: "volumes", StageSandbox: "sandbox",
	StageImage: "image", StageContainer: "container start", StageRunning: "running", StageStop: "stop",
}

// String is empty for NoStage, and for a set.
func (s Stage) String() string { return stageNames[s] }

// StageNamed undoes String. It gives zero for a name that it does not know.
func StageNamed(name string) Stage {
	for stage, known := range stageNames {
		if known == name {
			return stage
		}
	}
	return 0
}
