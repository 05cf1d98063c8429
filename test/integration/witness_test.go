//go:build linux

package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cleanup"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	kubewitness "github.com/nodeagent/nodeagent/internal/kube/witness"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

var sandboxQuestion = evidence.Question{Test: evidence.StartTest, Stage: evidence.StageSandbox}

// newWitnessCluster has the canary's rights and policies in force, and no node with an agent.
func newWitnessCluster(t *testing.T, variables ...string) (*site, caller) {
	s := newBareCluster(t)
	s.check(s.Cluster.MakeDeploy(t.Context(), append(variables, "CANARY=on")...))
	agent := s.callerInPod()
	agent.awaitReply("PUT", agentLeases+"/witness-0?dryRun=All", "{metadata: {name: witness-0}, spec: {holderIdentity: node1}}", "must have its label")
	return s, agent
}

// addWitness makes a node whose agent runs canaries. An empty zone is none.
func (s *site) addWitness(name, zone string, problem corev1.ConditionStatus, heard time.Duration) {
	if zone != "" {
		zone = corev1.LabelTopologyZone + ": " + zone
	}
	s.request("POST", "/api/v1/nodes", fmt.Sprintf(`{metadata: {name: %s, labels: {%s}, annotations: {%s: "[]"}},
  status: {conditions: [{type: Ready, status: "True"}, {type: KubeletSyncProblem, status: %q, lastHeartbeatTime: %q}]}}`,
		name, zone, cluster.WitnessAnnotation, problem, time.Now().Add(-heard).Format(time.RFC3339)))
}

func (s *site) answer(ctx context.Context, node string, result evidence.CanaryResult) error {
	answer := evidence.Answer{Test: sandboxQuestion.Test, Result: result, Stage: sandboxQuestion.Stage.String(), Time: time.Now()}
	return s.NodeNamed(node).Annotate(ctx, cluster.WitnessAnnotation, remedy.Encode([]evidence.Answer{answer}))
}

// background runs work until stop is called, or the test ends.
func (s *site) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

// playWitnesses answers each request with the node's result, unless that is empty.
func (s *site) playWitnesses(resultOf func(node string) evidence.CanaryResult) (stop func()) {
	return s.background(func(ctx context.Context) {
		for answered := map[string]bool{}; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			leases, _ := lab.Get[coordinationv1.LeaseList](ctx, s.Cluster, agentLeases) // The next turn tries again.
			for _, lease := range leases.Items {
				for node := range strings.FieldsFuncSeq(lease.Annotations["nodeagent/witnesses"], func(r rune) bool { return r == ',' }) {
					if request := lease.ResourceVersion + node; !answered[request] && resultOf(node) != "" {
						answered[request] = s.answer(ctx, node, resultOf(node)) == nil
					}
				}
			}
		}
	})
}

// An askingNode has a question. Its ticks are made up, and all else is real.
type askingNode struct {
	remedy.Output
	requests, lists atomic.Int32
	comparison      atomic.Pointer[evidence.Comparison]
	logged          atomic.Pointer[string]
	stop            func()
}

func (n *askingNode) Event(e remedy.Event) {
	if e.Comparison != nil {
		n.comparison.Store(e.Comparison)
	} else {
		n.logged.Store(&e.Message)
	}
}

// newAsker returns a function that starts its asking. Its clock runs speed times as fast as the real one.
func (s *site) newAsker(name, zone string, speed time.Duration) (start func() *askingNode) {
	n := &askingNode{}
	client := s.clientWith(name, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if n.requests.Add(1); request.URL.Path == "/api/v1/nodes" {
			n.lists.Add(1)
		}
		return next.RoundTrip(request)
	})
	own := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelTopologyZone: zone}}}
	runner, began := remedy.NewRunner(n), time.Now()
	runner.Now = func() time.Time { return began.Add(speed * time.Since(began)) }
	runner.Add(witness.New(kubewitness.NewAsker(client, lab.AgentNamespace, func() (*corev1.Node, error) { return own, nil })))
	return func() *askingNode {
		n.stop = s.background(func(ctx context.Context) {
			for ctx.Err() == nil {
				tick := remedy.Tick{Evidence: evidence.Evidence{Now: runner.Now()}}
				if tick.Canary.Question = sandboxQuestion; !runner.Step(ctx, tick) {
					time.Sleep(50 * time.Millisecond)
				}
			}
		})
		return n
	}
}

