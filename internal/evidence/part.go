package evidence

// A Part is something on a node that can be started afresh. Each is one bit, so that a Part can also be a set.
type Part uint8

// The parts, from the one whose restart disturbs least.
const (
	PartDNS Part = 1 << iota
	PartProxy
	PartNetwork
	PartStorage
	PartDevices
	PartRuntime
	PartKubelet

	// PodParts are those that run in system pods.
	PodParts = PartRuntime - 1
)

var partNames = map[Part]string{
	PartDNS: "the node's DNS pod", PartProxy: "kube-proxy", PartNetwork: "the network plugin", PartStorage: "the storage driver",
	PartDevices: "the device plugin", PartRuntime: "the runtime", PartKubelet: "the kubelet",
}

// In reports whether any of the parts is in the set.
func (p Part) In(set Part) bool { return p&set != 0 }

// Each returns the parts of a set, in order.
func (p Part) Each() (all []Part) {
	for one := PartDNS; one <= PartKubelet; one <<= 1 {
		if one.In(p) {
			all = append(all, one)
		}
	}
	return all
}

// String is empty for a set.
func (p Part) String() string { return partNames[p] }
