package watch

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeagent/nodeagent/internal/kube"
)

// Leases watches those of a namespace that a label selector picks. It is a cache.ReflectorStore.
type Leases struct {
	watcher
	client              *kube.Client
	namespace, selector string
	delay               time.Duration
	byName              map[string]seenLease
}

type seenLease struct {
	lease *coordinationv1.Lease
	// since is when the selector began to pick it.
	since time.Time
}

// NewLeases returns a watch that has yet to run. It shows a Lease, and calls changed,
// only once the selector has picked it for delay. changed must not block.
func NewLeases(client *kube.Client, namespace, selector string, delay time.Duration, changed func()) *Leases {
	return &Leases{
		watcher: watcher{changed: changed}, client: client, namespace: namespace, selector: selector, delay: delay, byName: map[string]seenLease{},
	}
}

// Run watches until ctx ends.
func (l *Leases) Run(ctx context.Context) {
	source := cache.NewFilteredListWatchFromClient(l.client.CoordinationV1, "leases", l.namespace,
		func(options *metav1.ListOptions) { options.LabelSelector = l.selector })
	l.run(ctx, "leases in "+l.namespace, source, &coordinationv1.Lease{}, l)
}

// Get returns the Leases as last seen, which the caller must not change. An error means that the last request failed.
func (l *Leases) Get() (leases []*coordinationv1.Lease, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seen := range l.byName {
		if time.Since(seen.since) >= l.delay {
			leases = append(leases, seen.lease)
		}
	}
	return leases, l.failure
}

// putLocked reports whether the Lease shows already.
func (l *Leases) putLocked(object any, before map[string]seenLease) (shown bool) {
	lease, ok := object.(*coordinationv1.Lease)
	if !ok {
		return false
	}
	seen, known := before[lease.Name]
	if !known {
		seen.since = time.Now()
		time.AfterFunc(l.delay, l.changed)
	}
	l.byName[lease.Name] = seenLease{lease, seen.since}
	return time.Since(seen.since) >= l.delay
}

// Add keeps the Lease.
func (l *Leases) Add(object any) error {
	return l.update(func() bool { return l.putLocked(object, l.byName) })
}

// Update is the same as Add.
func (l *Leases) Update(object any) error { return l.Add(object) }

// Delete forgets a Lease, which has gone or is no longer picked. That can wait for the owner's next look.
func (l *Leases) Delete(object any) error {
	return l.update(func() bool {
		if lease, ok := object.(*coordinationv1.Lease); ok {
			delete(l.byName, lease.Name)
		}
		return false
	})
}

// Replace takes a whole list.
func (l *Leases) Replace(objects []any, _ string) error {
	return l.update(func() (changed bool) {
		before := l.byName
		l.byName, l.listed, l.failure = map[string]seenLease{}, true, nil
		for _, object := range objects {
			changed = l.putLocked(object, before) || changed
		}
		return changed
	})
}