func (s *site) awaitOutcome(n *askingNode, want evidence.ComparisonOutcome) evidence.Comparison {
	s.t.Helper()
	labtest.Await(s.t, soon, "an outcome", func() error {
		if n.comparison.Load() == nil {
			return fmt.Errorf("there is none after %d requests", n.requests.Load())
		}
		return nil
	})
	got := *n.comparison.Load()
	if got.Outcome != want {
		s.t.Fatalf("the comparison is %+v, want %s", got, want)
	}
	return got
}

func witnessSlot(name, holder string, at time.Time, witnesses ...string) string {
	labels := `nodeagent/witness-slot: ""`
	for _, node := range witnesses {
		labels += ", " + kubewitness.Label(node) + `: ""`
	}
	return fmt.Sprintf(`{metadata: {name: %s, labels: {%s}, annotations: {nodeagent/test: start, nodeagent/witnesses: %q}},
  spec: {holderIdentity: %s, leaseDurationSeconds: 999999, renewTime: %q}}`,
		name, labels, strings.Join(witnesses, ","), holder, at.UTC().Format(metav1.RFC3339Micro))
}

// fillSlots has the node "other" hold them all.
func (s *site) fillSlots(at time.Time, witnesses ...string) {
	s.request("DELETE", agentLeases, "")
	for i := range 4 {
		s.request("POST", agentLeases, witnessSlot(fmt.Sprint("witness-", i), "other", at, witnesses...))
	}
}

