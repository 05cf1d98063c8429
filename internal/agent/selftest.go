//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/selftest"
)

// answerKept is how long the answer to a self-test stays on the node.
const answerKept = 5 * time.Minute

// selfTest is the last request that the agent has taken on.
type selfTest struct {
	request string
	began   time.Time
	running atomic.Bool
}

// answerSelfTest starts one if the node asks for it, and removes an old answer.
func (a *Agent) answerSelfTest(ctx context.Context, workers *sync.WaitGroup, t *remedy.Tick, node *corev1.Node) {
	if node == nil || a.selfTest.running.Load() {
		return
	}
	asked := node.Annotations[selftest.RequestAnnotation]
	if asked == "" || asked == a.selfTest.request {
		if node.Annotations[selftest.AnswerAnnotation] != "" && time.Since(a.selfTest.began) > answerKept {
			a.reporter.Annotate(selftest.AnswerAnnotation, "")
		}
		return
	}
	a.selfTest.request, a.selfTest.began = asked, time.Now()
	var request selftest.Request
	if len(asked) > 1024 || json.Unmarshal([]byte(asked), &request) != nil {
		a.Log.Warn("the annotation " + selftest.RequestAnnotation + " cannot be read: use 'nodeagent selftest'")
		a.reporter.RemoveOnce(selftest.RequestAnnotation)
		return
	}
	self := selftest.Agent{
		Client: a.RepairClient, AsKubelet: a.RepairClient == a.Client && a.Host.HostRoot == "/", Namespace: a.LeaseNamespace, Node: node,
		Installed: a.installed(), Pool: t.Pool, Canary: a.Canary == remedy.On, History: a.History == remedy.On,
		ConfigRefusal: a.refusal, Asking: t.Canary.Question != evidence.Question{},
	}
	a.Log.Info("running a self-test, whose dry-run requests the API server should refuse")
	a.selfTest.running.Store(true)
	workers.Go(func() {
		defer a.selfTest.running.Store(false)
		answer := self.Answer(ctx, request)
		if slices.Contains(selftest.Severities(), request.Alert) {
			a.metrics.TestAlert(request.Alert)
			answer.Checks = append(answer.Checks, selftest.Check{Name: "alert", Result: selftest.Passed, Detail: "For five minutes the metrics ask for NodeAgentTestAlert, " +
				"with the severity " + request.Alert + ". If it does not reach you, check that Prometheus scrapes the agent, has its rules, and routes them"})
		}
		a.reporter.Annotate(selftest.AnswerAnnotation, remedy.Encode(answer))
		a.reporter.RemoveOnce(selftest.RequestAnnotation)
	})
}
