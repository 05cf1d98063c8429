//go:build linux

package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/report"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func (s *site) clientFor(node, token string) *kube.Client {
	config := s.RESTConfig(token)
	config.QPS = -1
	client, err := kube.NewClient(config, node)
	s.check(err)
	return client
}

func (s *site) agentToken() string {
	token, err := s.Token(s.t.Context(), lab.AgentNamespace, "nodeagent")
	s.check(err)
	return token
}

// sickTick shows a kubelet that has the founding bug.
func sickTick(started time.Time) remedy.Tick {
	victims := []engine.Victim{{UID: "stuck", Tries: 2}}
	finding := engine.Finding{Reason: catalog.DelegationMismatch, Repair: catalog.RestartKubelet, Basis: evidence.OnMeasurement, Victims: victims}
	return remedy.Tick{
		Diagnosis: engine.Diagnosis{Findings: []engine.Finding{finding}},
		Evidence: evidence.Evidence{
			Now: time.Now(), Systemd: evidence.Systemd{Answered: true}, Pods: evidence.Pods{Known: true},
			Kubelet: evidence.Kubelet{Unit: "kubelet.service", State: "active", Started: started},
		},
	}
}

// A lastStatus is a remedy.Output that keeps only the status.
type lastStatus struct{ status remedy.Status }

func (o *lastStatus) Status(s remedy.Status) { o.status = s }
func (*lastStatus) Event(remedy.Event)       {}
func (*lastStatus) Annotate(string, string)  {}
func (*lastStatus) RemoveOnce(string)        {}

func restartRunner(options restart.Options, policy restart.Policy) (*remedy.Runner, *lastStatus) {
	out := &lastStatus{}
	runner := remedy.NewRunner(out)
	runner.Add(restart.New(options, func() restart.Policy { return policy }))
	return runner, out
}

// holdsSlot reports whether the state in dir has a restart whose slot is not freed yet.
func holdsSlot(dir string) bool {
	var state restart.State
	content, _ := os.ReadFile(filepath.Join(dir, "repair.json"))
	return json.Unmarshal(content, &state) != nil || slices.ContainsFunc(state.Attempts, func(a restart.Attempt) bool { return a.Slot })
}

// A census counts the nodes whose kubelets were restarted and are not yet cured.
type census struct {
	nodes, slots int

	mu                 sync.Mutex
	down, controlPlane int
	most, mostControl  int
	// contended holds the nodes that were restarted, or were refused a slot while all were in use.
	contended map[*sickNode]bool
}

func (c *census) add(node *sickNode, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.contended[node] = true
	c.down += n
	if node.controlPlane {
		c.controlPlane += n
	}
	c.most, c.mostControl = max(c.most, c.down), max(c.mostControl, c.controlPlane)
}

func (c *census) refused(node *sickNode) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down >= c.slots {
		c.contended[node] = true
	}
}

// allowsCures keeps the first nodes down until they fill the slots, and every other node has been refused.
func (c *census) allowsCures() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.contended) == c.nodes
}

// A sickNode has the founding bug until its kubelet is restarted. Its slots are real.
type sickNode struct {
	*fleet.Fleet
	// This stands for the methods that a plain restart of the kubelet does not call.
	restart.Host
	census       *census
	controlPlane bool
	// killedAfter is the step after which its agent is killed, once. With forGood no other follows.
	killedAfter     string
	forGood, killed bool
	life            context.Context
	kill            context.CancelFunc

	began, restarted time.Time
	cured            bool
}

func (n *sickNode) after(step string, err error) error {
	if err == nil && step == n.killedAfter && !n.killed {
		n.killed = true
		n.kill()
	}
	return cmp.Or(err, n.life.Err())
}

func (n *sickNode) Take(ctx context.Context, slots int, controlPlane bool) error {
	return n.after("take", n.Fleet.Take(ctx, slots, controlPlane))
}

func (n *sickNode) Mark(ctx context.Context, hold time.Duration, reason catalog.Reason) error {
	return n.after("mark", n.Fleet.Mark(ctx, hold, reason))
}

func (n *sickNode) Free(ctx context.Context, slots int) error {
	return n.after("free", n.Fleet.Free(ctx, slots))
}

// Drop gives a killed agent no last word.
func (n *sickNode) Drop(context.Context) error { return n.Fleet.Drop(n.life) }

