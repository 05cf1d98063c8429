package watch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
)

const maxDeparted = 256

// A podStore keeps a summary of each of the node's pods. It is a cache.ReflectorStore.
type podStore struct {
	watcher
	pods map[types.UID]evidence.Pod
	// sorted is nil after a change. Callers share it and departed, so their elements are never changed.
	sorted, departed []evidence.Pod
	watchedSince     time.Time
}

func (s *podStore) watch(ctx context.Context, client *kube.Client) {
	selector := fields.OneTermEqualSelector("spec.nodeName", client.NodeName)
	source := cache.NewListWatchFromClient(client.CoreV1, "pods", metav1.NamespaceAll, selector)
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		options.FieldSelector = selector.String()
		return listPodSummaries(ctx, client, options)
	}
	s.run(ctx, "pods", source, &corev1.Pod{}, s)
}

func (s *podStore) get() (evidence.Pods, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		s.sorted = slices.AppendSeq(make([]evidence.Pod, 0, len(s.pods)), maps.Values(s.pods))
		slices.SortFunc(s.sorted, func(a, b evidence.Pod) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	return evidence.Pods{Known: true, All: s.sorted, Departed: s.departed, WatchedSince: s.watchedSince}, s.errLocked()
}

func (s *podStore) Add(object any) error { return s.Update(object) }

func (s *podStore) Update(object any) error {
	return s.update(func() bool {
		pod, ok := object.(*corev1.Pod)
		if !ok {
			return false
		}
		before, now := s.pods[pod.UID], cluster.Summarise(pod)
		now.Left = cmp.Or(before.Left, now.Left) // The kubelet's own delete moves the deletion timestamp.
		if now.StopGrace > 0 {
			now.StopGrace = max(before.StopGrace, now.StopGrace) // The first delete may have given more than the spec does.
		}
		if before != now {
			s.pods[pod.UID], s.sorted = now, nil
		}
		return before != now
	})
}

func (s *podStore) Delete(object any) error {
	return s.update(func() bool {
		pod, ok := object.(*corev1.Pod)
		if !ok {
			return false
		}
		if gone := s.pods[pod.UID]; gone.Controller != "" && !strings.HasPrefix(gone.Controller, "Job/") {
			gone.Left = cmp.Or(gone.Left, time.Now())
			s.departed = append(s.departed[max(0, len(s.departed)+1-maxDeparted):], gone)
		}
		delete(s.pods, pod.UID)
		s.sorted = nil
		return true
	})
}

// Replace takes the items that listPodSummaries returns.
func (s *podStore) Replace(objects []any, _ string) error {
	return s.update(func() bool {
		s.pods, s.sorted, s.watchedSince = map[types.UID]evidence.Pod{}, nil, cmp.Or(s.watchedSince, time.Now())
		s.listed, s.failure = true, nil
		for _, object := range objects {
			if summary, ok := object.(*podSummary); ok {
				s.pods[summary.uid] = summary.pod
			}
		}
		return true
	})
}
