//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const podsPath = "/api/v1/namespaces/default/pods"

// Pod describes a pod in the default namespace that sleeps on the lab's first node.
func Pod(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PodSpec{
			NodeName: NodeName, DNSPolicy: corev1.DNSDefault,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(1)),
			Containers: []corev1.Container{{Name: "main", Image: WorkloadImage, ImagePullPolicy: corev1.PullNever}},
		},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

// Here binds a pod to the node.
func (n NodeObject) Here(pod *corev1.Pod) { pod.Spec.NodeName = n.Name }

// Preferred leaves a pod to the scheduler, which will choose the node unless that is tainted.
func (n NodeObject) Preferred(pod *corev1.Pod) {
	here := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{n.Name}}
	pod.Spec.NodeName = ""
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{here}}},
		},
	}}
}

// VolumeName is the name of the volume that Mount adds.
const VolumeName = "data"

// Mount gives a pod one volume.
func Mount(source corev1.VolumeSource) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: VolumeName, VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: VolumeName, MountPath: "/data"}}
	}
}

// Pull gives a pod an image of its own name, from that registry.
func Pull(host, tag string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Image = host + "/" + pod.Name + ":" + tag
		pod.Spec.Containers[0].ImagePullPolicy = corev1.PullIfNotPresent
	}
}

// SlowInit gives a pod an init container that never ends.
func SlowInit(pod *corev1.Pod) {
	pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: WorkloadImage, ImagePullPolicy: corev1.PullNever}}
}

// CreatePod creates the pod, and returns it as the API server stored it.
func (c *Cluster) CreatePod(ctx context.Context, pod *corev1.Pod) (corev1.Pod, error) {
	var created corev1.Pod
	body, err := json.Marshal(pod)
	if err != nil {
		return created, err
	}
	reply, err := c.Request(ctx, http.MethodPost, "/api/v1/namespaces/"+pod.Namespace+"/pods", string(body))
	if err != nil {
		return created, err
	}
	return created, json.Unmarshal(reply, &created)
}

// DeletePod asks for a pod's deletion. With force it does not wait for a kubelet.
func (c *Cluster) DeletePod(ctx context.Context, name string, force bool) error {
	path := podsPath + "/" + name
	if force {
		path += "?gracePeriodSeconds=0"
	}
	_, err := c.Request(ctx, http.MethodDelete, path, "")
	return err
}

// Pods returns those of the named pods that exist.
func (c *Cluster) Pods(ctx context.Context, names ...string) ([]corev1.Pod, error) {
	list, err := Get[corev1.PodList](ctx, c, podsPath)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !slices.Contains(names, pod.Name) }), err
}

// AwaitPod waits for a pod to be in a phase, and returns it.
func (c *Cluster) AwaitPod(ctx context.Context, limit time.Duration, name string, phase corev1.PodPhase) (pod corev1.Pod, err error) {
	err = Await(ctx, limit, fmt.Sprintf("pod %s to be %s", name, phase), func() error {
		if pod, err = Get[corev1.Pod](ctx, c, podsPath+"/"+name); err != nil {
			return err
		}
		if pod.Status.Phase != phase {
			return fmt.Errorf("it is %s %s", pod.Status.Phase, pod.Status.Message)
		}
		return nil
	})
	return pod, err
}

// AddStaticPod gives the kubelet the pod as a file. Its mirror is NAME-node1.
func (n *Node) AddStaticPod(ctx context.Context, pod *corev1.Pod) error {
	manifest, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	// The kubelet must not see half a file.
	if err := n.WriteFiles(ctx, map[string]string{"/etc/kubernetes/staged": string(manifest)}); err != nil {
		return err
	}
	return n.Do(ctx, "mv /etc/kubernetes/staged /etc/kubernetes/manifests/"+pod.Name+".json")
}
