package watch

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeagent/nodeagent/internal/kube"
)

type apiObject interface {
	comparable
	metav1.Object
	runtime.Object
}

// An Object watches one object that has no namespace. It is a cache.ReflectorStore.
type Object[T apiObject] struct {
	watcher
	client         *kube.Client
	resource, name string
	// trim, if set, drops the large fields that nothing reads.
	trim  func(T)
	value T
}

// Run watches until ctx ends.
func (o *Object[T]) Run(ctx context.Context) {
	var example T
	source := cache.NewListWatchFromClient(o.client.CoreV1, o.resource, metav1.NamespaceAll, fields.OneTermEqualSelector("metadata.name", o.name))
	o.run(ctx, o.resource, source, example, o)
}

// Get returns the object as last seen, which the caller must not change. It is nil if
// there is none. An error means that the watch is not working, so the object may be stale.
func (o *Object[T]) Get() (T, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.value, o.errLocked()
}

func (o *Object[T]) putLocked(object T) (changed bool) {
	var none T
	// The watch may bring a version older than the reply to a patch.
	if o.value != none && o.value.GetUID() == object.GetUID() {
		if order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), o.value.GetResourceVersion()); err == nil && order < 0 {
			return false
		}
	}
	if o.trim != nil {
		o.trim(object)
	}
	o.value = object
	return true
}

// Add keeps the object, unless a newer version is there.
func (o *Object[T]) Add(object any) error {
	return o.update(func() bool {
		typed, ok := object.(T)
		return ok && o.putLocked(typed)
	})
}

// Update is the same as Add.
func (o *Object[T]) Update(object any) error { return o.Add(object) }

// Delete forgets the object.
func (o *Object[T]) Delete(any) error { return o.Replace(nil, "") }

// Replace takes a list of at most one object.
func (o *Object[T]) Replace(objects []any, _ string) error {
	return o.update(func() bool {
		var none T
		o.value, o.listed, o.failure = none, true, nil
		for _, object := range objects {
			if typed, ok := object.(T); ok {
				o.putLocked(typed)
			}
		}
		return true
	})
}
