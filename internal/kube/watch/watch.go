// Package watch keeps this node, its pods and the agent's namespace up to date.
package watch

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/nodeagent/nodeagent/internal/kube"
)

var errNotListed = errors.New("the API server has not answered yet: check it, and --api-server")

// relistBackoff spaces the lists after a watch has ended for good. It is apart from the Reflector's own, which
// has grown while the API server was away, and would keep a stale copy for up to a minute after its return.
var relistBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 1, Cap: 15 * time.Second, Steps: math.MaxInt}

// A watcher is the part that the stores of this package share. Its lock also guards the store that embeds it.
type watcher struct {
	// changed must not block.
	changed func()

	mu     sync.Mutex
	listed bool
	// failure is the error of the last request, until a list or a later watch succeeds.
	failure error
}

// errLocked says why the store is not up to date, if it is not.
func (w *watcher) errLocked() error {
	if w.failure == nil && !w.listed {
		return errNotListed
	}
	return w.failure
}

func (w *watcher) answered() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.listed || w.failure != nil
}

// update runs a change under the lock, and tells the owner if it changed anything.
func (w *watcher) update(change func() (changed bool)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change() {
		w.changed()
	}
	return nil
}

// Resync is never called, since the Reflector has no period for it.
func (*watcher) Resync() error { return nil }

// run keeps a store up to date until ctx ends.
func (w *watcher) run(ctx context.Context, resource string, source *cache.ListWatch, example runtime.Object, store cache.ReflectorStore) {
	note := func(err error) {
		_ = w.update(func() bool {
			if ctx.Err() == nil {
				w.failure = kube.Explain(err, "list and watch "+resource)
			}
			return err != nil
		})
	}
	noting := listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, 3*kube.RequestTimeout)
			defer cancel()
			objects, err := source.ListWithContext(ctx, options)
			if err != nil {
				note(err)
			}
			return objects, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
			stream, err := source.WatchWithContext(ctx, options)
			note(err)
			return stream, err
		},
	}}
	reflector := cache.NewReflectorWithOptions(noting, example, store, cache.ReflectorOptions{Name: resource, TypeDescription: resource})
	_ = relistBackoff.DelayWithReset(clock.RealClock{}, 2*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		_ = reflector.ListAndWatchWithContext(ctx) // The error has been noted.
		return false, nil
	})
}

// listThenWatch turns streaming lists off, since older API servers lack them.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }
