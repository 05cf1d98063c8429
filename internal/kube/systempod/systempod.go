// Package systempod makes the requests by which the agent replaces a DaemonSet's pod on its node.
package systempod

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

// API implements restart.SystemPods. Node gives this node's object.
type API struct {
	Client *kube.Client
	Node   func() (*corev1.Node, error)
}

// A daemonSet is the little of one that is read, which spares every node the code of its API group.
type daemonSet struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ UpdateStrategy struct{ Type string } }
	Status   struct {
		ObservedGeneration                             int64
		DesiredNumberScheduled, UpdatedNumberScheduled int
	}
}

// SurveyPod implements restart.SystemPods.
func (a API) SurveyPod(ctx context.Context, pod evidence.Pod, owner restart.DaemonSet, tryDelete bool) restart.PodSurvey {
	set, err := kube.GetJSON[daemonSet](ctx, a.Client, "/apis/apps/v1/namespaces/"+owner.Namespace+"/daemonsets/"+owner.Name)
	if err != nil {
		return restart.PodSurvey{Err: explain(err, "get the DaemonSet "+owner.String())}
	}
	object, err := a.read(ctx, pod, set.Metadata.UID)
	if err != nil {
		return restart.PodSurvey{Err: err}
	}
	node, err := a.Node()
	if err != nil {
		return restart.PodSurvey{Err: err}
	}
	survey := describe(object, node)
	survey.OnDelete = set.Spec.UpdateStrategy.Type == "OnDelete"
	survey.RollingOut = set.Status.ObservedGeneration < set.Metadata.Generation || set.Status.UpdatedNumberScheduled < set.Status.DesiredNumberScheduled
	if set.Metadata.DeletionTimestamp != nil {
		survey.Err = errors.New("its DaemonSet is being deleted")
	} else if tryDelete {
		survey.Err = a.delete(ctx, pod, metav1.DryRunAll)
	}
	return survey
}

// read lists the one pod, since the agent has no right to get pods.
func (a API) read(ctx context.Context, pod evidence.Pod, owner types.UID) (*corev1.Pod, error) {
	var list corev1.PodList
	err := a.Client.CoreV1.Get().Namespace(pod.Namespace).Resource("pods").Param("fieldSelector", "metadata.name="+pod.Name).
		Timeout(kube.RequestTimeout).Do(ctx).Into(&list)
	if err != nil {
		return nil, explain(err, "list pods")
	}
	for i := range list.Items {
		object := &list.Items[i]
		if controller := metav1.GetControllerOfNoCopy(object); string(object.UID) == pod.UID && controller != nil && controller.UID == owner {
			return object, nil
		}
	}
	return nil, fmt.Errorf("the pod %s has gone, or is not that DaemonSet's", pod.FullName())
}

// describe goes by the pod and not by its template, since the DaemonSet's controller adds tolerations of its own.
func describe(pod *corev1.Pod, node *corev1.Node) restart.PodSurvey {
	survey := restart.PodSurvey{
		Asked: true, ToleratesQuarantine: slices.ContainsFunc(pod.Spec.Tolerations, cluster.ToleratesQuarantine),
		NeedsService: true, NeedsDNS: pod.Spec.DNSPolicy == corev1.DNSClusterFirstWithHostNet,
	}
	for _, taint := range node.Spec.Taints {
		tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) }
		if kube.Repels(taint) && !slices.ContainsFunc(pod.Spec.Tolerations, tolerates) {
			survey.Untolerated = append(survey.Untolerated, taint.Key)
		}
	}
	for _, container := range pod.Spec.Containers {
		if slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "KUBERNETES_SERVICE_HOST" }) {
			survey.NeedsService = false
		}
	}
	return survey
}

// DeletePod implements restart.SystemPods.
func (a API) DeletePod(ctx context.Context, pod evidence.Pod) error { return a.delete(ctx, pod) }

func (a API) delete(ctx context.Context, pod evidence.Pod, dryRun ...string) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(pod.UID), DryRun: dryRun}
	return explain(a.Client.DeletePod(ctx, pod.Namespace, pod.Name, options), "delete the pod "+pod.FullName())
}

// explain tells a request that was refused from one whose outcome is not known.
func explain(err error, request string) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !answered || status.ErrStatus.Code >= http.StatusInternalServerError:
		return kube.Explain(err, request)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err): // A policy refuses with the second.
		const format = "the agent may not %s. Install again with this config, which gives the right, and give a host service --pod-token: %w"
		return &restart.RefusedError{Cause: fmt.Errorf(format, request, err), Forbidden: true}
	}
	return &restart.RefusedError{Cause: kube.Explain(err, request)}
}
