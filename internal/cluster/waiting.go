package cluster

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// addWaiting notes what a pod's status and spec say of the stage that it is at.
func addWaiting(p *evidence.Pod, pod *corev1.Pod) {
	p.Rebooted = p.Phase == "Running" && !p.Running && slices.ContainsFunc(pod.Status.ContainerStatuses, endedWithNode)
	hasRun := !p.Started.IsZero() && !p.Rebooted
	p.HasSandbox = hasRun || pod.Status.PodIP != "" && !pod.Spec.HostNetwork && !p.Rebooted
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReadyToStartContainers {
			p.HasSandbox = c.Status == corev1.ConditionTrue || hasRun
		}
	}
	if p.Ready {
		return
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, status := range statuses {
		if stage, reason, message := failureOf(status); stage != 0 {
			p.Waiting, p.WaitingReason, p.WaitingMessage = stage, reason, strings.Clone(text.Clip(message, 2000))
			p.HasSandbox = true
			break
		}
	}
	if !p.Starting() {
		return
	}
	p.Volume = driverVolume(pod.Spec.Volumes)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		created := slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name && s.ContainerID != "" })
		if !created && container.ImagePullPolicy != corev1.PullNever || p.Rebooted && container.ImagePullPolicy == corev1.PullAlways {
			p.Registry = registryOf(container.Image)
			break
		}
	}
}

// endedWithNode reports whether a container of a pod that has run waits to be made again. containerd keeps one
// that a reboot has ended, with no known reason, and CRI-O has forgotten it.
func endedWithNode(status corev1.ContainerStatus) bool {
	ended, waiting := status.State.Terminated, status.State.Waiting
	return ended != nil && ended.Reason == "Unknown" || waiting != nil && waiting.Reason == "ContainerCreating"
}

// pulled reports whether the runtime knows the container's image by a digest of its registry. One that was loaded from a file has none.
func pulled(pod *corev1.Pod, container *corev1.Container) bool {
	registry := registryOf(container.Image)
	return registry != "localhost" && slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		id := strings.TrimPrefix(s.ImageID, "docker-pullable://")
		// containerd gives an archive's image a digest under this name: see ctr's images import.
		return s.Name == container.Name && strings.Contains(id, "@") && registryOf(id) == registry && !strings.Contains(id, "import-")
	})
}

// failureOf finds a container that has not got as far as to run. The reasons are
// the kubelet's, from pkg/kubelet/images/types.go and pkg/kubelet/container/sync_result.go.
func failureOf(status corev1.ContainerStatus) (stage evidence.Stage, reason, message string) {
	waiting := status.State.Waiting
	if waiting != nil && waiting.Reason != "CrashLoopBackOff" {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError",
			"RegistryUnavailable", "SignatureValidationFailed":
			stage = evidence.StageImage
		case "CreateContainerError", "CreateContainerConfigError", "RunContainerError",
			"PreCreateHookError", "PreStartHookError", "PostStartHookError":
			stage = evidence.StageContainer
		}
		return stage, waiting.Reason, waiting.Message
	}
	// A container that the runtime could not start backs off as one that crashed does.
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if status.State.Running == nil && ended != nil && (ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun") {
		return evidence.StageContainer, ended.Reason, ended.Message
	}
	return 0, "", ""
}

// driverVolume describes the first volume that needs a driver or a server.
func driverVolume(volumes []corev1.Volume) string {
	for _, v := range volumes {
		switch {
		case v.CSI != nil:
			return "a volume of the driver " + v.CSI.Driver
		case v.PersistentVolumeClaim != nil:
			return "the claim " + v.PersistentVolumeClaim.ClaimName
		case v.EmptyDir == nil && v.HostPath == nil && v.Secret == nil && v.ConfigMap == nil && v.Projected == nil && v.DownwardAPI == nil:
			return "the volume " + v.Name
		}
	}
	return ""
}

// registryOf follows Docker's rule: a first part with a dot or a port is a host.
func registryOf(image string) string {
	host, _, hasPath := strings.Cut(image, "/")
	if hasPath && (strings.ContainsAny(host, ".:") || host == "localhost") {
		return strings.Clone(text.Clip(host, 253))
	}
	return "docker.io"
}