func (n *sickNode) Restart(context.Context, string) error {
	n.census.add(n, 1)
	n.restarted = time.Now()
	return n.after("restart", nil)
}

func (n *sickNode) Now() restart.Moment {
	return restart.Moment{Time: time.Now(), Boot: "boot", Uptime: time.Since(n.began)}
}
func (n *sickNode) Risks(context.Context, restart.Unit) restart.Risks { return restart.Risks{} }
func (n *sickNode) BusyPods() []string                                { return nil }
func (n *sickNode) RecentLog(context.Context, restart.Unit) []string  { return nil }

func (n *sickNode) tick() remedy.Tick {
	tick := sickTick(cmp.Or(n.restarted, n.began))
	if n.restarted.IsZero() {
		return tick
	}
	tick.Findings = nil
	if !n.cured && n.census.allowsCures() {
		n.cured = true
		n.census.add(n, -1)
	}
	if n.cured {
		tick.Evidence.Cgroups.Present = map[string]bool{"new": true}
	}
	return tick
}

// runAgent runs one agent until it is killed or held, and reports whether the node needs no other.
func (n *sickNode) runAgent(ctx context.Context, dir string, policy restart.Policy) (done bool) {
	n.life, n.kill = context.WithCancel(ctx)
	defer n.kill()
	runner, out := restartRunner(restart.Options{Mode: remedy.On, StateDir: dir, Host: n, Fleet: n}, policy)
	for ; n.life.Err() == nil; time.Sleep(10 * time.Millisecond) {
		runner.Step(n.life, n.tick())
		switch {
		case out.status.Hold == restart.NoSlot:
			n.census.refused(n)
			time.Sleep(rand.N(3 * time.Second))
			return false
		case out.status.Hold != "":
			return false
		case n.cured && !holdsSlot(dir):
			return true
		}
	}
	return n.forGood && n.killed
}

