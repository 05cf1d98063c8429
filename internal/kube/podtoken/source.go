package podtoken

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/oauth2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
)

const (
	// lifetime is the shortest that the API server grants.
	lifetime = 10 * time.Minute
	// renewAfter is counted on this node's clock, so it holds however far that is from the API server's.
	renewAfter = lifetime * 4 / 5
	// deletedLeeway is how long past its deletionTimestamp a pod's tokens are accepted.
	// Source: kubernetes/kubernetes, pkg/serviceaccount/claims.go.
	deletedLeeway = time.Minute
)

// A source is an oauth2.TokenSource that asks the API server each time.
type source struct {
	kubelet   *kube.Client
	namespace string
}

func (s source) Token() (*oauth2.Token, error) {
	// The interface passes no context.
	ctx, cancel := context.WithTimeout(context.Background(), kube.RequestTimeout)
	defer cancel()
	renewAt := time.Now().Add(renewAfter)
	pod, err := s.pod(ctx)
	if err != nil {
		return nil, &kube.CredentialError{Cause: err}
	}
	token, err := s.request(ctx, pod)
	if err != nil {
		return nil, &kube.CredentialError{Cause: err}
	}
	return &oauth2.Token{AccessToken: token, Expiry: renewAt}, nil
}

// pod finds the agent's pod, if it has one whose token would be accepted.
func (s source) pod(ctx context.Context) (*corev1.Pod, error) {
	pod, err := fleet.OwnPod(ctx, s.kubelet, s.namespace)
	switch {
	case err != nil:
		return nil, explain(err, "list this node's pods in "+s.namespace)
	case pod == nil:
		return nil, fmt.Errorf("--pod-token finds no pod of the agent's DaemonSet on this node in the namespace %s: "+
			"install the DaemonSet so that it covers this node, or give its namespace as --lease-namespace", s.namespace)
	case pod.DeletionTimestamp != nil && s.kubelet.ServerTime().Sub(pod.DeletionTimestamp.Time) > deletedLeeway:
		return nil, fmt.Errorf("--pod-token cannot use the pod %s/%s, which is stuck terminating: "+
			"delete it with --force, so that the DaemonSet makes another", s.namespace, pod.Name)
	}
	return pod, nil
}

// request sends a TokenRequest as JSON, since its real type would link all of authentication/v1. It names no audience, as
// the pod's own token volume names none: NodeRestriction may allow a kubelet only the audiences of the pod's volumes.
// Source: kubernetes/kubernetes, plugin/pkg/admission/noderestriction/admission.go, admitServiceAccount.
func (s source) request(ctx context.Context, pod *corev1.Pod) (string, error) {
	body := fmt.Appendf(nil, `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest","spec":{"expirationSeconds":%d,`+
		`"boundObjectRef":{"apiVersion":"v1","kind":"Pod","name":%q,"uid":%q}}}`, int(lifetime.Seconds()), pod.Name, pod.UID)
	result := s.kubelet.CoreV1.Post().Namespace(pod.Namespace).Resource("serviceaccounts").Name(pod.Spec.ServiceAccountName).SubResource("token").
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(ctx)
	if err := result.Error(); err != nil {
		return "", explain(err, "get a token of the pod "+pod.Namespace+"/"+pod.Name)
	}
	var reply struct {
		Status struct {
			Token string `json:"token"`
		} `json:"status"`
	}
	raw, _ := result.Raw() // Raw returns the error that was just checked.
	// The decoder's error is left out, since it may quote the reply.
	if json.Unmarshal(raw, &reply) != nil || reply.Status.Token == "" {
		return "", fmt.Errorf("the reply to a request for a token of the pod %s/%s holds none: check --api-server", pod.Namespace, pod.Name)
	}
	return reply.Status.Token, nil
}

// explain gives a refusal another fix than kube.Explain does, since no role should grant this.
func explain(err error, action string) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("--pod-token may not %s: give --kubeconfig the credential of this node's kubelet, "+
			"and leave the pod's automountServiceAccountToken on: %w", action, err)
	}
	return kube.Explain(err, action)
}
