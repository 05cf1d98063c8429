package cluster

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// multusAnnotation is from k8snetworkplumbingwg/multus-cni, pkg/k8sclient/k8sclient.go.
const multusAnnotation = "k8s.v1.cni.cncf.io/networks"

// featuresOf returns what a pod asks for that an ordinary pod does not.
func featuresOf(pod *corev1.Pod) (features evidence.Feature) {
	add := func(feature evidence.Feature, has bool) {
		if has {
			features |= feature
		}
	}
	spec := &pod.Spec
	add(evidence.RuntimeClass, ptr.Deref(spec.RuntimeClassName, "") != "")
	add(evidence.ExtraNetwork, pod.Annotations[multusAnnotation] != "")
	add(evidence.UserNamespace, !ptr.Deref(spec.HostUsers, true))
	add(evidence.ResourceClaims, len(spec.ResourceClaims) > 0)
	add(evidence.TightMemory, spec.Resources != nil && tightMemory(spec.Resources.Limits))
	if security := spec.SecurityContext; security != nil {
		add(evidence.Sysctls, len(security.Sysctls) > 0)
		add(evidence.LocalProfile, localProfile(security.AppArmorProfile, security.SeccompProfile))
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		add(evidence.TightMemory, tightMemory(container.Resources.Limits))
		appArmor := pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+container.Name]
		add(evidence.LocalProfile, strings.HasPrefix(appArmor, corev1.DeprecatedAppArmorBetaProfileNamePrefix))
		if security := container.SecurityContext; security != nil {
			add(evidence.LocalProfile, localProfile(security.AppArmorProfile, security.SeccompProfile))
		}
	}
	signed := func(p corev1.VolumeProjection) bool { return p.PodCertificate != nil || p.ClusterTrustBundle != nil }
	for _, volume := range spec.Volumes {
		add(evidence.ImageVolume, volume.Image != nil)
		add(evidence.SignedVolume, volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, signed))
	}
	return features
}

// tightMemory reports whether the memory limit may be too small for runc to start a container.
func tightMemory(limits corev1.ResourceList) bool {
	const enough = 32 << 20
	memory := limits.Memory()
	return !memory.IsZero() && memory.CmpInt64(enough) < 0
}

func localProfile(appArmor *corev1.AppArmorProfile, seccomp *corev1.SeccompProfile) bool {
	return appArmor != nil && appArmor.Type == corev1.AppArmorProfileTypeLocalhost ||
		seccomp != nil && seccomp.Type == corev1.SeccompProfileTypeLocalhost
}

// awaitsHook reports whether a container has a postStart hook that is not known to have ended. The kubelet
// runs the hook inside the pod's sync, and writes no status until then: see startContainer in
// Kubernetes' pkg/kubelet/kuberuntime/kuberuntime_container.go.
func awaitsHook(pod *corev1.Pod) bool {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		pastHook := func(s corev1.ContainerStatus) bool { return s.Name == c.Name && s.State.Waiting == nil }
		return c.Lifecycle != nil && c.Lifecycle.PostStart != nil && !slices.ContainsFunc(statuses, pastHook)
	})
}
