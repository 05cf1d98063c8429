// Package kube is the client of the API server, and the requests that its subpackages
// share. It uses no discovery and no clientset, which would cost a node 10 MB.
package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// RequestTimeout bounds every request but a watch.
const RequestTimeout = 10 * time.Second

// ErrNoConfig means that there is no kubeconfig, and that this is no pod.
var ErrNoConfig = errors.New("no way to reach the API server: give --kubeconfig, or run in a pod with a service account")

// Config loads a kubeconfig, or else the pod's service account. A server, if
// given, replaces the address in either.
func Config(kubeconfig, server string) (*rest.Config, error) {
	if address, err := url.Parse(server); server != "" && (err != nil || address.Scheme != "https" || address.Host == "") {
		return nil, fmt.Errorf("--api-server=%q is not an https URL: write it as https://HOST:PORT", server)
	}
	if kubeconfig != "" {
		file, err := clientcmd.LoadFromFile(kubeconfig)
		if err == nil {
			err = clientcmd.ResolveLocalPaths(file)
		}
		var config *rest.Config
		if err == nil {
			overrides := &clientcmd.ConfigOverrides{}
			overrides.ClusterInfo.Server = server
			config, err = clientcmd.NewDefaultClientConfig(*file, overrides).ClientConfig()
		}
		if clientcmd.IsEmptyConfig(err) {
			err = errors.New("it names no cluster")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the kubeconfig %s (%w): give --kubeconfig a file that kubectl accepts", kubeconfig, err)
		}
		return config, nil
	}
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	if _, err := os.Stat(account + "token"); err != nil {
		return nil, ErrNoConfig
	}
	if server != "" {
		return &rest.Config{Host: server, BearerTokenFile: account + "token", TLSClientConfig: rest.TLSClientConfig{CAFile: account + "ca.crt"}}, nil
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("%w: give --api-server", err)
	}
	return config, nil
}

// A Client speaks for one node.
type Client struct {
	// NodeName is empty on a workstation.
	NodeName               string
	CoreV1, CoordinationV1 *rest.RESTClient
	// skew is how far the API server's clock is ahead of this node's.
	skew atomic.Int64
}

// NewClient does not yet connect.
func NewClient(config *rest.Config, node string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.UserAgent = component
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	c := &Client{NodeName: node}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return clockReader{next, c} })
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the API server's credentials: %w", err)
	}
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	if c.CoreV1, err = rest.RESTClientForConfigAndClient(config, transport); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/apis", &coordinationv1.SchemeGroupVersion
	c.CoordinationV1, err = rest.RESTClientForConfigAndClient(config, transport)
	return c, err
}

// A clockReader learns the API server's time from its replies.
type clockReader struct {
	next   http.RoundTripper
	client *Client
}

func (r clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			r.client.skew.Store(int64(time.Until(date)))
		}
	}
	return response, err
}

// ServerTime lets all nodes agree on when a lease ends, whatever their clocks say.
func (c *Client) ServerTime() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// component names the agent in events and in the API server's audit log.
const component = "nodeagent"

// A CredentialError means that a request was not sent, since no token could be had for it. It does not unwrap
// to its cause, or a 404 for the token would be taken to say that the request's own object is missing.
type CredentialError struct{ Cause error }

func (e *CredentialError) Error() string { return e.Cause.Error() }

// Explain adds the fix to an error from a request that needs this permission.
func Explain(err error, permission string) error {
	if credential, ok := errors.AsType[*CredentialError](err); ok {
		return credential // It names its own fix.
	}
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the API server refuses to let the agent %s: grant that in its role: %w", permission, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server does not accept the agent's credentials: renew them: %w", err)
	case Unreachable(err):
		return fmt.Errorf("cannot reach the API server to %s: check it, and --api-server: %w", permission, err)
	default:
		return fmt.Errorf("cannot %s: %w", permission, err)
	}
}

// Unreachable reports whether no API server answered. One that refuses or
// throttles has answered.
func Unreachable(err error) bool {
	if credential, ok := errors.AsType[*CredentialError](err); ok {
		return Unreachable(credential.Cause)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.ErrStatus.Code
		return code >= 502 && code <= 504 // From a load balancer with nothing behind it.
	}
	_, failed := errors.AsType[*url.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return failed && !untrusted && !strings.Contains(err.Error(), "remote error: tls")
}
