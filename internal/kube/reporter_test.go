package kube

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/engine"
)

func nodeShowing(c corev1.NodeCondition) *corev1.Node {
	return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{c}}}
}

func TestAConditionKeepsItsAgeIfOverwrittenBeforeTheFirstWrite(t *testing.T) {
	now := time.Now()
	began := metav1.NewTime(now.Add(-time.Hour))
	view := (&Client{}).NewView(func() {})
	view.resetNode()
	view.putNode(nodeShowing(corev1.NodeCondition{Type: "PodCgroupProblem", Status: "True", Reason: "DelegationMismatch", LastTransitionTime: began}))
	r := NewReporter(view, zap.NewNop())
	r.Publish([]engine.Verdict{{Condition: "PodCgroupProblem", Status: engine.True, Reason: "DelegationMismatch"}}, nil, now)

	patch, due := r.plan(nodeShowing(corev1.NodeCondition{Type: "PodCgroupProblem", Status: "False", Reason: "Overwritten"}), now)
	if got := patch.Status.Conditions[0].Transition; !due || !got.Equal(&began) || len(r.events) > 0 {
		t.Errorf("due is %v, the transition %v and the events %v; want true, %v and none", due, got, r.events, began)
	}
}

func TestTheReporterIsSilentAndUnreadyBeforeTheFirstVerdicts(t *testing.T) {
	for name, listed := range map[string]bool{"the node is not listed yet": false, "the node is listed": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				view := (&Client{}).NewView(func() {})
				if listed {
					view.resetNode()
					view.putNode(&corev1.Node{})
				}
				core, logged := observer.New(zap.WarnLevel)
				r := NewReporter(view, zap.New(core))
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				go r.Run(ctx)
				r.Annotate("key", "")
				synctest.Wait()
				if logged.Len() > 0 || r.Err() == nil {
					t.Errorf("it logged %v, and its error is %v", logged.All(), r.Err())
				}
			})
		})
	}
}
