package engine

import "github.com/nodeagent/nodeagent/internal/evidence"

// stageOf says where the pod is held up. An error in the log outranks a guess from its status.
func (n *node) stageOf(pod *PodState) evidence.Stage {
	_, noCgroup := n.Cgroups.Missing[pod.UID]
	logged := n.loggedStage(pod)
	switch {
	case !pod.Bound:
		return logged
	case pod.Terminating && pod.StopGrace > 0:
		return evidence.StageStop
	case !pod.Terminating && pod.Waiting == evidence.StageContainer && pod.Phase == "Failed":
		return evidence.StageContainer
	case !pod.Active(), pod.Blocked:
		return evidence.NoStage
	case noCgroup && !logged.In(evidence.StageVolumes|evidence.StageSandbox):
		return evidence.StageCgroup
	case logged != evidence.NoStage && logged >= pod.Waiting:
		return logged
	case pod.Waiting != 0:
		return pod.Waiting
	case pod.Running || !pod.Starting() || pod.Static || pod.Crash.Container != "" && !pod.Rebooted:
		return evidence.StageRunning
	case pod.Admitted.IsZero() && !n.Cgroups.Present[pod.UID]:
		return evidence.StageAdmission
	}
	return n.silentStage(pod)
}

// loggedStage is that of the newest error which the pod has not got past.
func (n *node) loggedStage(pod *PodState) evidence.Stage {
	for _, s := range pod.Errors {
		var passed bool
		switch s.Stage {
		case evidence.StageCgroup:
			passed = n.Cgroups.Present[pod.UID] || pod.HasSandbox && pod.Starting()
		case evidence.StageVolumes, evidence.StageSandbox:
			passed = pod.Running || pod.HasSandbox && pod.Starting()
		case evidence.StageImage, evidence.StageContainer:
			passed = pod.Ready
		default:
			passed = pod.Bound || s.Stage != evidence.StageStop
		}
		if !passed && (pod.Started.IsZero() || !pod.Started.After(s.Time)) {
			return s.Stage
		}
	}
	return evidence.NoStage
}

// silentStage places an admitted pod of which no line and no status says more.
func (n *node) silentStage(pod *PodState) evidence.Stage {
	sandboxed := pod.HasSandbox || n.Cgroups.Sandboxed[pod.UID]
	mounted, shown := n.Cgroups.Mounted[pod.UID]
	noContainer, listed := n.Cgroups.NoContainer[pod.UID]
	// The canary has one container, so the folder for its logs shows that its pull is over.
	pulled := pod.Canary && mounted && listed && !noContainer
	switch {
	case sandboxed && pod.Registry != "" && !pulled:
		return evidence.StageImage
	case sandboxed:
		return evidence.StageContainer
	case shown && !mounted && !pod.Features.In(evidence.ResourceClaims), !shown && pod.Volume != "":
		return evidence.StageVolumes
	default:
		return evidence.StageSandbox
	}
}
