//go:build linux

package lab

import (
	"context"
	"errors"
	"sync"
)

// PrepareHosts fills the cache for tests that use a Host or a Cluster.
func (l *Lab) PrepareHosts(ctx context.Context) error {
	jobs := []func() error{func() error {
		return l.fetch(ctx, Etcd, APIServer, ControllerManager, Kubectl, OC, Helm, Prometheus, Promtool)
	}}
	for _, systemd := range AllSystemds {
		jobs = append(jobs, func() error { _, err := l.HostRoot(ctx, systemd); return err })
	}
	return together(jobs...)
}

// PrepareNode fills the cache for tests that use the usual kind of Node. The disk of another kind is built when a test asks for it.
func (l *Lab) PrepareNode(ctx context.Context) error {
	if _, err := l.nodeDisk(ctx, Containerd.system()); err != nil {
		return err
	}
	return l.fetch(ctx, Etcd, APIServer, ControllerManager, Scheduler, Kubectl, Helm, GoReleaser, kubeProxy, coreDNS)
}

func together(jobs ...func() error) error {
	errs := make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { errs[i] = job() })
	}
	running.Wait()
	return errors.Join(errs...)
}

func (l *Lab) fetch(ctx context.Context, programs ...Program) error {
	for _, program := range programs {
		if _, err := l.Program(ctx, program); err != nil {
			return err
		}
	}
	return nil
}
