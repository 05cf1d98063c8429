//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
)

const (
	streamEvery = 15 * time.Second
	// hitAfter is several times what a healthy pod takes to start or to stop.
	hitAfter = 30 * time.Second
)

// A stream makes workloads at a steady pace, and deletes each when it has run.
type stream struct {
	*node
	*faults.Workloads
	last  time.Time
	every time.Duration
	// most is how many workloads it makes, unless that is zero.
	most int
	pods map[types.UID]*life
}

// A life is what has been seen of a pod on the node.
type life struct {
	bound, ran, deleted, gone time.Time
}

// hit reports whether the pod was slow to start or to stop, or was taken away before it ran.
func (l *life) hit(now time.Time) bool {
	until := func(end time.Time) time.Time {
		if end.IsZero() {
			return now
		}
		return end
	}
	if l.ran.IsZero() {
		return !l.deleted.IsZero() || now.Sub(l.bound) > hitAfter
	}
	return l.ran.Sub(l.bound) > hitAfter || !l.deleted.IsZero() && until(l.gone).Sub(l.deleted) > hitAfter
}

func (n *node) newStream(ctx context.Context, use faults.Use) *stream {
	return &stream{node: n, Workloads: faults.NewWorkloads(ctx, n.Node, use), every: streamEvery, pods: map[types.UID]*life{}}
}

func (s *stream) step(ctx context.Context) error {
	if time.Since(s.last) >= s.every && (s.most == 0 || s.Count < s.most) && !s.backedUp() {
		s.last = time.Now()
		if err := s.Add(ctx); err != nil {
			return err
		}
	}
	return s.follow(ctx)
}

func (s *stream) backedUp() bool {
	present := 0
	for _, l := range s.pods {
		if l.gone.IsZero() {
			present++
		}
	}
	return s.backlog > 0 && present >= s.backlog
}

func (s *stream) follow(ctx context.Context) error {
	pods, err := s.Pods(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	for _, pod := range pods {
		switch pod.Spec.NodeName {
		case lab.StandIn:
			// The stand-in has no kubelet, so its pods count as having run.
			err = errors.Join(err, s.Finish(ctx, pod))
		case s.Name:
			err = errors.Join(err, s.see(ctx, pod, now))
		}
	}
	for uid, l := range s.pods {
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == uid }) {
			mark(&l.deleted, now)
			mark(&l.gone, now)
		}
	}
	return err
}

func (s *stream) see(ctx context.Context, pod corev1.Pod, now time.Time) error {
	l := s.pods[pod.UID]
	if l == nil {
		l = &life{bound: now}
		s.pods[pod.UID] = l
	}
	if pod.DeletionTimestamp != nil {
		mark(&l.deleted, now)
	}
	statuses := pod.Status.ContainerStatuses
	if len(statuses) == 0 || statuses[0].State.Running == nil || !l.ran.IsZero() || !l.deleted.IsZero() {
		return nil
	}
	l.ran = now
	return s.Finish(ctx, pod)
}

// mark sets a time, unless it is set already.
func mark(at *time.Time, now time.Time) {
	if at.IsZero() {
		*at = now
	}
}

func (s *stream) countHit() (hit int) {
	for _, l := range s.pods {
		if l.hit(time.Now()) {
			hit++
		}
	}
	return hit
}

// firstStuck returns when the first pod that was hit was bound to the node, or deleted. It is zero if none was hit.
func (s *stream) firstStuck(atStop bool) (first time.Time) {
	for _, l := range s.pods {
		since := l.bound
		if atStop {
			since = l.deleted
		}
		if l.hit(time.Now()) && !since.IsZero() && (first.IsZero() || since.Before(first)) {
			first = since
		}
	}
	return first
}

// ranSince reports whether a pod has started on the node since then.
func (s *stream) ranSince(then time.Time) bool {
	for _, l := range s.pods {
		if l.ran.After(then) {
			return true
		}
	}
	return false
}

// timeHealthyStart starts three pods, one after the other.
func (n *node) timeHealthyStart(ctx context.Context) error {
	s := n.newStream(ctx, faults.Use{})
	var took []time.Duration
	for range 3 {
		var began time.Time
		err := lab.Await(ctx, lab.Patience, "a pod to run on the healthy node", func() error {
			if began.IsZero() {
				if err := s.Add(ctx); err != nil {
					return err
				}
				began = time.Now()
			}
			if err := s.follow(ctx); err != nil || s.ranSince(began) {
				return err
			}
			return errors.New("it has not")
		})
		if err != nil {
			return err
		}
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	n.healthyStart = took[1]
	return s.End(ctx, func() error { return nil })
}
