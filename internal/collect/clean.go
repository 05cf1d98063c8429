package collect

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/redact"
)

func isOurs(annotation string) bool { return strings.HasPrefix(annotation, "nodeagent/") }

// cleanMeta removes the value of every annotation but those to keep. kubectl puts a whole spec in one, and injectors put secrets in others.
func cleanMeta(meta metav1.ObjectMeta, keep func(key string) bool) metav1.ObjectMeta {
	meta.ManagedFields, meta.Annotations = nil, maps.Clone(meta.Annotations)
	for key, value := range meta.Annotations {
		if meta.Annotations[key] = redact.Removed; keep(key) {
			meta.Annotations[key] = redact.Line(value)
		}
	}
	return meta
}

func hasPrefix(key string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func cleanNode(node *corev1.Node) *corev1.Node {
	node.APIVersion, node.Kind = "v1", "Node"
	node.ObjectMeta = cleanMeta(node.ObjectMeta, func(key string) bool {
		return isOurs(key) || hasPrefix(key, "machineconfiguration.openshift.io/", "csi.volume.kubernetes.io/")
	})
	for i := range node.Status.Conditions {
		node.Status.Conditions[i].Message = redact.Line(node.Status.Conditions[i].Message)
	}
	return node
}

func cleanEvent(event *corev1.Event) *corev1.Event {
	event.ObjectMeta, event.Message = cleanMeta(event.ObjectMeta, isOurs), redact.Line(event.Message)
	// The kubelet puts a hook's whole command in the message.
	if event.Reason == "FailedPostStartHook" || event.Reason == "FailedPreStopHook" {
		event.Message = redact.Removed
	}
	return event
}

// cleanPod removes all that a pod's author can put a password in, and that no verdict rests on. The agent's own flags stay.
func cleanPod(pod *corev1.Pod) *corev1.Pod {
	isAgent := cluster.Summarise(pod).Agent
	pod.ObjectMeta = cleanMeta(pod.ObjectMeta, func(key string) bool {
		return hasPrefix(key, "kubernetes.io/config.", corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
	})
	spec := &pod.Spec
	for i := range spec.InitContainers {
		cleanContainer(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		args := spec.Containers[i].Args
		if cleanContainer(&spec.Containers[i]); isAgent && len(args) > 0 && args[0] == "run" {
			spec.Containers[i].Args = args
		}
	}
	for i := range spec.EphemeralContainers {
		cleanContainer((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
	for _, volume := range spec.Volumes {
		if volume.CSI != nil {
			volume.CSI.VolumeAttributes = nil
		}
		if flex := volume.FlexVolume; flex != nil {
			flex.Options = nil
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses} {
		for i := range statuses {
			cleanState(statuses[i].State)
			cleanState(statuses[i].LastTerminationState)
		}
	}
	return pod
}

func cleanContainer(c *corev1.Container) {
	c.Env, c.EnvFrom, c.Command, c.Args = nil, nil, nil, nil
	cleanHandler := func(exec *corev1.ExecAction, get *corev1.HTTPGetAction) {
		if exec != nil {
			exec.Command = nil
		}
		if get != nil {
			get.HTTPHeaders = nil
			get.Path, _, _ = strings.Cut(get.Path, "?")
		}
	}
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if probe != nil {
			cleanHandler(probe.Exec, probe.HTTPGet)
		}
	}
	if c.Lifecycle == nil {
		return
	}
	for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
		if hook != nil {
			cleanHandler(hook.Exec, hook.HTTPGet)
		}
	}
}

// cleanState keeps the runtime's error for a container that could not start, and removes what a program said as it ended.
func cleanState(state corev1.ContainerState) {
	if state.Waiting != nil {
		state.Waiting.Message = redact.Line(state.Waiting.Message)
	}
	if ended := state.Terminated; ended != nil && ended.Message != "" {
		if ended.Message = redact.Line(ended.Message); slices.Contains([]string{"Error", "Completed", "OOMKilled"}, ended.Reason) {
			ended.Message = redact.Removed
		}
	}
}
