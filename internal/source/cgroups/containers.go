//go:build linux

package cgroups

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

// findUnstarted notes the pods for which the node shows that no container was ever made, and those whose volumes are mounted.
//
// A container's cgroup goes when it ends, and a sandbox has one cgroup or several, so the cgroups cannot tell. But the
// kubelet makes a folder for a pod's logs between its volumes and its sandbox, and one in that for each container before it asks for
// the container. Both stay until the pod has gone. See createPodSandbox and generateContainerConfig in
// Kubernetes' pkg/kubelet/kuberuntime.
func (s *Source) findUnstarted(c *evidence.Cgroups, pods evidence.Pods) {
	c.NoContainer, c.Mounted = map[string]bool{}, map[string]bool{}
	logsAreHere := sync.OnceValue(func() bool {
		at := slices.IndexFunc(pods.All, func(pod evidence.Pod) bool { return pod.Running && !pod.Static })
		if at < 0 {
			return false
		}
		_, err := os.Stat(source.PodLogs(s.options.HostRoot, pods.All[at]))
		return err == nil
	})
	for _, pod := range pods.All {
		if pod.Phase != "Pending" || pod.Static {
			continue
		}
		folders, err := os.ReadDir(source.PodLogs(s.options.HostRoot, pod))
		if err == nil || errors.Is(err, fs.ErrNotExist) && logsAreHere() {
			c.Mounted[pod.UID] = err == nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			c.NoContainer[pod.UID] = err == nil && len(folders) == 0
			continue
		}
		// The logs may be elsewhere, so with no folder the pod must never have been seen with a sandbox.
		before, seen := s.last.NoContainer[pod.UID]
		c.NoContainer[pod.UID] = !pod.HasSandbox && !c.Sandboxed[pod.UID] && (before || !seen)
	}
}
