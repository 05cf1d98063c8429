package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// pageSize is for the lists of this file, which only a workstation makes.
const pageSize = "500"

// paged reads one page at a time, so that no list is ever whole in memory.
func paged(ctx context.Context, request func() *rest.Request, read func(rest.Result) (next string, err error)) error {
	for token := ""; ; {
		r := request().Param("limit", pageSize).Timeout(time.Minute)
		if token != "" {
			r = r.Param("continue", token)
		}
		next, err := read(r.Do(ctx))
		if offered := ContinueAfter(err); offered != "" && offered != token {
			next, err = offered, nil
		}
		if token = next; err != nil || token == "" {
			return err
		}
	}
}

// ContinueAfter returns the token with which the API server offers to go on from the present,
// if err says that a paged list has outlived its snapshot.
func ContinueAfter(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return status.ErrStatus.Continue
	}
	return ""
}

type typedList[L any] interface {
	*L
	runtime.Object
	GetContinue() string
}

func listTyped[L any, P typedList[L]](ctx context.Context, client *rest.RESTClient, namespace, resource, selector string, each func(P)) error {
	request := func() *rest.Request {
		r := client.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource)
		if selector != "" {
			r = r.Param("labelSelector", selector)
		}
		return r
	}
	return paged(ctx, request, func(result rest.Result) (string, error) {
		page := P(new(L))
		if err := result.Into(page); err != nil {
			return "", err
		}
		each(page)
		return page.GetContinue(), nil
	})
}

func forEach[T any](items []T, each func(*T)) {
	for i := range items {
		each(&items[i])
	}
}

// Nodes lists the nodes that a label selector picks.
func (c *Client) Nodes(ctx context.Context, selector string, each func(*corev1.Node)) error {
	return listTyped(ctx, c.CoreV1, "", "nodes", selector, func(page *corev1.NodeList) { forEach(page.Items, each) })
}

// Pods lists the pods of a namespace, or of all if that is empty.
func (c *Client) Pods(ctx context.Context, namespace string, each func(*corev1.Pod)) error {
	return listTyped(ctx, c.CoreV1, namespace, "pods", "", func(page *corev1.PodList) { forEach(page.Items, each) })
}

// Events lists the events of a namespace, or of all if that is empty.
func (c *Client) Events(ctx context.Context, namespace string, each func(*corev1.Event)) error {
	return listTyped(ctx, c.CoreV1, namespace, "events", "", func(page *corev1.EventList) { forEach(page.Items, each) })
}

// Leases lists the leases of a namespace.
func (c *Client) Leases(ctx context.Context, namespace string, each func(*coordinationv1.Lease)) error {
	return listTyped(ctx, c.CoordinationV1, namespace, "leases", "", func(page *coordinationv1.LeaseList) { forEach(page.Items, each) })
}

// ConfigMaps lists those of a namespace that a label selector picks.
func (c *Client) ConfigMaps(ctx context.Context, namespace, selector string, each func(*corev1.ConfigMap)) error {
	return listTyped(ctx, c.CoreV1, namespace, "configmaps", selector, func(page *corev1.ConfigMapList) { forEach(page.Items, each) })
}

// ListJSON lists what is at an API path into a type of the caller's, which
// spares every node the code of more API groups.
func ListJSON[T any](ctx context.Context, c *Client, path string, each func(*T)) error {
	return paged(ctx, func() *rest.Request { return c.jsonRequest(path) }, func(result rest.Result) (string, error) {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}
		if err := decodeJSON(result, &page); err != nil {
			return "", err
		}
		forEach(page.Items, each)
		return page.Metadata.Continue, nil
	})
}

// FirstPageJSON reads at most limit of the objects that a label selector picks, as ListJSON does.
func FirstPageJSON[T any](ctx context.Context, c *Client, path, selector string, limit int) ([]T, error) {
	var page struct{ Items []T }
	err := decodeJSON(c.jsonRequest(path).Param("labelSelector", selector).Param("limit", fmt.Sprint(limit)).Timeout(RequestTimeout).Do(ctx), &page)
	return page.Items, err
}

// GetJSON reads one object as ListJSON does.
func GetJSON[T any](ctx context.Context, c *Client, path string) (object T, err error) {
	err = decodeJSON(c.jsonRequest(path).Timeout(RequestTimeout).Do(ctx), &object)
	return object, err
}

func (c *Client) jsonRequest(path string) *rest.Request {
	return c.CoreV1.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
}

func decodeJSON[T any](result rest.Result, into *T) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // Raw returns the error that was just checked.
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("the API server's reply cannot be read: %w", err)
	}
	return nil
}
