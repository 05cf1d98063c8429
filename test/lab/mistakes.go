//go:build linux

package lab

import (
	"context"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// HookCommand is what the hook of SlowHook runs.
const HookCommand = "sleep 666666"

// A Mistake is one in a tenant's spec. It keeps the pod from running on a healthy node.
type Mistake struct {
	Name   string
	Change func(*corev1.Pod)
	// Logs is in the kubelet's journal once the mistake has shown. A hook logs nothing.
	Logs string
}

// Mistakes returns those that look most like a fault of the node. They need PrepareMistakes.
func Mistakes() []Mistake {
	secured := func(security corev1.PodSecurityContext) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.SecurityContext = &security }
	}
	profile := &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: new("absent")}
	sysctls := []corev1.Sysctl{{Name: "net.ipv4.ip_local_port_range", Value: "nonsense"}}
	return []Mistake{
		{"hook", SlowHook, ""},
		{"command", Command("/none"), "/none"},
		{"profile", secured(corev1.PodSecurityContext{AppArmorProfile: profile}), "apparmor"},
		{"runtime", func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = new("absent") }, "no runtime for"},
		{"memory", Limits("1", "64Ki"), "CreatePodSandbox"},
		{"sysctl", secured(corev1.PodSecurityContext{Sysctls: sysctls}), "ip_local_port_range"},
	}
}

// PrepareMistakes makes the RuntimeClass and the images that Mistakes use in those namespaces.
func (n *Node) PrepareMistakes(ctx context.Context, namespaces ...string) error {
	var images []string
	for _, namespace := range namespaces {
		images = append(images, tenantImage(namespace))
	}
	if err := n.loadWorkloadImage(ctx, images...); err != nil {
		return err
	}
	_, err := n.Request(ctx, http.MethodPost, "/apis/node.k8s.io/v1/runtimeclasses", `{"metadata":{"name":"absent"},"handler":"absent"}`)
	return err
}

// EndHooks kills the hooks of SlowHook that run on the node, since a pod cannot stop while its hook runs.
func (n *Node) EndHooks(ctx context.Context) error {
	return n.Do(ctx, "sleep 2; pkill -KILL -xf '"+HookCommand+"' || true")
}

// SlowHook gives a pod a postStart hook that never ends, and an image that could need a pull.
func SlowHook(pod *corev1.Pod) {
	c := &pod.Spec.Containers[0]
	c.Image, c.ImagePullPolicy = tenantImage(pod.Namespace), corev1.PullIfNotPresent
	c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: strings.Fields(HookCommand)}}}
}

// tenantImage is in a registry of the tenant's own.
func tenantImage(namespace string) string { return namespace + ".example/app:1" }

// Command replaces the command of a pod's container.
func Command(words ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = words }
}

// Limits sets the limits of a pod's container. It requests little CPU, so that many such pods fit on the node.
func Limits(cpu, memory string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{
			Limits:   corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)},
			Requests: corev1.ResourceList{"cpu": resource.MustParse("10m"), "memory": resource.MustParse(memory)},
		}
	}
}