func TestFiftyAgentsKeepToTheBudget(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	policy := restart.DefaultPolicy()
	policy.Slots, policy.MaxAttempts = 4, 100
	policy.Cooldown, policy.Settle, policy.VerifyTimeout = time.Nanosecond, time.Millisecond, time.Second
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	count := census{nodes: 50, slots: policy.Slots, contended: map[*sickNode]bool{}}
	var agents sync.WaitGroup
	var nodes []*sickNode
	token := s.agentToken()
	for i := range count.nodes {
		name, labels, dir := fmt.Sprint("n", i), "", t.TempDir()
		client := s.clientFor(name, token)
		node := &sickNode{
			Fleet: fleet.New(watch.NewView(client, func() {}), client, lab.AgentNamespace), census: &count, began: time.Now().Add(-time.Hour),
			controlPlane: i%5 == 0, killedAfter: []string{"take", "restart", "mark", "free"}[i%4],
			forGood: i == 1 || i == 9, // These two die just after their restarts, and so keep their slots.
		}
		if node.controlPlane {
			labels = `node-role.kubernetes.io/master: ""`
		}
		s.check(s.AddNode(ctx, name, labels))
		nodes = append(nodes, node)
		agents.Go(func() {
			for ctx.Err() == nil && !node.runAgent(ctx, dir, policy) {
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	agents.Wait()
	if count.most != 4 || count.mostControl != 1 || count.down != 2 || ctx.Err() != nil {
		t.Errorf("at most %d nodes and %d of the control plane were down, and %d still are: %v", count.most, count.mostControl, count.down, ctx.Err())
	}
	if spared := slices.IndexFunc(nodes, func(n *sickNode) bool { return !n.killed }); spared >= 0 {
		t.Errorf("the agent of n%d was never killed", spared)
	}
	if holders := slices.Sorted(strings.FieldsSeq(s.slotHolders())); !slices.Equal(holders, []string{"n1", "n9"}) {
		t.Errorf("the slots are held by %v", holders)
	}
	contains(t, s.run(2, "status"), "n1 has tried a remedy", "n9 has tried a remedy")
}

func TestSlotsAboveALoweredLimitStillCount(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	ctx, token := t.Context(), s.agentToken()
	slots := func(node string) *slots.Repair { return slots.NewRepair(s.clientFor(node, token), lab.AgentNamespace) }
	for _, node := range []string{"a", "b", "c", "d"} {
		fleet := slots(node)
		s.check(errors.Join(fleet.Take(ctx, 4, false), fleet.Mark(ctx, time.Hour, "X")))
	}
	s.check(slots("a").Free(ctx, 4))
	s.kubectl("delete", "lease", "--namespace", lab.AgentNamespace, "repair-1", "repair-2")

	refusal, refused := errors.AsType[*restart.NoSlotError](slots("e").Take(ctx, 1, false))
	if !refused {
		t.Fatal("with one slot, a second node got one")
	}
	contains(t, refusal.Error(), "d has the Lease nodeagent/repair-3")
	s.check(slots("d").Take(ctx, 1, false))
	s.awaitSlotHolders("d")
	s.check(slots("e").Peek(ctx, 2, false))
	s.check(errors.Join(slots("d").Free(ctx, 1), slots("e").Take(ctx, 1, false)))
	s.awaitSlotHolders("e")
}

func TestASlotOutlivesItsHolderOnlyOnceMarked(t *testing.T) {
	s := newSite(t, "REPAIR=on")
	slots := func(node string) *slots.Repair {
		return slots.NewRepair(s.clientFor(node, s.agentToken()), lab.AgentNamespace)
	}
	const lease = "/apis/coordination.k8s.io/v1/namespaces/nodeagent/leases/repair-0"
	age := func(d time.Duration) {
		s.request("PATCH", lease, fmt.Sprintf(`{"spec":{"renewTime":%q}}`, time.Now().Add(-d).UTC().Format("2006-01-02T15:04:05.000000Z")))
	}
	a, b, c := slots("a"), slots("b"), slots("c")
	free := func(want bool) {
		t.Helper()
		if err := c.Peek(t.Context(), 1, false); (err == nil) != want {
			t.Fatalf("got %v", err)
		}
	}
	s.check(a.Take(t.Context(), 1, false))
	free(false)
	age(2 * time.Minute)
	s.check(b.Take(t.Context(), 1, false))
	if a.Mark(t.Context(), time.Hour, "X") == nil {
		t.Error("a holder that had lost its slot marked it")
	}
	s.check(errors.Join(b.Mark(t.Context(), 6*time.Hour, "X"), a.Drop(t.Context()), a.Free(t.Context(), 1)))
	age(5 * time.Hour)
	free(false)
	age(7 * time.Hour)
	free(true)
	age(0)
	s.request("DELETE", lease, "")
	free(true)
}

func TestHeartbeatsCarryTheLatestMessage(t *testing.T) {
	s := newSite(t)
	view := watch.NewView(s.clientFor(lab.NodeName, s.agentToken()), func() {})
	reporter := report.New(view.Client, view, zap.NewNop())
	reporter.Heartbeat = 4 * time.Second
	go view.Run(t.Context())
	go reporter.Run(t.Context())
	publish := func(message string) {
		reporter.Publish([]engine.Verdict{{Condition: catalog.SystemdProblem, Status: engine.True, Reason: "Same", Message: message}}, nil, time.Now())
	}
	publish("old")
	first := s.await(systemdProblem, "True", "Same")
	labtest.Await(t, soon, "a heartbeat", func() error {
		publish("new")
		now := s.await(systemdProblem, "True", "Same")
		if now.Message != "new" {
			return errors.New("it still says " + now.Message)
		}
		if now.LastHeartbeatTime.Sub(first.LastHeartbeatTime.Time) < 3*time.Second || !now.LastTransitionTime.Equal(&first.LastTransitionTime) || len(s.eventReasons()) != 1 {
			t.Errorf("%+v became %+v, with the events %v", first, now, s.eventReasons())
		}
		return nil
	})
}

func TestChangesInQuickSuccessionAreNotHeldBack(t *testing.T) {
	s := newSite(t)
	view := watch.NewView(s.clientFor(lab.NodeName, s.agentToken()), func() {})
	reporter := report.New(view.Client, view, zap.NewNop())
	go view.Run(t.Context())
	go reporter.Run(t.Context())
	began := time.Now()
	for i := range 16 {
		status := []engine.Status{engine.True, engine.False}[i%2]
		reporter.Publish([]engine.Verdict{{Condition: catalog.SystemdProblem, Status: status, Reason: "Same"}}, nil, time.Now())
		s.await(systemdProblem, corev1.ConditionStatus(status), "Same")
	}
	// Pauses that doubled up to 5 s would come to over 50 s.
	if took := time.Since(began); took > 30*time.Second {
		t.Errorf("16 changes took %s", took)
	}
}
