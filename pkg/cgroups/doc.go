// Package cgroups finds a Kubernetes node's cgroup layout, names the cgroup
// that each pod should have, and verifies it as the kubelet does.
//
// The package never writes to a cgroup. On systems other than Linux it provides only Pod and QoS.
package cgroups