func TestWitnessesVerdicts(t *testing.T) {
	const pass, fail = evidence.CanaryPassed, evidence.CanaryFailed
	s, _ := newWitnessCluster(t, "QUARANTINE=on")
	ask := func(want evidence.ComparisonOutcome, results map[string]evidence.CanaryResult) evidence.Comparison {
		t.Helper()
		for _, node := range []string{"a1", "a2", "b1"} {
			_ = s.NodeNamed(node).Annotate(t.Context(), cluster.WitnessAnnotation, "[]") // At first there is no such node.
		}
		defer s.playWitnesses(func(node string) evidence.CanaryResult { return results[node] })()
		n := s.newAsker(lab.NodeName, "a", 5)()
		defer n.stop()
		got := s.awaitOutcome(n, want)
		t.Logf("%s took %d requests", want, n.requests.Load())
		return got
	}
	s.addWitness("a-silent", "a", "False", time.Hour)
	s.addWitness("a-cordoned", "a", "False", 0)
	s.check(s.NodeNamed("a-cordoned").Cordon(t.Context(), true))
	s.addWitness("a-no-canary", "a", "False", 0)
	s.check(s.NodeNamed("a-no-canary").Annotate(t.Context(), cluster.WitnessAnnotation, ""))
	ask(evidence.NoAnswer, map[string]evidence.CanaryResult{"a-silent": fail, "a-cordoned": fail, "a-no-canary": fail})

	s.addWitness("a-sick", "a", "True", 0)
	for _, node := range []string{"a1", "a2", "b1"} {
		s.addWitness(node, node[:1], "False", 0)
	}
	if got := ask(evidence.OwnFault, map[string]evidence.CanaryResult{"a1": pass, "a2": pass, "b1": pass}); !slices.Contains(got.Passed, "a1") || !slices.Contains(got.Passed, "a2") {
		t.Error("the witnesses are not those of its zone that have no finding:", got.Passed)
	}
	ask(evidence.SharedFault, map[string]evidence.CanaryResult{"a1": fail, "a2": fail, "b1": fail})
	ask(evidence.SharedFault, map[string]evidence.CanaryResult{"a1": fail, "a2": fail, "b1": pass})
	ask(evidence.SharedFault, map[string]evidence.CanaryResult{"a1": pass, "a2": fail, "b1": pass}) // a1 lies about its zone's fault.
	ask(evidence.SharedFault, map[string]evidence.CanaryResult{"a1": pass, "b1": fail})
	ask(evidence.NoAnswer, nil)
	if holders := s.placeHolders(); holders != "" {
		t.Error("slots are still held by", holders)
	}

	// Another node's Leases are dated in the future, which holds no slot.
	s.fillSlots(time.Now().Add(time.Hour), "a1")
	ask(evidence.OwnFault, map[string]evidence.CanaryResult{"a1": pass, "a2": pass, "b1": pass})

	// Its Leases name a witness of its own choice, whose word can only spare this node.
	s.fillSlots(time.Now(), "a-sick", "../not-a-name")
	s.check(s.answer(t.Context(), "a-sick", pass))
	crowded := s.newAsker(lab.NodeName, "a", 50)()
	labtest.Await(t, soon, "several tries", func() error {
		if crowded.requests.Load() < 7 {
			return errors.New("it has yet to try again")
		}
		return nil
	})
	if crowded.comparison.Load() != nil || crowded.lists.Load() > 0 {
		t.Errorf("with no slot it has concluded %+v, and read %d pages", crowded.comparison.Load(), crowded.lists.Load())
	}
	s.check(s.answer(t.Context(), "a-sick", fail))
	s.awaitOutcome(crowded, evidence.SharedFault)
	crowded.stop()

	// It takes a slot over, so that the witnesses never see the request.
	s.request("DELETE", agentLeases, "")
	asker := kubewitness.NewAsker(s.clientFor(lab.NodeName, s.tokenOn(lab.NodeName)), lab.AgentNamespace, func() (*corev1.Node, error) { return nil, nil })
	round, err := asker.Ask(t.Context(), evidence.StartTest)
	s.check(err)
	s.fillSlots(time.Now())
	if err := asker.FreeSlot(t.Context(), nil); len(round.Witnesses) != 3 || !errors.Is(err, witness.ErrSlotLost) {
		t.Errorf("the round %+v ends with %v", round, err)
	}

	admin, err := kube.Config(s.Kubeconfig, "")
	s.check(err)
	admin.Dial = s.RESTConfig("").Dial
	client, err := kube.NewClient(admin, "")
	s.check(err)
	s.check(cleanup.Run(t.Context(), client, cleanup.Options{Namespace: lab.AgentNamespace, Removed: func(string) {}}))
	if holders := s.placeHolders(); holders != "" {
		t.Error("cleanup has left the slots of", holders)
	}
}

