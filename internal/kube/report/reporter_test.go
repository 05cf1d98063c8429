package report

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// A fixedView shows one node, or has yet to list it.
type fixedView struct{ node *corev1.Node }

func (v fixedView) Node() (*corev1.Node, error) {
	if v.node == nil {
		return nil, errors.New("not listed")
	}
	return v.node, nil
}

func (fixedView) PutNode(*corev1.Node) {}

func nodeShowing(c corev1.NodeCondition) *corev1.Node {
	return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{c}}}
}

func TestAConditionKeepsItsAgeIfOverwrittenBeforeTheFirstWrite(t *testing.T) {
	now := time.Now()
	began := metav1.NewTime(now.Add(-time.Hour))
	view := fixedView{nodeShowing(corev1.NodeCondition{Type: "PodCgroupProblem", Status: "True", Reason: "DelegationMismatch", LastTransitionTime: began})}
	r := New(&kube.Client{}, view, zap.NewNop())
	r.Publish([]engine.Verdict{{Condition: "PodCgroupProblem", Status: engine.True, Reason: "DelegationMismatch"}}, nil, now)

	patch, due := r.plan(nodeShowing(corev1.NodeCondition{Type: "PodCgroupProblem", Status: "False", Reason: "Overwritten"}), now)
	if got := patch.Status.Conditions[0].Transition; !due || !got.Equal(&began) || len(r.events) > 0 {
		t.Errorf("due is %v, the transition %v and the events %v; want true, %v and none", due, got, r.events, began)
	}
}

func TestTheReporterIsSilentAndUnreadyBeforeTheFirstVerdicts(t *testing.T) {
	for name, view := range map[string]fixedView{"the node is not listed yet": {}, "the node is listed": {&corev1.Node{}}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				core, logged := observer.New(zap.WarnLevel)
				r := New(&kube.Client{}, view, zap.New(core))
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
