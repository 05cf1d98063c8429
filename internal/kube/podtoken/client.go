// Package podtoken lets the host service act as the agent's pod on its node, even if that pod cannot start.
//
// A kubelet may ask for a token of any pod that is bound to its node. That token names the node,
// so the admission policies hold it there, and it has only the rights that the install gave the pod.
package podtoken

import (
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/nodeagent/nodeagent/internal/kube"
)

// NewClient returns a client that acts as the agent's pod in namespace. It asks for a token, through
// kubelet, only when a request needs one. Of server it takes the address and the CA.
func NewClient(server *rest.Config, kubelet *kube.Client, namespace string) (*kube.Client, error) {
	// The API server would take a client certificate in preference to the token.
	config := rest.AnonymousClientConfig(server)
	config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedTokenSource(source{kubelet, namespace})))
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return resender{next} })
	return kube.NewClient(config, kubelet.NodeName)
}

// A resender sends a request once more after a 401, at which client-go drops the token. So no action fails
// because the pod has been replaced. It is safe for writes, since the API server has not acted on the first.
type resender struct{ next http.RoundTripper }

func (r resender) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized || request.Body != nil && request.GetBody == nil {
		return response, err
	}
	_ = response.Body.Close()
	again := request.Clone(request.Context())
	if request.Body != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return r.next.RoundTrip(again)
}
