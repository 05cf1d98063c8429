// Package cgroups finds a Kubernetes node's cgroup layout, names the cgroup
// that each pod should have, and verifies it as the kubelet does.
//
// It only reads, and on systems other than Linux has only Pod and QoS.
package cgroups
