package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/diagnose"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
)

// Summarise keeps the little of a pod that a diagnosis needs.
func Summarise(pod *corev1.Pod) diagnose.Pod {
	mirrorOf := pod.Annotations[corev1.MirrorPodAnnotationKey]
	p := diagnose.Pod{
		Namespace: pod.Namespace, Name: pod.Name, Static: mirrorOf != "", Owner: workload(pod),
		UID:   cgroups.Pod{UID: string(pod.UID), MirrorOf: mirrorOf}.CgroupUID(),
		Phase: string(pod.Status.Phase), QoS: string(pod.Status.QOSClass),
		HostNetwork: pod.Spec.HostNetwork, Terminating: pod.DeletionTimestamp != nil,
	}
	if pod.Status.StartTime != nil && pod.Status.Reason == "" {
		p.Admitted = pod.Status.StartTime.Time
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		var started metav1.Time
		if running := status.State.Running; running != nil {
			p.Running, started = true, running.StartedAt
		} else if ended := status.State.Terminated; ended != nil {
			started = ended.StartedAt
		}
		// A container that could not start is said to have started in 1970.
		if started.Unix() > 0 && started.After(p.Started) {
			p.Started = started.Time
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		p.OddLimits = p.OddLimits || oddLimits(container.Resources.Limits)
		for name := range container.Resources.Limits {
			if strings.Contains(string(name), "/") && string(name) > p.Devices {
				p.Devices = string(name)
			}
		}
	}
	p.OddLimits = p.OddLimits || pod.Spec.Resources != nil && oddLimits(pod.Spec.Resources.Limits)
	return p
}

func oddLimits(limits corev1.ResourceList) bool {
	const leastMemory, mostCores = 6 << 20, 10_000 // runc cannot start in less.
	memory := limits.Memory()
	return !memory.IsZero() && memory.CmpInt64(leastMemory) < 0 || limits.Cpu().CmpInt64(mostCores) > 0
}

// workload is the same for all the pods of a Deployment or a CronJob.
func workload(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return diagnose.OwnerByName(pod.Namespace, pod.Name)
	}
	if owner.Kind == "ReplicaSet" || owner.Kind == "Job" || owner.Kind == "ReplicationController" {
		return diagnose.OwnerByName(pod.Namespace, owner.Name)
	}
	return pod.Namespace + "/" + owner.Name
}
