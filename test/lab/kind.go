//go:build linux

package lab

import (
	"fmt"
	"slices"
	"strings"
)

// A Kind is what a node runs.
type Kind string

// The kinds of node. The old kubelets get cgroup v1, in hybrid mode.
const (
	// Containerd has kubelet 1.34, containerd 1.6, runc and dbus-daemon.
	Containerd Kind = "containerd"
	// Crun has kubelet 1.34, containerd 1.7, crun and dbus-broker.
	Crun Kind = "crun"
	// CRIO is like a node of OpenShift's: kubelet 1.34, CRI-O 1.34, crun, conmon and dbus-broker.
	CRIO Kind = "crio"
	// Kubelet120 and Kubelet115 are Containerd with those kubelets.
	Kubelet120 Kind = "1.20"
	Kubelet115 Kind = "1.15"
)

var kinds = []string{string(Containerd), string(Crun), string(CRIO), string(Kubelet120), string(Kubelet115)}

// MarshalText lets a Kind be the default of a flag.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k), nil }

// UnmarshalText reads a Kind from a flag.
func (k *Kind) UnmarshalText(text []byte) error {
	if !slices.Contains(kinds, string(text)) {
		return fmt.Errorf("there is no such kind of node: choose from %s", strings.Join(kinds, ", "))
	}
	*k = Kind(text)
	return nil
}

// IsOld reports whether the kind has an old kubelet.
func (k Kind) IsOld() bool { return k == Kubelet115 || k == Kubelet120 }

func (k Kind) kubeletVersion() string {
	if k.IsOld() {
		return string(k)
	}
	return "1.34"
}

// A nodeOS is what a node's disk holds.
type nodeOS struct {
	suite string
	bus   string // the package of the D-Bus daemon
	// runtime is the one that the kubelet calls, and oci is the one that it calls in turn.
	runtime  containerRuntime
	oci      string
	kubelets []Program
}

func (k Kind) system() nodeOS {
	switch k {
	case Crun:
		return nodeOS{Systemd257.suite, "dbus-broker", containerd{}, "crun", []Program{kubelet134}}
	case CRIO:
		return nodeOS{Systemd257.suite, "dbus-broker", crio{}, "crun", []Program{kubelet134}}
	default:
		return nodeOS{Systemd252.suite, "dbus", containerd{}, "runc", []Program{kubelet115, kubelet120, kubelet134}}
	}
}
