//go:build linux

package lab

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// withRules inserts rules, each of the form "TABLE CHAIN MATCH... --jump TARGET". The fix deletes them.
func withRules(rules ...string) (insert, remove string) {
	for _, rule := range rules {
		table, rest, _ := strings.Cut(rule, " ")
		insert += "iptables --wait --table " + table + " --insert " + rest + "\n"
		remove += "iptables --wait --table " + table + " --delete " + rest + "\n"
	}
	return insert, remove
}

func (n *Node) breakWithRules(ctx context.Context, rules ...string) (Fix, error) {
	insert, remove := withRules(rules...)
	return n.breakWith(ctx, insert, remove)
}

// DropPodTraffic drops every packet that one of the node's pods sends.
func (n *Node) DropPodTraffic(ctx context.Context) (Fix, error) {
	return n.breakWithRules(ctx, "raw PREROUTING --source "+podSubnet(n.number)+" --jump DROP")
}

// CutPodsOffOtherNodes drops the traffic between the node's pods and other nodes. The host's own still passes.
func (n *Node) CutPodsOffOtherNodes(ctx context.Context) (Fix, error) {
	return n.breakWithRules(ctx, "mangle FORWARD --in-interface eth1 --jump DROP", "mangle FORWARD --out-interface eth1 --jump DROP")
}

// DropDNS drops every query that leaves the node or its pods, or that comes to them.
func (n *Node) DropDNS(ctx context.Context) (Fix, error) {
	var rules []string
	for _, protocol := range []string{"udp", "tcp"} {
		rules = append(rules, "mangle POSTROUTING --protocol "+protocol+" --dport 53 --jump DROP")
	}
	return n.breakWithRules(ctx, rules...)
}

// FreezeProxy stops kube-proxy's process. Its rules stay, and so its pod stays ready.
func (n *Node) FreezeProxy(ctx context.Context) (Fix, error) {
	return n.breakWith(ctx, "pkill -STOP -x kube-proxy", "pkill -CONT -x kube-proxy || true")
}

// FlushServiceRules takes kube-proxy's rules away, and the program with which it would write them again.
// The fix restarts kube-proxy, which would otherwise not notice.
func (n *Node) FlushServiceRules(ctx context.Context) (Fix, error) {
	const link = "/etc/alternatives/iptables-restore"
	return n.breakWith(ctx,
		"cp -P "+link+" /var/lib/lab/iptables-restore; ln -sf /usr/bin/false "+link+"; iptables --wait --table nat --flush KUBE-SERVICES",
		"mv /var/lib/lab/iptables-restore "+link+"; pkill -x kube-proxy")
}

// FillConntrack lowers the table's size to less than the node's lasting connections. The lab's own shell is left out of the table.
func (n *Node) FillConntrack(ctx context.Context) (Fix, error) {
	const size = "/proc/sys/net/netfilter/nf_conntrack_max"
	insert, remove := withRules("raw PREROUTING --protocol tcp --dport "+shellPort+" --jump NOTRACK", "raw OUTPUT --protocol tcp --sport "+shellPort+" --jump NOTRACK")
	return n.breakWith(ctx, insert+"cat "+size+" >/var/lib/lab/conntrack; echo 2 >"+size, "cat /var/lib/lab/conntrack >"+size+"\n"+remove)
}

// FillNeighbours lowers the size of the ARP table to less than the node's neighbours, and empties it.
func (n *Node) FillNeighbours(ctx context.Context) (Fix, error) {
	const size = "/proc/sys/net/ipv4/neigh/default/gc_thresh3"
	// The lab's shell and the API server are beyond the gateway, whose entry is kept.
	pin := fmt.Sprintf("ip neighbour replace %[1]s dev eth0 nud permanent lladdr $(ip neighbour show %[1]s | cut -d ' ' -f 5)\n", gatewayIP)
	return n.breakWith(ctx, pin+"cat "+size+" >/var/lib/lab/neighbours; echo 1 >"+size+"; ip neighbour flush all", "cat /var/lib/lab/neighbours >"+size)
}

// BreakExec makes the OCI runtime refuse to run anything in a container that runs.
func (n *Node) BreakExec(ctx context.Context) (Fix, error) {
	return n.wrapOCI(ctx, `case " $* " in *" exec "*) echo `+quote(RefusalText)+` >&2; exit 1; esac`)
}

func readiness(pod *corev1.Pod, handler corev1.ProbeHandler) {
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 5, TimeoutSeconds: 4}
}

// ServeHTTP has a pod serve the path / on port 8080, and be ready while that path and port answer.
func ServeHTTP(path string, port int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		Command("sh", "-c", "busybox mkdir /www; echo well >/www/index.html; exec busybox httpd -f -p 8080 -h /www")(pod)
		readiness(pod, corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}})
	}
}

// ReadyIf has a pod be ready while the command succeeds.
func ReadyIf(command ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { readiness(pod, corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: command}}) }
}

// NeedsAnotherNode has a pod be ready while it reaches a node other than this one, as if its database were there.
func (n *Node) NeedsAnotherNode(pod *corev1.Pod) {
	other := 1
	if n.number == 1 {
		other = 2
	}
	ReadyIf("busybox", "timeout", "2", "busybox", "nc", nodeIP(other), "10256", "-e", "busybox", "true")(pod)
}
