//go:build linux

package faults

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
)

// OfRunningPods returns the faults under which pods start and cannot work. They need two nodes, with kube-proxy and CoreDNS,
// so TestRunningPods makes them, and the drill does not.
func OfRunningPods() []Fault {
	named := strings.Fields
	return []Fault{
		{Key: "traffic", Title: "The pods' traffic is dropped", Reasons: named("PodsUnreachable"), Lasts: usual, Make: withProbes((*lab.Node).DropPodTraffic)},
		{Key: "between", Title: "The pods cannot reach other nodes", Reasons: named("PodsUnreachable"), Lasts: usual, Make: withProbes((*lab.Node).CutPodsOffOtherNodes)},
		{Key: "proxy", Title: "kube-proxy is frozen", Reasons: named("ServicesUnreachable"), Lasts: usual, Make: withProbes((*lab.Node).FreezeProxy)},
		{Key: "rules", Title: "kube-proxy's rules are flushed", Reasons: named("ServicesUnreachable"), Lasts: usual, Make: withProbes((*lab.Node).FlushServiceRules)},
		{Key: "dns", Title: "DNS is dropped", Reasons: named("ClusterDNSFailing"), Lasts: usual, Make: withProbes((*lab.Node).DropDNS)},
		{Key: "conntrack", Title: "The conntrack table is full", Reasons: named("NetworkTableFull"), Lasts: usual, Make: withProbes((*lab.Node).FillConntrack)},
		{Key: "neighbours", Title: "The ARP table is full", Reasons: named("NetworkTableFull"), Lasts: usual, Make: withProbes((*lab.Node).FillNeighbours)},
		{Key: "exec", Title: "The runtime cannot exec", Reasons: named("ProbesFailing"), Lasts: usual, Make: withProbes((*lab.Node).BreakExec)},
	}
}

// Probed gives every other workload an HTTP probe, and the rest an exec probe that needs another node. None needs a Service or DNS.
func Probed(n *lab.Node) Use {
	return Use{Change: func(pod *corev1.Pod, nth int) {
		if nth%2 == 0 {
			lab.ServeHTTP("/", 8080)(pod)
		} else {
			n.NeedsAnotherNode(pod)
		}
	}}
}

func withProbes(breakNode func(*lab.Node, context.Context) (lab.Fix, error)) Maker {
	return func(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
		fix, err := breakNode(n, ctx)
		return Probed(n), fix, err
	}
}
