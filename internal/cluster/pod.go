package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"

	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
)

// The agent's own pods have the label AppLabel with the value AgentApp.
const (
	AppLabel = "app.kubernetes.io/name"
	AgentApp = "nodeagent"
)

// Summarise keeps the little of a pod that a diagnosis needs.
func Summarise(pod *corev1.Pod) evidence.Pod {
	mirrorOf := pod.Annotations[corev1.MirrorPodAnnotationKey]
	p := evidence.Pod{
		Namespace: pod.Namespace, Name: pod.Name, Static: mirrorOf != "", Owner: workload(pod),
		UID:   cgroups.Pod{UID: string(pod.UID), MirrorOf: mirrorOf}.CgroupUID(),
		Phase: string(pod.Status.Phase), QoS: string(pod.Status.QOSClass),
		HostNetwork: pod.Spec.HostNetwork, Terminating: pod.DeletionTimestamp != nil,
		Canary:        pod.Namespace == evidence.CanaryNamespace && pod.Name == pod.Spec.NodeName && mirrorOf == "",
		PriorityClass: pod.Spec.PriorityClassName, Created: pod.CreationTimestamp.Time,
		Template: cmp.Or(pod.Labels["pod-template-hash"], pod.Labels["controller-revision-hash"]),
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.Controller = owner.Kind + "/" + owner.Name
		if owner.Kind == "DaemonSet" {
			p.Agent, p.Plugin = pod.Labels[AppLabel] == AgentApp, pluginOf(pod, owner.Name)
		}
	}
	if p.Static {
		p.Plugin.Networking = pluginOf(pod, strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)).Networking
	}
	if p.Terminating {
		// The kubelet sets the grace period to zero once the pod has stopped. After that only a finalizer keeps the pod.
		p.StopGrace = time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
		p.Left = pod.DeletionTimestamp.Add(-p.StopGrace)
	}
	if p.StopGrace > 0 {
		// A second delete can shorten the period, but the kubelet may go on waiting out the first.
		p.StopGrace = max(p.StopGrace, time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))*time.Second)
	}
	if rejected(pod.Status) {
		p.Rejection, p.RejectionMessage = pod.Status.Reason, text.Clip(pod.Status.Message, 1000)
	}
	for _, c := range pod.Status.Conditions {
		p.Ready = p.Ready || c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		if began := pod.Status.StartTime; c.Type == corev1.PodReady && !p.Ready && began != nil && !c.LastTransitionTime.IsZero() {
			p.NeverReady = c.LastTransitionTime.Sub(began.Time) <= time.Second
		}
		if c.LastTransitionTime.After(p.Changed) {
			p.Changed = c.LastTransitionTime.Time
		}
	}
	if pod.Status.StartTime != nil && pod.Status.Reason == "" {
		p.Admitted = pod.Status.StartTime.Time
	}
	// Kubelets up to 1.30 keep a pod Pending, with a reason, if they cannot enforce its profile:
	// see canRunPod in pkg/kubelet/kubelet.go.
	p.Blocked = pod.Status.Phase == corev1.PodPending && pod.Status.Reason != ""
	// Init containers come last, so that on a tie the crash that is kept is a main container's, and not a sidecar's.
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		p.Restarts += int(status.RestartCount)
		if crash := crashOf(status, p.Admitted); crash.Container != "" && (p.Crash.Container == "" || worse(crash, p.Crash)) {
			p.Crash = crash
		}
		var started metav1.Time
		if running := status.State.Running; running != nil {
			p.Running, started = true, running.StartedAt
		} else if ended := status.State.Terminated; ended != nil {
			started = ended.StartedAt
		}
		// A container that could not start has a start time in 1970.
		if started.Unix() > 0 && started.After(p.Started) {
			p.Started = started.Time
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		p.OddLimits = p.OddLimits || oddLimits(container.Resources.Limits)
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe} {
			if probe != nil {
				p.ReadyDelay = max(p.ReadyDelay, time.Duration(probe.InitialDelaySeconds)*time.Second)
			}
		}
		for name := range container.Resources.Limits {
			if strings.Contains(string(name), "/") && string(name) > p.Devices {
				p.Devices = string(name)
			}
		}
	}
	p.OddLimits = p.OddLimits || pod.Spec.Resources != nil && oddLimits(pod.Spec.Resources.Limits)
	if p.Canary {
		p.Paths = pathsOf(pod)
	}
	p.Features, p.AwaitsHook, p.HasVolume = featuresOf(pod), awaitsHook(pod), driverVolume(pod.Spec.Volumes) != ""
	if len(pod.Spec.Containers) > 0 {
		first := &pod.Spec.Containers[0]
		p.FirstRegistry, p.AlwaysPulls, p.Pulled = registryOf(first.Image), first.ImagePullPolicy == corev1.PullAlways, pulled(pod, first)
	}
	if movable(pod) {
		p.MovableAt = pod.ResourceVersion
	}
	addWaiting(&p, pod)
	return p
}

