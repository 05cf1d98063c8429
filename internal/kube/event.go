package kube

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/text"
)

// An Event is what a Kubernetes event says.
type Event struct {
	Warning bool
	Reason  string
	Message string
	Time    time.Time
}

// CreateEvent writes an event in its subject's namespace, or in the default one for a node.
func (c *Client) CreateEvent(ctx context.Context, name string, subject corev1.ObjectReference, event Event) error {
	object := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: subject,
		Source: corev1.EventSource{Component: component, Host: c.NodeName},
		Type:   corev1.EventTypeNormal, Reason: event.Reason, Message: text.Clip(event.Message, 1024),
		FirstTimestamp: metav1.NewTime(event.Time), LastTimestamp: metav1.NewTime(event.Time), Count: 1,
	}
	if event.Warning {
		object.Type = corev1.EventTypeWarning
	}
	namespace := cmp.Or(subject.Namespace, metav1.NamespaceDefault)
	return c.CoreV1.Post().Namespace(namespace).Resource("events").Timeout(RequestTimeout).Body(object).Do(ctx).Error()
}
