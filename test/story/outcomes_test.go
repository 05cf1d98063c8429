package story

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// An outcome is what one sync of a pod comes to. It returns the wait for the next.
type outcome func(*kubelet, *pod) time.Duration

const (
	retry = 12 * time.Second
	never = 1000 * time.Hour
)

// admit writes the status with which a sync begins. The kubelet writes no other until the sync ends.
func (k *kubelet) admit(p *pod) {
	if p.Status.StartTime == nil {
		p.Status.StartTime = &metav1.Time{Time: k.now}
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main"}}
		p.waits("ContainerCreating", "")
	}
}

func (p *pod) waits(reason, message string) {
	p.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func (k *kubelet) makeSandbox(p *pod) {
	k.admit(p)
	p.cgroup, p.sandbox, p.Status.PodIP = true, true, "192.0.2.9"
}

// runs takes one tick over the cgroup, as a busy kubelet may.
func runs(k *kubelet, p *pod) time.Duration {
	if p.Status.StartTime == nil {
		k.admit(p)
		return tickEvery
	}
	k.makeSandbox(p)
	status, now := &p.Status.ContainerStatuses[0], metav1.Time{Time: k.now}
	p.container, status.ContainerID = true, "containerd://12ab"
	p.Status.Phase, status.State = corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	if p.Status.Conditions = nil; !k.loaded {
		status.ImageID = p.Spec.Containers[0].Image + "@sha256:12ab"
	}
	return never
}

// goes ends a pod that has been deleted.
func goes(k *kubelet, p *pod) time.Duration {
	k.remove(string(p.UID))
	return never
}

// logFailure writes the runtime's side of an error, which names no pod, and then the kubelet's.
func (k *kubelet) logFailure(stage evidence.Stage, namespace, name, uid, err string) {
	var call string
	syncErr := err
	switch stage {
	case evidence.StageCgroup:
		syncErr = fmt.Sprintf("failed to ensure that the pod: %s cgroups exist and are correctly applied: %s", uid, err)
	case evidence.StageVolumes:
		syncErr = fmt.Sprintf(`MountVolume.SetUp failed for volume "data" (UniqueName: "data") pod %q (UID: %q) : %s`, name, uid, err)
	case evidence.StageSandbox:
		call, syncErr = "RunPodSandbox from runtime", fmt.Sprintf(`failed to "CreatePodSandbox" for %q with CreatePodSandboxError: %q`, name, err)
	case evidence.StageImage:
		call, syncErr = "PullImage from image", fmt.Sprintf(`failed to "StartContainer" for "main" with ErrImagePull: %q`, err)
	case evidence.StageContainer:
		call, syncErr = "CreateContainer in sandbox from runtime", fmt.Sprintf(`failed to "StartContainer" for "main" with CreateContainerError: %q`, err)
	case evidence.StageStop:
		call, syncErr = "StopPodSandbox from runtime", fmt.Sprintf(`failed to "KillPodSandbox" for %q with KillPodSandboxError: %q`, uid, err)
	}
	if call != "" {
		k.log(call+" service failed", "err", err)
	}
	k.log(kubeletlog.SyncMessage, "err", syncErr, "pod", namespace+"/"+name, "podUID", uid)
}

// failsAt gets through the stages before the one given, and then fails at each try.
func failsAt(stage evidence.Stage, err string) outcome {
	return func(k *kubelet, p *pod) time.Duration {
		k.admit(p)
		p.cgroup = stage > evidence.StageCgroup
		switch stage {
		case evidence.StageImage:
			k.makeSandbox(p)
			p.waits("ErrImagePull", err)
		case evidence.StageContainer:
			k.makeSandbox(p)
			p.container = true
			p.waits("CreateContainerError", err)
		}
		k.logFailure(stage, p.Namespace, p.Name, string(p.UID), err)
		return retry
	}
}

// hangsAt leaves no line and no status. At the container stage it hangs after the container has started, as in a hook.
func hangsAt(stage evidence.Stage) outcome {
	return func(k *kubelet, p *pod) time.Duration {
		k.admit(p)
		p.cgroup, p.sandbox, p.container = true, stage >= evidence.StageImage, stage == evidence.StageContainer
		return never
	}
}

// onPulls is for a fault that only the pods which may pull meet.
func onPulls(o outcome) outcome {
	return func(k *kubelet, p *pod) time.Duration {
		if p.Spec.Containers[0].ImagePullPolicy == corev1.PullNever {
			return runs(k, p)
		}
		return o(k, p)
	}
}

// sparingCanary is for a fault that the canary does not meet.
func sparingCanary(o outcome) outcome {
	return func(k *kubelet, p *pod) time.Duration {
		if p.Namespace == evidence.CanaryNamespace {
			return runs(k, p)
		}
		return o(k, p)
	}
}

// registryIsUnreachable names the pod's own registry.
func registryIsUnreachable(k *kubelet, p *pod) time.Duration {
	err := fmt.Sprintf("failed to pull and unpack image %q: dial tcp 192.0.2.1:443: i/o timeout", p.Spec.Containers[0].Image)
	return failsAt(evidence.StageImage, err)(k, p)
}

// blocked is how kubelets up to 1.30 hold a pod whose profile they cannot enforce. It gets no cgroup.
func blocked(k *kubelet, p *pod) time.Duration {
	k.admit(p)
	p.Status.Reason = "AppArmor"
	p.waits("Blocked", "")
	k.logFailure(evidence.NoStage, p.Namespace, p.Name, string(p.UID), "pod cannot be run: Cannot enforce AppArmor")
	return retry
}

// crashes runs the container for so long each time, and waits out a back-off that doubles up to the cap.
func crashes(ran, backOffCap time.Duration) outcome {
	var backOff time.Duration
	return func(k *kubelet, p *pod) time.Duration {
		k.admit(p)
		status := &p.Status.ContainerStatuses[0]
		if status.State.Running == nil {
			runs(k, p)
			if status.LastTerminationState.Terminated != nil {
				status.RestartCount++
			}
			return ran
		}
		end := &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: status.State.Running.StartedAt, FinishedAt: metav1.Time{Time: k.now}}
		backOff, status.LastTerminationState = min(max(2*backOff, 10*time.Second), backOffCap), corev1.ContainerState{Terminated: end}
		p.waits("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=main", backOff))
		return backOff
	}
}
