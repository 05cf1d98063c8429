package canarypod

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/reach"
)

const (
	serviceLabel = "kubernetes.io/service-name"
	// dnsServices selects the Service of cluster DNS, as kubeadm, most clouds, Kubespray, RKE2 and OpenShift name it.
	dnsServices = serviceLabel + " in (kube-dns,coredns,rke2-coredns-rke2-coredns,dns-default)"
	// readyPort is that of CoreDNS's plugin ready. It answers where a firewall drops only DNS.
	readyPort = 8181
	mostPeers = 3
)

// peers are the addresses on other nodes that a canary tries.
type peers struct{ nodes, pods []string }

// addPaths makes the pod one that tries the paths. Neither probe fails often enough to restart it.
func addPaths(pod *corev1.Pod, test evidence.Test, to peers) {
	if pod.Spec.DNSPolicy = corev1.DNSClusterFirst; test == evidence.EndpointTest {
		pod.Labels = maps.Clone(pod.Labels)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, cluster.EndpointLabel, "true")
	}
	probe := func(period int32, handler corev1.ProbeHandler) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: period, TimeoutSeconds: 10, FailureThreshold: 1000}
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		c.ReadinessProbe = probe(5, corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/nodeagent", "version"}}})
		c.LivenessProbe = probe(2, corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(reach.Port)}})
		c.Env = []corev1.EnvVar{
			{Name: reach.NodesVariable, Value: strings.Join(to.nodes, ",")}, {Name: reach.PodsVariable, Value: strings.Join(to.pods, ",")},
		}
	}
}

// An endpointSlice has what is needed of one. Its real type would link another API group.
type endpointSlice struct {
	Metadata  metav1.ObjectMeta
	Endpoints []struct {
		Addresses  []string
		Conditions struct{ Ready *bool }
		NodeName   string
		TargetRef  struct{ UID string }
	}
	Ports []struct {
		Port     uint16
		Protocol string
	}
}

func listSlices(ctx context.Context, c *kube.Client, namespace, selector string) ([]endpointSlice, error) {
	list, err := kube.FirstPageJSON[endpointSlice](ctx, c, "/apis/discovery.k8s.io/v1/namespaces/"+namespace+"/endpointslices", selector, 20)
	return list, kube.Explain(err, "list endpointslices in "+namespace)
}

// findPeers picks them from one small page of nodes. An agent that may not list nodes, as with the shared credential, has none.
func findPeers(ctx context.Context, c *kube.Client) (found peers, _ error) {
	var page corev1.NodeList
	err := c.CoreV1.Get().Resource("nodes").Param("limit", "10").Timeout(kube.RequestTimeout).Do(ctx).Into(&page)
	if apierrors.IsForbidden(err) {
		return found, nil
	} else if err != nil {
		return found, kube.Explain(err, "list nodes")
	}
	// A peer that is down, or is known to be cut off, would make this node look so.
	unfit := map[string]bool{}
	for _, i := range rand.Perm(len(page.Items)) {
		node := &page.Items[i]
		cutOff := slices.ContainsFunc(cluster.Records(node), func(r evidence.Record) bool { return r.Condition == catalog.PodNetworkProblem && !r.Shared })
		unfit[node.Name] = cutOff || cluster.Condition(node, corev1.NodeReady).Status != corev1.ConditionTrue || kube.Leaving(node) != ""
		at := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
		if node.Name != c.NodeName && !unfit[node.Name] && at >= 0 && len(found.nodes) < mostPeers {
			found.nodes = appendAddress(found.nodes, node.Status.Addresses[at].Address, uint16(node.Status.DaemonEndpoints.KubeletEndpoint.Port))
		}
	}
	for _, namespace := range []string{"kube-system", "openshift-dns"} {
		lists, err := listSlices(ctx, c, namespace, dnsServices)
		if err != nil || len(lists) > 0 {
			found.pods = dnsPods(lists, c.NodeName, unfit, len(page.Items) == 2)
			return found, err
		}
	}
	return found, nil
}

// dnsPods returns none unless they are on two other nodes, since with one there is no telling which end is broken.
// In a pair of nodes that each have one, the witness tries the way back, so a break between them is shared.
func dnsPods(lists []endpointSlice, own string, unfit map[string]bool, pair bool) (addresses []string) {
	nodes, local := map[string]bool{}, false
	for _, slice := range lists {
		port := uint16(0)
		for _, p := range slice.Ports {
			if p.Protocol == "TCP" && (port == 0 || p.Port < port) {
				port = p.Port
			}
		}
		for _, i := range rand.Perm(len(slice.Endpoints)) {
			switch e := slice.Endpoints[i]; {
			case !ptr.Deref(e.Conditions.Ready, true) || len(e.Addresses) == 0:
			case e.NodeName == own:
				local = true
			case !unfit[e.NodeName] && !nodes[e.NodeName] && len(nodes) < mostPeers:
				nodes[e.NodeName] = true
				addresses = appendAddress(appendAddress(addresses, e.Addresses[0], port), e.Addresses[0], readyPort)
			}
		}
	}
	if len(nodes) < 2 && (!pair || !local) {
		return nil
	}
	return addresses
}

func appendAddress(addresses []string, host string, port uint16) []string {
	if ip, err := netip.ParseAddr(host); err == nil && port != 0 {
		return append(addresses, netip.AddrPortFrom(ip.WithZone(""), port).String())
	}
	return addresses
}

// Endpoint returns the address of the Service that lists the canary with that UID, whatever an overlay has named it. It is empty if none does.
func Endpoint(ctx context.Context, c *kube.Client, uid string) (string, error) {
	lists, err := listSlices(ctx, c, evidence.CanaryNamespace, serviceLabel)
	for _, slice := range lists {
		for _, e := range slice.Endpoints {
			if e.TargetRef.UID != uid {
				continue
			}
			name := slice.Metadata.Labels[serviceLabel]
			service, err := kube.GetJSON[corev1.Service](ctx, c, "/api/v1/namespaces/"+evidence.CanaryNamespace+"/services/"+name)
			return cmp.Or(appendAddress(nil, service.Spec.ClusterIP, reach.Port)...), kube.Explain(err, "get the Service "+name)
		}
	}
	return "", err
}
