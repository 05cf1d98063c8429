// Package taint makes the requests of a quarantine: it taints and releases the node, and moves its stuck pods.
package taint

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/remedy/handover"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// Quarantine is the API server as a quarantine sees it. It is not for concurrent use.
type Quarantine struct {
	view      *watch.View
	client    *kube.Client
	namespace string
	slots     *slots.Quarantine
	spares    spares
	// dry is the same node's dry run, and nil in that.
	dry *Quarantine
	// started means that the node's annotation has been read, as the last agent left it.
	started bool
}

// NewQuarantine reads its own node through the view's client, and does all else through client, which may have
// other credentials. The view's may be a kubelet's, which from Kubernetes 1.32 can read no other node.
func NewQuarantine(view *watch.View, client *kube.Client, namespace string) *Quarantine {
	q := &Quarantine{view: view, client: client, namespace: namespace, slots: slots.NewQuarantine(view.Client, client, namespace), spares: spares{}}
	q.dry = &Quarantine{view: view, client: client, namespace: namespace, slots: q.slots.DryRun(), spares: spares{}}
	return q
}

// DryRun implements quarantine.API.
func (q *Quarantine) DryRun() quarantine.Taints { return q.dry }

func (q *Quarantine) isDryRun() bool { return q.dry == nil }

// Node is what the watch shows. It reports false if that is not working.
func (q *Quarantine) Node() (quarantine.Node, bool) {
	node, err := q.view.Node()
	if err != nil {
		return quarantine.Node{}, false
	}
	shown := quarantine.Node{Stored: quarantine.Decode(node.Annotations[quarantine.Annotation])}
	if taint := cluster.QuarantineTaint(node); taint != nil {
		shown.Tainted, shown.TaintedFor = true, evidence.Reason(taint.Value)
	}
	for _, c := range node.Status.Conditions {
		if c.Status == corev1.ConditionUnknown {
			shown.Unknown = append(shown.Unknown, evidence.Condition(c.Type))
		}
	}
	if !q.started {
		q.started, q.slots.MayHold = true, shown.Tainted || shown.Stored.Claim > 0 && shown.Stored.DryRun == q.isDryRun()
	}
	return shown, true
}

// HandOver is what the watch shows.
func (q *Quarantine) HandOver() handover.Node {
	node, _ := q.view.Node()
	if node == nil {
		return handover.Node{}
	}
	c := cluster.Remediation(node)
	return handover.Node{
		Shown:  engine.Verdict{Status: engine.Status(c.Status), Message: c.Message},
		Stored: handover.Decode(node.Annotations[handover.Annotation]), Boot: node.Status.NodeInfo.BootID,
	}
}

// Survey reads the pauses and the fleet's size from the API server.
func (q *Quarantine) Survey(ctx context.Context) quarantine.Survey {
	survey := quarantine.Survey{Cluster: fleet.Read(ctx, q.view.Client, q.client, q.namespace)}
	if survey.Err != nil {
		survey.Err = nameOption(survey.Err, installQuarantine)
		return survey
	}
	// A fleet of host services has no DaemonSet.
	size, err := fleet.Size(ctx, q.client, q.namespace)
	if !apierrors.IsNotFound(err) {
		survey.Size, survey.Err = size, nameOption(err, installQuarantine)
	}
	return survey
}

// Sweep frees a slot of the node's that has no taint. Call it before each plan: it seldom makes a request.
func (q *Quarantine) Sweep(ctx context.Context) error {
	if _, known := q.Node(); !known {
		return nil
	}
	return q.slots.Sweep(ctx)
}

// Move deletes a pod with its own grace period, unless it has changed since it
// was judged. It reports whether it did.
func (q *Quarantine) Move(ctx context.Context, pod evidence.Pod, message string) (moved bool, err error) {
	uid := types.UID(pod.UID)
	unchanged := &metav1.Preconditions{UID: &uid, ResourceVersion: &pod.MovableAt}
	err = q.client.DeletePod(ctx, pod.Namespace, pod.Name, metav1.DeleteOptions{Preconditions: unchanged})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, nameOption(kube.Explain(err, "delete pods"), installMovePods)
	}
	event := kube.Event{Reason: string(quarantine.StepMoved), Message: message, Time: time.Now()}
	subject := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: uid}
	// This event is a courtesy to the pod's owners. The node gets one too, which is retried.
	_ = q.client.CreateEvent(ctx, fmt.Sprintf("%s.%x", uid, event.Time.UnixNano()), subject, event)
	return true, nil
}