// EndpointLabel makes a canary an endpoint of the canaries' Service.
const EndpointLabel = "nodeagent/endpoint"

func pathsOf(canary *corev1.Pod) evidence.Path {
	switch {
	case len(canary.Spec.Containers) == 0 || canary.Spec.Containers[0].LivenessProbe == nil:
		return 0
	case canary.Labels[EndpointLabel] != "":
		return evidence.EndpointTest.Paths()
	}
	return evidence.PathTest.Paths()
}

func oddLimits(limits corev1.ResourceList) bool {
	const leastMemory, mostCores = 6 << 20, 10_000 // runc cannot start in less.
	memory := limits.Memory()
	return !memory.IsZero() && memory.CmpInt64(leastMemory) < 0 || limits.Cpu().CmpInt64(mostCores) > 0
}

// workload is the same for all the pods of a Deployment, and for all the runs of a CronJob or any other template.
func workload(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return evidence.OwnerByName(pod.Namespace, pod.Name)
	}
	if owner.Kind == "DaemonSet" || owner.Kind == "StatefulSet" {
		return pod.Namespace + "/" + owner.Name // These names have no generated suffix to drop.
	}
	return evidence.OwnerByName(pod.Namespace, owner.Name)
}

// rejected reports whether the kubelet refused the pod at admission, other than for a shutdown or an eviction.
func rejected(status corev1.PodStatus) bool {
	reasons := []string{
		"UnexpectedAdmissionError", "NodeAffinity", "NodePorts", "TaintToleration", "TopologyAffinityError", "SMTAlignmentError",
		"SysctlForbidden", "AppArmor", "PodOSNotSupported", "MatchNodeSelector", "PodFitsHostPorts",
	}
	byReason := strings.HasPrefix(status.Reason, "OutOf") || slices.Contains(reasons, status.Reason)
	byMessage := strings.HasPrefix(status.Message, "Pod was rejected") && status.Reason != "NodeShutdown" && status.Reason != "Evicted"
	return status.Phase == corev1.PodFailed && (byReason || byMessage)
}

func crashOf(status corev1.ContainerStatus, admitted time.Time) evidence.Crash {
	waiting, ended, before := status.State.Waiting, status.State.Terminated, status.LastTerminationState.Terminated
	backingOff := waiting != nil && waiting.Reason == "CrashLoopBackOff"
	last := cmp.Or(ended, before)
	if !backingOff && (last == nil || ended != nil && ended.ExitCode == 0) {
		return evidence.Crash{}
	}
	crash := evidence.Crash{Container: status.Name, Restarts: int(status.RestartCount)}
	if last != nil {
		crash.ExitCode, crash.Ran = int(last.ExitCode), min(last.FinishedAt.Sub(last.StartedAt.Time), evidence.LongRun)
	}
	switch {
	case status.State.Running != nil:
		crash.UpSince = status.State.Running.StartedAt.Time
	case backingOff:
		// The restart count includes old restarts, as from reboots, so the length of the back-off decides.
		backOff, told := evidence.BackOff(waiting.Message)
		crash.Looping = !told || backOff >= evidence.ThirdBackOff
	case ended != nil && before != nil:
		// Newer kubelets show the container as terminated, and not as waiting, for most of a back-off.
		pause := ended.StartedAt.Sub(before.FinishedAt.Time)
		rebooted := before.Reason == "Unknown" || ended.Reason == "Unknown"
		crash.Looping = !rebooted && crash.Ran < evidence.LongRun && pause >= evidence.ThirdBackOff/2 && pause < evidence.LongRun
	}
	crash.Down = status.State.Running == nil
	if last != nil && !admitted.IsZero() {
		crash.Looping = crash.Looping || crash.Down && evidence.RestartsFast(crash.Restarts, last.FinishedAt.Sub(admitted))
	}
	return crash
}

func worse(a, b evidence.Crash) bool {
	if a.Looping != b.Looping {
		return a.Looping
	}
	return a.Restarts > b.Restarts
}
