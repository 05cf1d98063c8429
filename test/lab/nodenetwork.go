//go:build linux

package lab

import (
	"context"
	"fmt"
)

// Each node has two network cards. By eth0 it reaches the lab's loopback, as gatewayIP, and the lab reaches two of its
// ports. By eth1 the nodes reach each other: node N has the address 10.0.3.N there, and its pods have 10.88.N.0/24.
const (
	gatewayIP = "10.0.2.2"

	shellPort   = "2323"
	kubeletPort = "10250"
)

func nodeName(number int) string  { return fmt.Sprint("node", number) }
func nodeIP(number int) string    { return fmt.Sprint("10.0.3.", number) }
func podSubnet(number int) string { return fmt.Sprintf("10.88.%d.0/24", number) }

// forwarded is the address on the lab's loopback that QEMU passes on to that port of the node's.
func (n *Node) forwarded(port string) string { return fmt.Sprintf("127.0.3.%d:%s", n.number, port) }

// networkCards returns QEMU's flags. The frames of eth1 travel as multicast on the lab's loopback.
func (n *Node) networkCards() []string {
	return []string{
		"-nic", fmt.Sprintf("user,model=virtio-net-pci,hostfwd=tcp:%s-:%s,hostfwd=tcp:%s-:%s", n.forwarded(shellPort), shellPort, n.forwarded(kubeletPort), kubeletPort),
		"-nic", fmt.Sprintf("socket,model=virtio-net-pci,mac=52:54:00:00:03:%02x,mcast=239.0.0.1:2324,localaddr=127.0.0.1", n.number),
	}
}

// networkScript sets up eth1, and the routes to other nodes' pods. The node runs it at each boot.
func (n *Node) networkScript(options Options) string {
	// The multicast brings a node its own frames, which IPv6 would report as a duplicate address.
	script := "sysctl --quiet net.ipv6.conf.eth1.disable_ipv6=1\nip link set eth1 up\nip address replace " + nodeIP(n.number) + "/24 dev eth1\n"
	for other := 1; other <= options.Nodes; other++ {
		if other != n.number && !options.Flannel {
			script += "ip route replace " + podSubnet(other) + " via " + nodeIP(other) + "\n"
		}
	}
	if options.Flannel {
		script += "modprobe --all br_netfilter vxlan\n"
	}
	if options.Services {
		// The API server is beyond eth0, where nothing knows the way back to a pod.
		script += "iptables --table nat --append POSTROUTING --out-interface eth0 --jump MASQUERADE\n"
	}
	return script
}

// podNetwork is the node's CNI config.
func (n *Node) podNetwork(options Options) string {
	if options.Flannel {
		return flannelNetwork
	}
	return fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "lab", "plugins": [
		{"type": "ptp", "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}`, podSubnet(n.number))
}

// exposeKubelet lets the API server call the kubelet at the node's address, as 'kubectl logs' and 'kubectl exec' need.
func (n *Node) exposeKubelet(ctx context.Context) error {
	listener, err := n.lab.listen(ctx, nodeIP(n.number)+":"+kubeletPort)
	if err == nil {
		n.lab.forward(ctx, listener, n.forwarded(kubeletPort))
	}
	return err
}
