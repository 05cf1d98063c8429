//go:build linux

package lab

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
)

//go:embed services.yaml
var servicesManifest string

// prepareServices gives the node the programs of services.yaml. It must come before the kubelet starts.
func (n *Node) prepareServices(ctx context.Context) error {
	const script = `mkdir -p /opt/services
		grep -q clusterDNS /var/lib/kubelet/config.yaml || printf 'clusterDNS: [10.96.0.10]\nclusterDomain: cluster.local\n' >>/var/lib/kubelet/config.yaml`
	if err := n.Do(ctx, script); err != nil {
		return err
	}
	for _, program := range []Program{kubeProxy, coreDNS} {
		path, err := n.lab.Program(ctx, program)
		if err != nil {
			return err
		}
		if err := n.Put(ctx, path, "/opt/services/"+string(program)); err != nil {
			return err
		}
	}
	return nil
}

// startServices runs kube-proxy and CoreDNS, and waits until they work. CoreDNS reaches
// the API server by its Service, so it is ready only when kube-proxy has made its rules.
func (c *Cluster) startServices(ctx context.Context, options Options) error {
	manifest := servicesManifest
	if options.Flannel {
		manifest += "---\n" + flannelManifest
	}
	if err := writeFiles(c.dir, map[string]string{"services.yaml": manifest}); err != nil {
		return err
	}
	if _, err := c.Kubectl(ctx, "create", "--filename", filepath.Join(c.dir, "services.yaml")); err != nil {
		return err
	}
	const apps = "/apis/apps/v1/namespaces/kube-system/"
	return Await(ctx, Patience, "kube-proxy and CoreDNS to be ready", func() error {
		proxy, proxyErr := Get[appsv1.DaemonSet](ctx, c, apps+"daemonsets/kube-proxy")
		dns, dnsErr := Get[appsv1.Deployment](ctx, c, apps+"deployments/coredns")
		if err := cmp.Or(proxyErr, dnsErr); err != nil {
			return err
		}
		if proxy.Status.NumberUnavailable > 0 || dns.Status.ReadyReplicas < *dns.Spec.Replicas {
			return fmt.Errorf("%d pods of kube-proxy are ready, and %d of CoreDNS", proxy.Status.NumberReady, dns.Status.ReadyReplicas)
		}
		return nil
	})
}

// RouteServiceIP does for the API server's Service what kube-proxy would, on a node that has none.
func (n *Node) RouteServiceIP(ctx context.Context) error {
	return n.Do(ctx, "iptables -t nat -A OUTPUT -p tcp -d "+serviceIP+" --dport 443 -j DNAT --to-destination "+gatewayIP+":6443")
}
