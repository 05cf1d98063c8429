// Package records keeps each node's history in a ConfigMap of the agent's namespace. That has no owner, so it outlives the node.
package records

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// The history component's policy repeats these.
const (
	namePrefix = "nodeagent-history."
	// dayLabel has the day of the last write, counted from 1970.
	dayLabel     = "nodeagent/history-day"
	expiredLabel = "nodeagent/expired"
	// expiryManager is the field manager whose time, which the API server sets, shows the policy that a history has expired.
	expiryManager = "nodeagent-expiry"
)

const day = 24 * time.Hour

func dayOf(t time.Time) int64 { return t.Unix() / int64(day.Seconds()) }

// A Store is the histories of a cluster.
type Store struct {
	Client    *kube.Client
	Namespace string
}

// scope skips the client's limit of five requests a second, so that no action ever waits behind a record.
func (s Store) scope(request *rest.Request) *rest.Request {
	return request.Namespace(s.Namespace).Resource("configmaps").Throttle(nil).Timeout(kube.RequestTimeout)
}

// Object returns the ConfigMap that holds a node's records.
func Object(node string, stored history.Stored, now time.Time) *corev1.ConfigMap {
	labels := map[string]string{dayLabel: strconv.FormatInt(dayOf(now), 10)}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: namePrefix + node, Labels: labels}, Data: stored}
}

func (s Store) get(ctx context.Context, node string) (*corev1.ConfigMap, error) {
	object := &corev1.ConfigMap{}
	err := s.scope(s.Client.CoreV1.Get()).Name(namePrefix + node).Do(ctx).Into(object)
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{}, nil
	}
	return object, err
}

// Read returns a node's records, of which there may be none.
func (s Store) Read(ctx context.Context, node string) (history.Stored, error) {
	object, err := s.get(ctx, node)
	return object.Data, err
}

// ReadAll gives each node's records in turn.
func (s Store) ReadAll(ctx context.Context, each func(node string, stored history.Stored)) error {
	return s.Client.ConfigMaps(ctx, s.Namespace, dayLabel, func(object *corev1.ConfigMap) {
		if node, ours := strings.CutPrefix(object.Name, namePrefix); ours {
			each(node, object.Data)
		}
	})
}

// Update replaces this node's records with what merge makes of them, and reports whether any are left. It writes only a change.
func (s Store) Update(ctx context.Context, merge func(history.Stored) history.Stored) (left bool, _ error) {
	old, err := s.get(ctx, s.Client.NodeName)
	if err != nil {
		return false, explain(err)
	}
	object := Object(s.Client.NodeName, merge(old.Data), s.Client.ServerTime())
	switch object.ResourceVersion = old.ResourceVersion; {
	case maps.Equal(object.Data, old.Data):
	case len(object.Data) == 0:
		err = s.delete(ctx, old)
	case old.ResourceVersion == "":
		err = s.scope(s.Client.CoreV1.Post()).Body(object).Do(ctx).Error()
	default:
		err = s.scope(s.Client.CoreV1.Put()).Name(object.Name).Body(object).Do(ctx).Error()
	}
	return len(object.Data) > 0, explain(err)
}

func (s Store) delete(ctx context.Context, object *corev1.ConfigMap) error {
	return s.scope(s.Client.CoreV1.Delete()).Name(object.Name).Body(metav1.NewRVDeletionPrecondition(object.ResourceVersion)).Do(ctx).Error()
}

// Sweep deletes up to a hundred histories that nobody has written for as long as records are kept. Those are of nodes that have gone.
// A policy has no clock, but it sees the time that the API server gives an update. So each is first marked as expired.
func (s Store) Sweep(ctx context.Context) error {
	var expired corev1.ConfigMapList
	selector := fmt.Sprintf("%s<%d", dayLabel, dayOf(s.Client.ServerTime().Add(-history.KeptFor)))
	err := s.scope(s.Client.CoreV1.Get()).Param("labelSelector", selector).Param("limit", "100").Do(ctx).Into(&expired)
	for i := 0; i < len(expired.Items) && err == nil; i++ {
		object := &expired.Items[i]
		if object.Labels[expiredLabel] == "" {
			mark := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, expiredLabel)
			err = s.scope(s.Client.CoreV1.Patch(types.MergePatchType)).Name(object.Name).Param("fieldManager", expiryManager).Body(mark).Do(ctx).Into(object)
		}
		if err == nil {
			err = s.delete(ctx, object)
		}
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			err = nil // Another agent is sweeping too.
		}
	}
	return explain(err)
}

func explain(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("install with HISTORY=on, or Helm's history=on, and give a host service --pod-token: %w", err)
	}
	return kube.Explain(err, "write its history")
}
