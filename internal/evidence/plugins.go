package evidence

// Plugins is what the kubelet has written on its node about storage drivers and device plugins.
type Plugins struct {
	Known bool
	// Drivers are the CSI drivers that are registered.
	Drivers []string
	// Attaching means that a pod here needs a volume which is not attached yet.
	Attaching bool
	// NoDevices holds the resources of which the node has devices, and none that is healthy.
	NoDevices []string
}

// A Plugin is what a DaemonSet's pod, or a static one, does for the node.
type Plugin struct {
	// Driver is the name of a CSI driver's folder, which is the driver's own name by convention.
	Driver  string
	Devices bool
	// Networking holds PartDNS, PartProxy and PartNetwork.
	Networking Part `json:",omitzero"`
}

// Parts returns all that the pod serves.
func (p Plugin) Parts() Part {
	parts := p.Networking
	if p.Driver != "" {
		parts |= PartStorage
	}
	if p.Devices {
		parts |= PartDevices
	}
	return parts
}
