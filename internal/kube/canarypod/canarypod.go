// Package canarypod creates and deletes a node's canary.
package canarypod

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
)

const (
	// canaryName is in the names of the DaemonSet that is the canary's template, and of the admission policies.
	canaryName = "nodeagent-canary"
	// canaryDeadline is how many seconds the kubelet keeps a canary whose agent has died.
	canaryDeadline = 600

	installCanary = "install with CANARY=on, or Helm's canary=on"
)

// A canaryTemplate is a DaemonSet that matches no node. Its real type would link all of apps/v1.
type canaryTemplate struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// pod makes the pod that deploy/components/canary/template/policy.yaml admits for the node.
func (t canaryTemplate) pod(node *corev1.Node, test evidence.Test) *corev1.Pod {
	template := t.Spec.Template
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	pod.OwnerReferences = []metav1.OwnerReference{
		// 'kubectl drain' refuses a pod with no controller, and one whose controller is a DaemonSet.
		// Source: kubernetes/kubectl, pkg/drain/filters.go. Karpenter neither waits for a pod that a node owns nor
		// reschedules it (pkg/utils/pod/scheduling.go), and cluster-autoscaler goes by the template's annotation.
		{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: ptr.To(true)},
		// Karpenter puts off a node's consolidation whenever a pod ends there, unless a DaemonSet is among its owners.
		// Source: kubernetes-sigs/karpenter, pkg/controllers/nodeclaim/podevents/controller.go.
		{APIVersion: "apps/v1", Kind: "DaemonSet", Name: t.Metadata.Name, UID: t.Metadata.UID},
	}
	pod.Spec.NodeName = node.Name
	pod.Spec.NodeSelector = nil
	// A DaemonSet's template may have neither of these.
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	pod.Spec.ActiveDeadlineSeconds = ptr.To[int64](canaryDeadline)
	if test == evidence.PullTest && len(pod.Spec.Containers) > 0 {
		pod.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways
	}
	return pod
}

// readTemplate reads the template, to whose name an overlay may have added a prefix or a suffix.
func readTemplate(ctx context.Context, c *kube.Client) (canaryTemplate, error) {
	const path = "/apis/apps/v1/namespaces/" + evidence.CanaryNamespace + "/daemonsets"
	template, err := kube.GetJSON[canaryTemplate](ctx, c, path+"/"+canaryName)
	if !apierrors.IsNotFound(err) {
		return template, err
	}
	all, _ := kube.GetJSON[struct{ Items []canaryTemplate }](ctx, c, path) // If this fails too, the first error says what to install.
	for _, renamed := range all.Items {
		if strings.Contains(renamed.Metadata.Name, canaryName) {
			return renamed, nil
		}
	}
	return template, err
}

// Create makes the node's canary, and returns its UID. An error wraps the API server's,
// which is AlreadyExists while the last canary is still there.
func Create(ctx context.Context, c *kube.Client, node *corev1.Node, test evidence.Test) (uid string, err error) {
	const name = evidence.CanaryNamespace + "/" + canaryName
	template, err := readTemplate(ctx, c)
	switch {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("the canary's template, the DaemonSet %s, is missing: %s: %w", name, installCanary, err)
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("the agent may not read the canary's template: %s: %w", installCanary, err)
	case err != nil:
		return "", kube.Explain(err, "get the DaemonSet "+name)
	}
	pod, created := template.pod(node, test), &corev1.Pod{}
	if test.Paths() != 0 {
		peers, err := findPeers(ctx, c)
		if err != nil {
			return "", err
		}
		addPaths(pod, test, peers)
	}
	// The API server would warn, at each run, of a pod's name that has a node's dots in it.
	err = c.CoreV1.Post().Namespace(evidence.CanaryNamespace).Resource("pods").WarningHandlerWithContext(rest.NoWarnings{}).
		Timeout(kube.RequestTimeout).Body(pod).Do(ctx).Into(created)
	return string(created.UID), explainCanary(err, "create")
}

// Delete deletes the node's canary if it is the one with that UID. With force, the pod
// goes at once, without waiting for the kubelet to stop it.
func Delete(ctx context.Context, c *kube.Client, uid string, force bool) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(types.UID(uid))}}
	if force {
		options.GracePeriodSeconds = new(int64(0))
	}
	err := c.DeletePod(ctx, evidence.CanaryNamespace, c.NodeName, options)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) { // A conflict means that another pod has the name by now.
		return nil
	}
	return explainCanary(err, "delete")
}

// canaryRefusals tells the API server's refusals apart by a pattern of their words, since most share one status.
// The first that matches counts. Sources: kubernetes/kubernetes, plugin/pkg/admission, and kubernetes/apiserver, pkg/admission/plugin.
var canaryRefusals = []struct{ words, cause, fix string }{
	{"ValidatingAdmissionPolicy '[^']*" + canaryName, "the agent's own policy refuses the canary",
		"exempt " + evidence.CanaryNamespace + " from any webhook that changes pods, and install the manifests of the agent's release"},
	{"ValidatingAdmissionPolicy", "an admission policy refuses the canary", "exempt " + evidence.CanaryNamespace + " from it"},
	{"failed calling webhook", "an admission webhook does not answer", "fix it, or exempt " + evidence.CanaryNamespace + " from it"},
	{"admission webhook", "an admission webhook refuses the canary", "exempt " + evidence.CanaryNamespace + " from it"},
	{"quota", "a ResourceQuota refuses the canary", "raise or remove the quota in " + evidence.CanaryNamespace},
	{"violates PodSecurity", "Pod Security refuses the canary", "keep its template, and what webhooks add, within the level restricted"},
	{"security context constraint", "no SCC admits the canary", "install with WITH=openshift, or Helm's openshift=true"},
	{"being terminated", "the canary's namespace is being deleted", "wait until it has gone, and " + installCanary},
	{"no PriorityClass", "the canary's PriorityClass is missing", installCanary},
	{"error looking up service account", "the canary's service account is missing", installCanary},
	{`resource "pods" in API group`, "the agent has no right to its canary", installCanary},
}

func explainCanary(err error, verb string) error {
	if err == nil {
		return nil
	}
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the node's last canary is still in %s: remove any finalizer that keeps it: %w", evidence.CanaryNamespace, err)
	}
	for _, refusal := range canaryRefusals {
		if !kube.Unreachable(err) && regexp.MustCompile(refusal.words).MatchString(err.Error()) {
			return fmt.Errorf("%s: %s: %w", refusal.cause, refusal.fix, err)
		}
	}
	return kube.Explain(err, verb+" pods in "+evidence.CanaryNamespace)
}