func TestWitnessRightsAndWatch(t *testing.T) {
	s, agent := newWitnessCluster(t)
	const slot = agentLeases + "/witness-0"
	now := time.Now()
	good := witnessSlot("witness-0", lab.NodeName, now, "a", "b", "c")
	agent.expect("PUT", slot, witnessSlot("witness-0", lab.NodeName, now, "a", "b", "c", "d"), "at most three witnesses")
	agent.expect("PUT", slot, witnessSlot("witness-0", "other", now, "a"), "only in its own node's name")
	agent.expect("PUT", slot, strings.Replace(good, "labels:", "finalizers: [a.example/b], labels:", 1), "no owner or finalizer")
	agent.expect("PUT", slot, strings.Replace(good, "nodeagent/test", "more", 1), "only its test")
	agent.expect("PUT", slot+"?dryRun=All", good, "201 Created")
	s.request("POST", agentLeases, "{metadata: {name: repair-1}}")
	for _, name := range []string{"witness-4", "repair-0", "repair-1", "quarantine-0"} {
		lease := "{metadata: {name: " + name + "}, spec: {holderIdentity: node1}}"
		agent.expect("PUT", agentLeases+"/"+name, lease, "403 Forbidden")
		agent.expect("POST", agentLeases, lease, "403 Forbidden")
		agent.expect("DELETE", agentLeases+"/"+name, "", "403 Forbidden")
	}
	agent.expect("PATCH", nodePath+"/status", `metadata: {annotations: {nodeagent/witness: "[]"}}`, "200 OK")
	agent.expect("PATCH", otherNodePath+"/status", `metadata: {annotations: {nodeagent/witness: "[]"}}`, "only the node that its pod is on")

	var namedWoke, otherWoke atomic.Int32
	named := kubewitness.NewInbox(s.clientFor("named", agent.token), lab.AgentNamespace, func() { namedWoke.Add(1) })
	other := kubewitness.NewInbox(s.clientFor("other", agent.token), lab.AgentNamespace, func() { otherWoke.Add(1) })
	stopNamed, stopOther := s.background(named.Run), s.background(other.Run)
	awaitRequests := func(want int) {
		t.Helper()
		labtest.Await(t, soon, "the requests", func() error {
			if requests, err := named.Requests(); err != nil || len(requests) != want || namedWoke.Load() == 0 {
				return fmt.Errorf("they are %v, %w", requests, err)
			}
			return nil
		})
	}
	s.request("POST", agentLeases, witnessSlot("witness-1", "other", now.Add(time.Hour), "named"))
	s.request("POST", agentLeases, witnessSlot("witness-2", "other", now.Add(-time.Minute), "named"))
	agent.expect("PUT", slot, witnessSlot("witness-0", lab.NodeName, time.Now(), "named"), "201 Created")
	awaitRequests(1)
	s.request("PATCH", slot, `{"metadata":{"labels":{"`+kubewitness.Label("named")+`":null}}}`)
	awaitRequests(0)
	if otherWoke.Load() > 0 {
		t.Error("a node that nobody named was woken")
	}
	stopNamed()
	stopOther()

	s.check(s.Cluster.MakeDeploy(t.Context(), "CANARY=off"))
	agent.awaitReply("GET", agentLeases, "", "403 Forbidden")
	if left := s.kubectl("get", "leases,roles,clusterroles,validatingadmissionpolicies", "--all-namespaces", "--output=name"); strings.Contains(left, "witness") {
		t.Error("CANARY=off has left some of these:", left)
	}
	refused := s.newAsker(lab.NodeName, "", 1)()
	s.awaitOutcome(refused, evidence.NoAnswer)
	contains(t, *refused.logged.Load(), "list leases in nodeagent: grant that in its role")
}

func TestWitnessesOfFiftySickNodes(t *testing.T) {
	const size = 50
	s, _ := newWitnessCluster(t)
	s.setFleetSize(size)
	var starts []func() *askingNode
	for i := range size {
		name, zone := fmt.Sprint("sick-", i), fmt.Sprint("zone-", i%2)
		s.addWitness(name, zone, "True", 0)
		starts = append(starts, s.newAsker(name, zone, 1))
	}
	s.playWitnesses(func(string) evidence.CanaryResult { return evidence.CanaryFailed })
	var nodes []*askingNode
	began := time.Now()
	for _, start := range starts {
		nodes = append(nodes, start())
	}
	var requests, lists int32
	for _, n := range nodes {
		s.awaitOutcome(n, evidence.SharedFault)
		requests, lists = requests+n.requests.Load(), lists+n.lists.Load()
	}
	t.Logf("all know after %s and %d requests, of which %d were pages of nodes", time.Since(began).Round(time.Second), requests, lists)
	if requests > 20*size || lists > 2*size {
		t.Error("that is over the budget")
	}
}

func TestAnAgentThatMayNotWatchForRequestsSaysSoAndStaysHealthy(t *testing.T) {
	s := newSite(t, "CANARY=on")
	s.check(s.BindAgent(t.Context()))
	s.kubectl("delete", "rolebinding", "--namespace", lab.AgentNamespace, "nodeagent-witness")
	s.start(program, "--canary=on")
	s.awaitHealthy()
	const line = "this node cannot be a witness: the API server refuses to let the agent list and watch leases in nodeagent"
	labtest.Await(t, soon, "the annotation and one line", func() error {
		node, err := s.GetNode(t.Context())
		if err == nil && (node.Annotations[cluster.WitnessAnnotation] == "" || strings.Count(s.agent.Log(), line) != 1) {
			err = fmt.Errorf("the annotations are %v", node.Annotations)
		}
		return err
	})
}
