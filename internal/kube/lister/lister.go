// Package lister lists a whole cluster, from a workstation.
package lister

import (
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Options say what to list.
type Options struct {
	cluster.Options
	// Namespace, if set, is the only one read.
	Namespace      string
	AgentNamespace string
	// Progress, if set, is told how many of a list's items have been read.
	Progress func(resource string, read int)
}

type lister struct {
	Options
	client   *kube.Client
	snapshot *cluster.Snapshot
}

// Snapshot lists the cluster. It fails only if it cannot reach it at all: a list
// that cannot be read is noted in the snapshot.
func Snapshot(ctx context.Context, c *kube.Client, options Options) (*cluster.Snapshot, error) {
	s := cluster.NewSnapshot(options.Options)
	l := &lister{options, c, s}
	err := c.Nodes(ctx, l.NodeSelector, counted(l, "nodes", s.AddNode))
	switch {
	case kube.Unreachable(err):
		return nil, fmt.Errorf("cannot reach the API server: %w: check --kubeconfig and --context", err)
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("the API server does not accept your credentials: %w: log in again", err)
	}
	s.Now = c.ServerTime()
	l.record("nodes", err)
	// With the pods known, the events of the healthy ones need not be kept.
	l.record("pods", c.Pods(ctx, l.Namespace, counted(l, "pods", s.AddPod)))
	l.record("events", c.Events(ctx, l.Namespace, counted(l, "events", s.AddEvent)))
	for _, kind := range []string{"Deployment", "DaemonSet", "StatefulSet", "ReplicaSet"} {
		resource := strings.ToLower(kind) + "s"
		add := counted(l, resource, func(o *cluster.AppsObject) { s.AddWorkload(kind, o) })
		l.record(resource, kube.ListJSON(ctx, c, appsPath(l.Namespace, resource), add))
	}
	l.getTemplates(ctx)
	l.listSlots(ctx)
	l.listOperators(ctx)
	return s, ctx.Err()
}

func counted[T any](l *lister, resource string, add func(*T)) func(*T) {
	read := 0
	return func(item *T) {
		if read++; l.Progress != nil {
			l.Progress(resource, read)
		}
		add(item)
	}
}

// record notes how a list ended.
func (l *lister) record(resource string, err error) {
	if err == nil {
		l.snapshot.MarkListed(resource, "")
		return
	}
	why := err.Error()
	if apierrors.IsForbidden(err) {
		why = "you may not list them"
		if l.Namespace == "" && !slices.Contains([]string{"nodes", "leases", "clusteroperators"}, resource) {
			why += " in all namespaces: try --namespace"
		}
	}
	l.snapshot.Unread = append(l.snapshot.Unread, text.Quote(resource+": "+why))
}

func appsPath(namespace, resource string) string {
	if namespace == "" {
		return "/apis/apps/v1/" + resource
	}
	return "/apis/apps/v1/namespaces/" + namespace + "/" + resource
}

// getTemplates reads again the few templates whose digests do not match.
func (l *lister) getTemplates(ctx context.Context) {
	for _, deployment := range l.snapshot.Workloads() {
		set := l.snapshot.Mismatch(deployment)
		if set == nil {
			continue
		}
		for _, w := range []*cluster.Workload{deployment, set} {
			o, err := kube.GetJSON[cluster.AppsObject](ctx, l.client, appsPath(w.Namespace, strings.ToLower(w.Kind)+"s/"+w.Name))
			if err != nil {
				continue // The finding then cannot name the fields.
			}
			template := cluster.TemplateOf(&o)
			w.Edited = template.Digest != w.Template.Digest
			w.Template = template
		}
	}
}

func (l *lister) listSlots(ctx context.Context) {
	l.record("leases", l.client.Leases(ctx, l.AgentNamespace, func(lease *coordinationv1.Lease) {
		if slots.IsRepair(lease.Name) || slots.IsQuarantine(lease.Name) {
			l.snapshot.Leases = append(l.snapshot.Leases, lease.DeepCopy())
		}
	}))
	// The error is dropped: a user who may not read the namespace has just been told so of its Leases.
	namespace, _ := kube.GetJSON[metav1.PartialObjectMetadata](ctx, l.client, "/api/v1/namespaces/"+l.AgentNamespace)
	l.snapshot.AgentNamespace = namespace.ObjectMeta
}

func (l *lister) listOperators(ctx context.Context) {
	const group = "/apis/config.openshift.io/v1/"
	err := kube.ListJSON(ctx, l.client, group+"clusteroperators", l.snapshot.AddOperator)
	// The server says Forbidden before NotFound, but anyone may ask whether the group exists.
	if apierrors.IsForbidden(err) {
		if _, groupErr := kube.GetJSON[struct{}](ctx, l.client, group); apierrors.IsNotFound(groupErr) {
			return
		}
	}
	if apierrors.IsNotFound(err) {
		return
	}
	l.record("clusteroperators", err)
	// Without it, the newest operator gives the version.
	version, _ := kube.GetJSON[cluster.OpenShiftObject](ctx, l.client, group+"clusterversions/version")
	l.snapshot.Version = version.Status.Desired.Version
}
