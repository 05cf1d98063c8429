//go:build linux

package lab

import "context"

// PrepareHosts fills the cache for tests that use a Host or a Cluster.
func (l *Lab) PrepareHosts(ctx context.Context) error {
	for _, systemd := range AllSystemds {
		if _, err := l.HostRoot(ctx, systemd); err != nil {
			return err
		}
	}
	return l.fetch(ctx, Etcd, APIServer, ControllerManager, Kubectl, OC, Helm, Prometheus, Promtool)
}

// PrepareNode fills the cache for tests that use a Node.
func (l *Lab) PrepareNode(ctx context.Context) error {
	if err := l.fetch(ctx, Etcd, APIServer, ControllerManager, Scheduler, Kubectl, Helm, GoReleaser); err != nil {
		return err
	}
	_, err := l.nodeDisk(ctx)
	return err
}

func (l *Lab) fetch(ctx context.Context, programs ...Program) error {
	for _, program := range programs {
		if _, err := l.Program(ctx, program); err != nil {
			return err
		}
	}
	return nil
}
